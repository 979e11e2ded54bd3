"""Measures the boxes of a dataset, for the choices of ``plgvit init``."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ...evaluation.counting import SAME_OBJECT_IOU
from ...evaluation.overlaps import overlapping_pairs

if TYPE_CHECKING:
    from ...data.discovery.stats import DatasetStats

_SAMPLED_IMAGES = 2000
# Two classes share boxes if this share of the rarer one's objects does. Fewer are taken for mistakes in the labels.
_MIN_SHARED_FRACTION = 0.05

_STRICT_NMS_IOUS = (0.4, 0.5)
_NMS_MARGIN = 0.05  # predicted boxes overlap a little more or less than the labelled ones
_MAX_SUPPRESSED_FRACTION = 0.005  # of the labelled objects
_MIN_OBJECTS_FOR_NMS = 200  # fewer say too little about how objects overlap


def _boxes_and_labels(stats: 'DatasetStats') -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the objects of each image in a sample of the labelled images, without the crowds."""
    items = stats.labelled_items
    for item in items[:: len(items) // _SAMPLED_IMAGES + 1]:
        objects = [instance for instance in item.get('instances', ()) if not instance.get('ignore_flag')]
        boxes = np.array([instance['bbox'] for instance in objects], float).reshape(-1, 4)
        labels = np.array([instance['bbox_label'] for instance in objects], int)
        yield boxes, labels


def _sides_and_labels(stats: 'DatasetStats') -> tuple[np.ndarray, np.ndarray]:
    """Return the long side of each box in pixels, and its class."""
    sides = []
    all_labels = []
    for boxes, labels in _boxes_and_labels(stats):
        sides += (boxes[:, 2:] - boxes[:, :2]).max(axis=1).tolist()
        all_labels += labels.tolist()
    return np.array(sides), np.array(all_labels, int)


def large_object_side(stats: 'DatasetStats') -> float:
    """Return the side in pixels that one object in a hundred exceeds, or 0 if there is no object."""
    sides, _ = _sides_and_labels(stats)
    return float(np.percentile(sides, 99)) if len(sides) else 0.0


def small_object_side(stats: 'DatasetStats') -> float:
    """Return the side in pixels that three quarters of all objects reach, and half of those of each common class."""
    sides, labels = _sides_and_labels(stats)
    if not len(sides):
        return 0.0
    side = np.percentile(sides, 25)
    min_objects = max(10, len(sides) / 100)  # a handful of objects must not set the cost of every step
    for label in np.flatnonzero(np.bincount(labels) >= min_objects):
        side = min(side, np.median(sides[labels == label]))
    return float(side)


def strict_nms_iou(stats: 'DatasetStats') -> float | None:
    """Return a low IoU for NMS if the labelled objects seldom overlap that much, and otherwise ``None``.

    A second, worse box on an object hardly changes AP, but it does change the count.
    """
    object_count = 0
    overlaps = []
    for boxes, _ in _boxes_and_labels(stats):
        object_count += len(boxes)
        first, second, ious = overlapping_pairs(boxes, boxes, _STRICT_NMS_IOUS[0] - _NMS_MARGIN)
        overlaps += ious[first < second].tolist()
    if object_count < _MIN_OBJECTS_FOR_NMS:
        return None
    for iou in _STRICT_NMS_IOUS:
        suppressed_count = sum(overlap > iou - _NMS_MARGIN for overlap in overlaps)
        if suppressed_count <= _MAX_SUPPRESSED_FRACTION * object_count:
            return iou
    return None


def classes_that_share_boxes(stats: 'DatasetStats') -> list[tuple[str, str]]:
    """Return the pairs of classes that the labels put on one object, such as 'apple' and 'bruised'."""
    object_counts: Counter[int] = Counter()
    pair_counts: Counter[tuple[int, int]] = Counter()
    for boxes, labels in _boxes_and_labels(stats):
        object_counts.update(labels.tolist())
        first, second, _ = overlapping_pairs(boxes, boxes, SAME_OBJECT_IOU)
        is_pair = labels[first] < labels[second]
        pair_counts.update(zip(labels[first][is_pair].tolist(), labels[second][is_pair].tolist(), strict=True))

    pairs = []
    for (first_label, second_label), count in sorted(pair_counts.items()):
        rarer_count = min(object_counts[first_label], object_counts[second_label])
        if count >= _MIN_SHARED_FRACTION * rarer_count:
            pairs.append((stats.classes[first_label], stats.classes[second_label]))
    return pairs
