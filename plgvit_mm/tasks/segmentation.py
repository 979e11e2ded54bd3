"""Semantic segmentation: one class for each pixel."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ..pictures import Canvas
from .base import CLASSES, InitDefaults, Plan, Settings, mirror_steps, step
from .result import JsonDict, Result
from .task import Metadata, Task

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict
    from mmengine.model import BaseModel
    from mmseg.structures import SegDataSample

    from ..data.discovery.stats import DatasetStats
    from ..evaluation.class_report import ImageConfusion
    from ..evaluation.report import Report

MAX_LOGITS = 2**26  # how many logits of full-size images may be in memory at once


@dataclass(eq=False)
class Segmentation(Result):
    """The class of each pixel of one image.

    Attributes:
        labels: An ``(H, W)`` array of indices into ``classes``.
        values: The pixel value that each label had in the training masks.
    """

    labels: np.ndarray
    values: Sequence[int] = field(repr=False)

    def count_by_label(self) -> np.ndarray:
        # bincount copies its input to eight bytes for each pixel, so it gets a part of the image at a time.
        bands = np.array_split(self.labels, 16)
        counts = [np.bincount(band.ravel(), minlength=len(self.classes)) for band in bands]
        return np.sum(counts, axis=0)

    def mask_image(self) -> np.ndarray:
        """Return an ``(H, W)`` image in which each pixel has the value that its class had in the training masks."""
        values = np.array(self.values, np.min_scalar_type(max(self.values)))
        return values[self.labels]

    def _prediction_as_json(self) -> JsonDict:
        regions = []
        for label, pixels in enumerate(self.count_by_label().tolist()):
            if pixels:
                regions.append(dict(self._label_as_json(label), value=int(self.values[label]), pixels=pixels))
        return dict(regions=regions)

    def paint(self, canvas: Canvas) -> None:
        canvas.regions(self.labels)


def _to_result(labels: np.ndarray, image: np.ndarray, meta: Metadata) -> Segmentation:
    classes = meta['classes']
    values = meta.get('mask_values') or range(len(classes))
    return Segmentation(image, classes, labels.astype(np.min_scalar_type(len(classes))), values)


def resized_argmax(logits: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize ``(classes, h, w)`` logits bilinearly, and return the best class of each pixel.

    The classes are resized one at a time, so the memory does not grow with their number.
    """
    # A resized value lies between the lowest and the highest value of its neighbours. So a class whose highest
    # neighbour is everywhere below another class's lowest cannot win any pixel, and need not be resized.
    neighbourhood = np.ones((3, 3), np.uint8)
    lower_bound = np.max([cv2.erode(class_logits, neighbourhood) for class_logits in logits], axis=0)

    labels = np.zeros((height, width), np.uint16)
    best_logits = np.full((height, width), -np.inf, np.float32)
    for label, class_logits in enumerate(logits):
        can_win = cv2.dilate(class_logits, neighbourhood) >= lower_bound
        if can_win.any():
            resized = cv2.resize(class_logits, (width, height))
            labels[resized > best_logits] = label
            np.maximum(best_logits, resized, out=best_logits)
    return labels


class SegmentationDefaults(InitDefaults):
    """What ``plgvit init`` chooses for a segmenter."""

    models = dict(semantic_fpn='_base_/semantic_fpn', upernet='upernet_plgvit_t_160k')
    whole_batches = True

    def image_size(self, stats: 'DatasetStats', lightweight: bool) -> int:
        long_side = stats.size[1]
        largest = 512 if lightweight else 1024
        return min(max(long_side, 128), largest)

    def pipelines(self, stats: 'DatasetStats', plan: Plan) -> Settings:
        size = (plan.image_size, plan.image_size)
        train_pipeline = [step('LoadIndexMask')]
        if plan.tile:
            train_pipeline.append(step('RandomTile', side=plan.tile))
        train_pipeline += [
            step('RandomResize', scale=size, ratio_range=(0.75, 1.5), keep_ratio=True),
            step('RandomCrop', crop_size=(plan.crop, plan.crop)),
            *mirror_steps(plan),
            step('PhotoMetricDistortion'),
            step('PackSegInputs'),
        ]
        test_pipeline = [step('Resize', scale=size, keep_ratio=True), step('LoadIndexMask'), step('PackSegInputs')]
        # The inherited tta_pipeline has the scales of ADE20K.
        return dict(train_pipeline=train_pipeline, test_pipeline=test_pipeline, tta_pipeline=None)

    def dataset_options(self, stats: 'DatasetStats') -> Settings:
        return dict(ignore_values=tuple(stats.ignore_values))

    def images_a_pass(self, plan: Plan) -> int:
        return 8

    def channels(self, model: str, backbone_channels: list[int], head_channels: int) -> Settings:
        if model == 'upernet':
            return dict(
                decode_head=dict(in_channels=backbone_channels, channels=head_channels),
                auxiliary_head=dict(in_channels=backbone_channels[2], channels=head_channels),
            )
        return dict(
            neck=dict(in_channels=backbone_channels, out_channels=head_channels),
            decode_head=dict(in_channels=[head_channels] * 4, channels=head_channels),
        )

    def heads(self, stats: 'DatasetStats', plan: Plan, head_channels: int) -> Settings:
        model: Settings = dict(
            data_preprocessor=dict(size=(plan.crop, plan.crop)),
            decode_head=dict(num_classes=CLASSES, loss_decode=[dict(type='RareClassLoss')]),
        )
        if plan.model == 'upernet':
            model['auxiliary_head'] = dict(num_classes=CLASSES)
        return dict(model=model, val_evaluator=dict(type='IoUMetric'))


