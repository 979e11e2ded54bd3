"""COCO's evaluation, for labels and predictions in memory and with any limit on detections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.object_masks import RLE
from .coco_matching import ANY_SIZE, IOU_THRESHOLDS, RECALL_LEVELS, interpolated_precision, match_by_class

Annotation = dict[str, Any]  # an entry of a COCO file

# The axes of the tables.
IOU_50 = 0
IOU_75 = 5
_SIZE_RANGES = (ANY_SIZE, (0, 32**2), (32**2, 96**2), (96**2, 1e10))
_ALL_SIZES = 0
_SIZE_INDEX = {'s': 1, 'm': 2, 'l': 3}
_LOWER_LIMITS = (1, 10)  # Recall is also measured with at most this many detections.
_NO_LABELS = -1.0  # the value of an entry that no object counts towards


@dataclass(frozen=True)
class ImageDetections:
    """The ground truth and the detections of one image. The detections are sorted by score, the highest first.

    Attributes:
        path: The image file.
        size: The image's height and width.
        truth: The labelled instances, as the dataset gives them.
        boxes: The ``(N, 4)`` detected boxes, as x1, y1, x2 and y2.
        scores: The score of each detection.
        labels: The class index of each detection.
        masks: The run-length encoded mask of each detection, if masks are needed.
        number: The image's id in its label file.
    """

    path: str
    size: tuple[int, int]
    truth: Sequence[Mapping[str, Any]]
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    masks: list[RLE] | None = None
    number: int | str | None = None

    def top(self, count: int) -> 'ImageDetections':
        """Return a copy that has only the ``count`` detections with the highest scores."""
        return replace(
            self,
            boxes=self.boxes[:count],
            scores=self.scores[:count],
            labels=self.labels[:count],
            masks=None if self.masks is None else self.masks[:count],
        )


@dataclass(frozen=True)
class CocoTables:
    """The same tables as pycocotools computes. An entry is -1 if no labelled object counts towards it.

    Attributes:
        precision: Precision by IoU threshold, recall level, class and object size.
        recall: Recall by IoU threshold, class, object size and limit on detections.
        max_dets: The highest limit on the detections of one class in one image.
    """

    precision: np.ndarray
    recall: np.ndarray
    max_dets: int

    def summary(self) -> dict[str, float]:
        """Return COCO's twelve metrics, from 0 to 1. A metric is NaN if no labelled object counts towards it.

        pycocotools has a summary too, but it works only with a limit of 100 detections.
        """
        metrics = {
            'AP': _mean(self.precision[:, :, :, _ALL_SIZES]),
            'AP50': _mean(self.precision[IOU_50, :, :, _ALL_SIZES]),
            'AP75': _mean(self.precision[IOU_75, :, :, _ALL_SIZES]),
        }
        for size, size_index in _SIZE_INDEX.items():
            metrics[f'AP{size}'] = _mean(self.precision[:, :, :, size_index])
        for limit_index, limit in enumerate((*_LOWER_LIMITS, self.max_dets)):
            metrics[f'AR{limit}'] = _mean(self.recall[:, :, _ALL_SIZES, limit_index])
        for size, size_index in _SIZE_INDEX.items():
            metrics[f'AR{size}'] = _mean(self.recall[:, :, size_index, -1])
        return metrics

    def ap_by_class(self, iou_index: int | slice = slice(None)) -> np.ndarray:
        """Return each class's AP, at one IoU threshold such as ``IOU_50``, or by default averaged over all."""
        class_count = self.precision.shape[2]
        return np.array([_mean(self.precision[iou_index, :, label, _ALL_SIZES]) for label in range(class_count)])


def _mean(entries: np.ndarray) -> float:
    """Return the mean of the table entries that are defined, or NaN if none is."""
    defined = entries[entries > _NO_LABELS]
    return float(defined.mean()) if defined.size else float('nan')


def _to_xywh(box: Sequence[float] | np.ndarray) -> list[float]:
    """Convert a box from its corners to COCO's x, y, width and height."""
    x1, y1, x2, y2 = map(float, box)
    return [x1, y1, x2 - x1, y2 - y1]


def evaluate_coco(
    images: Sequence[ImageDetections], class_count: int, max_dets: int = 100, iou_type: str = 'bbox'
) -> CocoTables:
    """Compare detections with the ground truth, as COCO's evaluation does.

    Args:
        images: The ground truth and the detections of each image.
        class_count: The number of classes.
        max_dets: How many detections of one class count in one image.
        iou_type: ``'bbox'`` to compare boxes, or ``'segm'`` to compare masks.

    Returns:
        The tables of precision and recall.
    """
    limits = [*_LOWER_LIMITS, max_dets]
    precision = np.full((len(IOU_THRESHOLDS), len(RECALL_LEVELS), class_count, len(_SIZE_RANGES)), _NO_LABELS)
    recall = np.full((len(IOU_THRESHOLDS), class_count, len(_SIZE_RANGES), len(limits)), _NO_LABELS)
    for matches in match_by_class(images, max_dets, iou_type, _SIZE_RANGES):
        for size, object_count in enumerate(matches.object_counts.sum(axis=1)):
            if not object_count:
                continue
            is_right = matches.is_right[size]
            is_wrong = matches.is_wrong[size]
            for iou in range(len(IOU_THRESHOLDS)):
                curve = interpolated_precision(is_right[iou], is_wrong[iou], object_count)
                precision[iou, :, matches.label, size] = curve
            for limit_index, limit in enumerate(limits):
                right_counts = is_right[:, matches.ranks < limit].sum(axis=1)
                recall[:, matches.label, size, limit_index] = right_counts / object_count
    return CocoTables(precision, recall, max_dets)


def coco_results(images: Sequence[ImageDetections], category_ids: Sequence[int | str]) -> list[Annotation]:
    """Return the detections as the entries of a COCO results file.

    Args:
        images: The detections of each image.
        category_ids: The id that each class has in the label file.
    """
    results = []
    for image in images:
        for index, label in enumerate(image.labels):
            result: Annotation = dict(
                image_id=image.number, category_id=category_ids[label], bbox=_to_xywh(image.boxes[index])
            )
            if image.masks:
                result['segmentation'] = image.masks[index]
            result['score'] = float(image.scores[index])
            results.append(result)
    return results
