"""Turn what the package reads and predicts into plain lists, which the ``expected.json`` files hold."""

import json
from pathlib import Path

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS, DefaultScope

import plgvit_mm

FILES = Path(__file__).parent / 'files'
IMAGES = FILES / 'images'


def expected_in(folder):
    return json.loads((FILES / folder / 'expected.json').read_text())


def labels_of(sample, data_root):
    """Return an image's boxes with their classes, the path of its mask, or its class."""
    if 'instances' in sample:
        labels = []
        for instance in sample['instances']:
            box = np.round(instance['bbox'], 2).tolist()
            labels.append([int(instance['bbox_label']), *box])
        return labels
    if 'seg_map_path' in sample:
        return Path(sample['seg_map_path']).relative_to(data_root).as_posix()
    return int(sample['gt_label'])


def splits_of(config, data_root):
    """Build a config's datasets as MMEngine does, and return ``{split: {image: labels}}``."""
    cfg = Config.fromfile(str(config))
    splits = {}
    for split in ('train', 'val', 'test'):
        dataset_cfg = dict(cfg[f'{split}_dataloader'].dataset, data_root=str(data_root), pipeline=[])
        with DefaultScope.overwrite_default_scope(cfg.default_scope):
            dataset = DATASETS.build(dataset_cfg)
        splits[split] = {}
        for index in range(len(dataset)):
            sample = dataset.get_data_info(index)
            image = Path(sample['img_path']).relative_to(data_root).as_posix()
            splits[split][image] = labels_of(sample, data_root)
    return splits


def prediction_of(model, image):
    """Predict on one image. A mask is given by its number of pixels in each row."""
    result = model.predict(image, threshold=0.02)
    if isinstance(result, plgvit_mm.Classification):
        return dict(names=[result.name], scores=result.scores.tolist())
    if isinstance(result, plgvit_mm.Segmentation):
        masks = [result.labels == label for label in range(len(result.classes))]
        return dict(names=list(result.classes), mask_rows=np.sum(masks, axis=2).tolist())
    prediction = dict(names=list(result.names), scores=result.scores.tolist(), boxes=result.boxes.tolist())
    if result.runs is not None:
        prediction['mask_rows'] = np.sum(result.masks, axis=2).tolist()
    return prediction