class SegmentationTask(SegmentationDefaults, Task[Segmentation, 'ImageConfusion']):
    """Semantic segmentation with MMSegmentation's heads."""

    name = 'segmentation'
    scope = 'mmseg'
    result_type = Segmentation
    unit = 'Pixels'
    best = 'mIoU'
    visualiser = 'SegLocalVisualizer'
    picture_hook = 'SegVisualizationHook'
    paper_shape = (512, 2048)

    def predict_samples(self, model: 'BaseModel', batch: dict[str, Any]) -> list['SegDataSample']:
        """Run the model. Upstream resizes all logits to the image's size, so large images are resized here instead."""
        import torch
        from mmengine.structures import PixelData

        image_sizes = [sample.ori_shape for sample in batch['data_samples']]
        logit_count = model.out_channels * sum(math.prod(size) for size in image_sizes)
        can_use_resized_argmax = model.out_channels > 1 and not model.align_corners
        if logit_count <= MAX_LOGITS or not can_use_resized_argmax:
            return super().predict_samples(model, batch)

        for sample in batch['data_samples']:
            sample.set_metainfo(dict(ori_shape=sample.img_shape))  # so that upstream stops at the input's size
        samples = super().predict_samples(model, batch)
        for sample, (height, width) in zip(samples, image_sizes, strict=True):
            logits = sample.pop('_seg_logits').data.float().cpu().numpy()
            labels = resized_argmax(logits, height, width).view(np.int16)  # PyTorch 2.1 has no uint16
            sample.pred_sem_seg = PixelData(data=torch.from_numpy(labels)[None])
        return samples

    def result_from_sample(
        self, sample: 'SegDataSample', image: np.ndarray, meta: Metadata, threshold: float
    ) -> Segmentation:
        return _to_result(sample.pred_sem_seg.data[0].cpu().numpy(), image, meta)

    def result_from_outputs(
        self,
        outputs: Mapping[str, np.ndarray],
        image: np.ndarray,
        input_size: tuple[int, int],
        meta: Metadata,
        threshold: float,
    ) -> Segmentation:
        height, width = image.shape[:2]
        return _to_result(resized_argmax(outputs['logits'][0], height, width), image, meta)

    def set_prediction(self, sample: 'SegDataSample', result: Segmentation) -> None:
        import torch
        from mmengine.structures import PixelData

        sample.pred_sem_seg = PixelData(data=torch.from_numpy(result.labels.astype(np.int32))[None])

    def paint_labels(self, image: np.ndarray, sample: 'SegDataSample', classes: Sequence[str]) -> Canvas:
        canvas = Canvas(image, classes, (480, 480))
        if 'gt_sem_seg' in sample:
            canvas.regions(sample.gt_sem_seg.data[0].numpy())
        return canvas

    def set_pictures(self, cfg: 'Config', hook: 'ConfigDict', folder: str | None) -> None:
        hook.update(draw=True, interval=1)
        if folder:
            cfg.visualizer.save_dir = folder

    def set_output(self, cfg: 'Config', evaluators: list['ConfigDict'], out: str) -> None:
        evaluators[0].output_dir = out

    def observe(
        self, sample: 'SegDataSample', item: Mapping[str, Any], classes: Sequence[str], with_masks: bool
    ) -> 'ImageConfusion | None':
        from ..evaluation.class_report import ImageConfusion

        if 'gt_sem_seg' not in sample:
            return None
        truth = sample.gt_sem_seg.data[0].cpu().numpy()
        prediction = sample.pred_sem_seg.data[0].cpu().numpy()
        return ImageConfusion.of_maps(item['img_path'], truth, prediction, len(classes))

    def report(self, observations: list['ImageConfusion'], meta: Metadata) -> 'Report':
        from ..evaluation.class_report import pixel_report

        return pixel_report(observations, meta)
