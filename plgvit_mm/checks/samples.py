"""A sheet of training samples as the model gets them: resized, augmented and with their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..pictures import Canvas, sheet

_SIDE = 480


def _picture(item: dict[str, Any], classes: Sequence[str]) -> np.ndarray:
    image, sample = item['inputs'].permute(1, 2, 0).numpy(), item['data_samples']
    small = 'gt_label' in sample
    canvas = Canvas(image.clip(0, 255).astype(np.uint8), classes, (224, 224) if small else (_SIDE, _SIDE))
    if 'gt_sem_seg' in sample:
        canvas.regions(sample.gt_sem_seg.data[0].numpy())
    for key in ('ignored_instances', 'gt_instances'):
        if key in sample and len(found := sample.get(key)):
            boxes = getattr(found.bboxes, 'tensor', found.bboxes).numpy()
            masks = found.masks.to_ndarray() if 'masks' in found else None
            canvas.instances(boxes, found.labels.tolist(), masks=masks, ignored=key == 'ignored_instances')
    for label in sample.gt_label.tolist() if small else ():
        canvas.caption(classes[label], label)
    return canvas.bgr()


def sample_sheet(dataset: Any, classes: Sequence[str], count: int = 12) -> np.ndarray:
    np.random.seed(0)  # the pipeline's source of chance
    indices = np.linspace(0, len(dataset) - 1, min(count, len(dataset))).round().astype(int)
    return sheet([_picture(dataset[int(index)], classes) for index in indices])
