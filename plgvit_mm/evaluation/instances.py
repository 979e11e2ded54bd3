"""COCO's metrics for any detection dataset."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS

from ..data.object_masks import encode
from ..errors import UserError
from .coco import ImageDetections, evaluate_coco

# The name that MMDetection's CocoMetric has for each of COCO's metrics.
MMDET_NAMES = {'AP': 'mAP', 'AP50': 'mAP_50', 'AP75': 'mAP_75', 'APs': 'mAP_s', 'APm': 'mAP_m', 'APl': 'mAP_l'}

_DETECTIONS_PER_OBJECT = 3  # an object can get a box of several classes, and false detections need room too


def limit_for(object_count: int) -> int:
    """Return a limit on an image's detections that leaves room for this many objects, in whole hundreds."""
    return 100 * math.ceil(_DETECTIONS_PER_OBJECT * object_count / 100)


def enough_detections(images: Sequence[ImageDetections], max_dets: int) -> int:
    """Return ``max_dets``, or a higher limit if the labels of some image are too crowded for it."""
    most_objects = max((len(image.truth) for image in images), default=0)
    if 1.5 * most_objects <= max_dets:
        return max_dets
    return limit_for(most_objects)


class DetectionMetric(BaseMetric):
    """The base of the detection metrics. It collects each image's ground truth and detections in ``results``.

    Attributes:
        with_masks: Whether to collect the predicted masks too.
    """

    with_masks = False

    def process(self, data_batch: object, data_samples: Sequence[Mapping[str, Any]]) -> None:
        """Collect the results of one batch."""
        for sample in data_samples:
            self.results.append(self._collect(sample))

    def _collect(self, sample: Mapping[str, Any]) -> ImageDetections:
        """Take the ground truth and the detections out of one data sample."""
        if 'instances' not in sample:
            raise UserError(f"{type(self).__name__} needs 'instances' among the meta_keys of PackDetInputs.")
        predictions = sample['pred_instances']
        if self.with_masks and 'masks' not in predictions:
            raise UserError("The evaluator's metric includes 'segm', but the model predicts no masks.")

        order = predictions['scores'].argsort(descending=True, stable=True)
        masks = None
        if self.with_masks:
            encoded = predictions['masks']
            if not isinstance(encoded, list):  # Masks from tiled inference are already a list of encodings.
                encoded = encode(encoded.cpu().numpy())
            masks = [encoded[index] for index in order.tolist()]
        return ImageDetections(
            path=sample['img_path'],
            size=tuple(sample['ori_shape']),
            truth=sample['instances'],
            boxes=predictions['bboxes'][order].float().cpu().numpy(),
            scores=predictions['scores'][order].float().cpu().numpy(),
            labels=predictions['labels'][order].cpu().numpy(),
            masks=masks,
        )

    @property
    def classes(self) -> Sequence[str]:
        """The class names of the dataset."""
        return self.dataset_meta['classes']

    def log_by_class(self, title: str, values: Iterable[float]) -> None:
        """Log one line that has a value for each class."""
        listing = ', '.join(f'{name} {value:.3f}' for name, value in zip(self.classes, values, strict=True))
        print_log(f'{title} by class: {listing}', 'current')


@METRICS.register_module()
class InstanceMetric(DetectionMetric):
    """The metrics of MMDetection's ``CocoMetric``, under the same names.

    Unlike ``CocoMetric``, it needs no COCO label file, and it can count more than 100 detections.

    Args:
        metric: ``'bbox'``, ``'segm'``, or a list of both.
        max_dets: How many detections of one class count in one image. It rises if the labels are more crowded.
    """

    default_prefix = 'coco'

    def __init__(self, metric: str | Sequence[str] = 'bbox', max_dets: int = 100, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.iou_types = [metric] if isinstance(metric, str) else list(metric)
        if not set(self.iou_types) <= {'bbox', 'segm'} or max_dets <= 10:
            raise UserError("InstanceMetric takes metric='bbox', 'segm' or both, and max_dets above 10.")
        self.with_masks = 'segm' in self.iou_types
        self.max_dets = max_dets

    def compute_metrics(self, results: list[ImageDetections]) -> dict[str, float]:
        """Return the AP metrics, from 0 to 1, and log the AP of each class."""
        metrics = {}
        max_dets = enough_detections(results, self.max_dets)
        for iou_type in self.iou_types:
            tables = evaluate_coco(results, len(self.classes), max_dets, iou_type)
            self.log_by_class(f'{iou_type} AP, at up to {max_dets} detections,', tables.ap_by_class())
            summary = tables.summary()
            for coco_name, mmdet_name in MMDET_NAMES.items():
                metrics[f'{iou_type}_{mmdet_name}'] = summary[coco_name]
        return metrics
