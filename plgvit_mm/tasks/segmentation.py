"""A class for each pixel."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ..pictures import Canvas
from . import tiling
from .base import CLASSES, Plan, Result, Settings, Task, step

if TYPE_CHECKING:
    from ..data.facts import Survey
    from .graphs import Graph

LOGITS = 2**26  # the most that are held at once


@dataclass(eq=False)
class Segmentation(Result):
    """The class of each pixel.

    Attributes:
        labels: ``(H, W)``: places in ``classes``.
        values: The value that each label had in the training masks.
    """

    labels: np.ndarray
    values: Sequence[int] = field(repr=False)

    def amounts(self) -> np.ndarray:
        bands = np.array_split(self.labels, 16)  # bincount widens its input to eight bytes a pixel
        return np.sum([np.bincount(band.ravel(), minlength=len(self.classes)) for band in bands], 0)

    def mask_image(self) -> np.ndarray:
        return np.array(self.values, np.min_scalar_type(max(self.values)))[self.labels]

    def _record(self) -> Settings:
        present = [(label, pixels) for label, pixels in enumerate(self.amounts().tolist()) if pixels]
        return dict(regions=[self._named(n, value=int(self.values[n]), pixels=pixels) for n, pixels in present])

    def paint(self, canvas: Canvas) -> None:
        canvas.regions(self.labels)


def best_labels(logits: np.ndarray, height: int, width: int) -> np.ndarray:
    """The argmax of ``(classes, h, w)`` logits after a bilinear resize, which is made one class at a time."""
    around = np.ones((3, 3), np.uint8)
    floor = np.max([cv2.erode(plane, around) for plane in logits], 0)
    labels, best = np.zeros((height, width), np.uint16), np.full((height, width), -np.inf, np.float32)
    for label, plane in enumerate(logits):
        if (cv2.dilate(plane, around) >= floor).any():  # otherwise it wins nowhere
            large = cv2.resize(plane, (width, height))
            labels[large > best] = label
            np.maximum(best, large, out=best)
    return labels


def _owned(length: int, side: int) -> dict[int, slice]:
    """By each tile's start, the pixels that lie nearest to its middle."""
    starts = tiling.starts(length, side)
    cuts = [0, *((first + side + second) // 2 for first, second in itertools.pairwise(starts)), length]
    return {start: slice(*ends) for start, ends in zip(starts, itertools.pairwise(cuts), strict=True)}


class SegmentationTask(Task):
    name, scope, unit = 'segmentation', 'mmseg', 'Pixels'
    models = dict(semantic_fpn='_base_/semantic_fpn', upernet='upernet_plgvit_t_160k')
    best = 'mIoU'
    visualiser, picture_hook = 'SegLocalVisualizer', 'SegVisualizationHook'
    paper_shape = (512, 2048)
    whole_batches = True

    def image_size(self, found: 'Survey', nano: bool) -> int:
        return min(max(found.size[1], 128), 512 if nano else 1024)

    def pipelines(self, found: 'Survey', plan: Plan) -> Settings:
        size, labels, pack = (plan.image_size, plan.image_size), step('LoadIndexMask'), step('PackSegInputs')
        augment = [
            *([step('RandomTile', side=plan.tile)] if plan.tile else []),
            step('RandomResize', scale=size, ratio_range=(0.75, 1.5), keep_ratio=True),
            step('RandomCrop', crop_size=(plan.crop, plan.crop)),
            step('RandomFlip', prob=0.5),
            step('PhotoMetricDistortion'),
        ]
        return dict(
            train_pipeline=[labels, *augment, pack],
            test_pipeline=[step('Resize', scale=size, keep_ratio=True), labels, pack],
            tta_pipeline=None,  # the inherited one has ADE20K's scales
        )

    def dataset_options(self, found: 'Survey') -> Settings:
        return dict(ignore_values=tuple(found.ignore_values))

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

    def heads(self, found: 'Survey', plan: Plan, head_channels: int) -> Settings:
        model: Settings = dict(
            data_preprocessor=dict(size=(plan.crop, plan.crop)),
            decode_head=dict(num_classes=CLASSES, loss_decode=[dict(type='RareClassLoss')]),
        )
        if plan.model == 'upernet':
            model['auxiliary_head'] = dict(num_classes=CLASSES)
        return dict(model=model, val_evaluator=dict(type='IoUMetric'))

    def sample_of(self, model: Any, batch: Settings) -> list[Any]:
        samples = batch['data_samples']
        sizes = [sample.ori_shape for sample in samples]
        if model.out_channels == 1 or model.align_corners or sum(map(np.prod, sizes)) * model.out_channels <= LOGITS:
            return super().sample_of(model, batch)
        import torch

        for sample in samples:
            sample.set_metainfo(dict(ori_shape=sample.img_shape))
        samples = super().sample_of(model, batch)
        for sample, size in zip(samples, sizes, strict=True):
            labels = best_labels(sample.pop('_seg_logits').data.float().cpu().numpy(), *size)
            sample.pred_sem_seg = type(sample.pred_sem_seg)(data=torch.from_numpy(labels.view(np.int16))[None])
        return samples

    def _of(self, labels: np.ndarray, image: np.ndarray, meta: Mapping[str, Any]) -> Segmentation:
        classes = meta['classes']
        values = meta.get('mask_values') or range(len(classes))
        return Segmentation(image, classes, labels.astype(np.min_scalar_type(len(classes))), values)

    def result(self, sample: Any, image: np.ndarray, meta: Mapping[str, Any], threshold: float) -> Segmentation:
        return self._of(sample.pred_sem_seg.data[0].cpu().numpy(), image, meta)

    def fill(self, sample: Any, result: Any) -> None:
        import torch
        from mmengine.structures import PixelData

        sample.pred_sem_seg = PixelData(data=torch.from_numpy(result.labels.astype(np.int32))[None])

    def tiled(self, predict: Any, image: np.ndarray, side: int, threshold: float) -> Segmentation:
        labels, (rows, columns) = np.zeros(image.shape[:2], np.uint16), (_owned(n, side) for n in image.shape[:2])
        for corners, parts in tiling.tiles(image, side):
            for (left, top), result in zip(corners, predict(parts, threshold), strict=True):
                y, x = rows[top], columns[left]
                labels[y, x] = result.labels[y.start - top : y.stop - top, x.start - left : x.stop - left]
        return self._of(labels, image, dict(classes=result.classes, mask_values=result.values))

    def paint_labels(self, image: np.ndarray, sample: Any, classes: Sequence[str]) -> Canvas:
        canvas = Canvas(image, classes, (480, 480))
        if 'gt_sem_seg' in sample:
            canvas.regions(sample.gt_sem_seg.data[0].numpy())
        return canvas

    def set_pictures(self, cfg: Any, hook: Settings, folder: str | None) -> None:
        hook.update(draw=True, interval=1)
        if folder:
            cfg.visualizer.save_dir = folder

    def set_output(self, cfg: Any, evaluators: list[Any], out: str) -> None:
        evaluators[0].output_dir = out

    def observe(self, sample: Any, item: Mapping[str, Any], classes: Sequence[str], with_masks: bool) -> Any:
        from ..evaluation.class_report import Compared

        if 'gt_sem_seg' not in sample:
            return None
        truth, found = (maps.data[0].cpu().numpy() for maps in (sample.gt_sem_seg, sample.pred_sem_seg))
        return Compared.of_maps(item['img_path'], truth, found, len(classes))

    def report(self, observed: list[Any], meta: Mapping[str, Any]) -> Any:
        from ..evaluation.class_report import pixel_report

        return pixel_report(observed, meta)

    def graph(self, model: Any, batched: bool = False) -> 'Graph':
        from .graphs import SegmenterGraph

        return SegmenterGraph(model)

    def compare(self, outputs: Sequence[np.ndarray], sample: Any) -> str:
        from .graphs import close

        return close(outputs[:1], [sample.seg_logits.data[None]])

    def from_graph(self, outputs: Sequence[np.ndarray], image: np.ndarray, size: Any, meta: Any, low: float) -> Result:
        return self._of(best_labels(outputs[0], *image.shape[:2]), image, meta)
