"""Matches detections to objects as pycocotools does, in a time that is linear in the number of objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pycocotools import mask as mask_utils

from ..data.object_masks import area, as_rle
from .overlaps import Pairs, overlapping_pairs

if TYPE_CHECKING:
    from .coco import ImageDetections

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
ANY_SIZE = (0, 1e10)  # a range of areas, in pixels


class Truth(NamedTuple):
    """The labelled instances of one image, as arrays."""

    boxes: np.ndarray
    labels: np.ndarray
    is_crowd: np.ndarray

    @classmethod
    def of(cls, image: 'ImageDetections') -> 'Truth':
        """Collect the instances of an image."""
        boxes = np.array([instance['bbox'] for instance in image.truth], float).reshape(-1, 4)
        labels = np.array([instance['bbox_label'] for instance in image.truth], int)
        is_crowd = np.array([instance['ignore_flag'] for instance in image.truth], bool)
        return cls(boxes, labels, is_crowd)


@dataclass(frozen=True)
class ClassMatches:
    """The detections of one class in all images, from the highest score down, and the objects of that class.

    Attributes:
        label: The index of the class.
        images: The index of each detection's image.
        ranks: How many detections of this class have a higher score in the same image.
        is_right: Whether a detection found an object that counts, by size range, IoU threshold and detection.
        is_wrong: Whether it is a false positive, with the same axes. A detection that is neither is ignored.
        object_images: The index of each object's image.
        object_counts: Whether an object counts, by size range and object.
    """

    label: int
    images: np.ndarray
    ranks: np.ndarray
    is_right: np.ndarray
    is_wrong: np.ndarray
    object_images: np.ndarray
    object_counts: np.ndarray


def match_greedily(pairs: Pairs, is_ignored: np.ndarray, is_crowd: np.ndarray, min_ious: Sequence[float]) -> list[dict]:
    """Let each detection, from the highest score down, take the free object that it overlaps most.

    Args:
        pairs: The detections and the objects that may match. A lower index of a detection means a higher score.
        is_ignored: Which objects a detection takes only if it can have no other.
        is_crowd: Which objects any number of detections may take.
        min_ious: The IoU thresholds to match at.

    Returns:
        For each threshold, the index of the object by the index of each detection that got one.
    """
    order = np.lexsort((-pairs.second, -pairs.iou, is_ignored[pairs.second], pairs.first))
    candidates = list(zip(*(field[order].tolist() for field in pairs), strict=True))
    crowds = set(np.flatnonzero(is_crowd).tolist())
    all_matches = []
    for min_iou in min_ious:
        matches: dict[int, int] = {}
        taken = set()
        for detection, target, iou in candidates:
            if iou >= min_iou and detection not in matches and target not in taken:
                matches[detection] = target
                if target not in crowds:
                    taken.add(target)
        all_matches.append(matches)
    return all_matches


def match_by_class(
    images: Sequence['ImageDetections'], max_dets: int, iou_type: str, size_ranges: Sequence[tuple[float, float]]
) -> Iterator[ClassMatches]:
    """Match all images, and yield the result of each class that has labelled instances.

    Args:
        images: The ground truth and the detections of each image.
        max_dets: How many detections of one class count in one image.
        iou_type: ``'bbox'`` to compare boxes, or ``'segm'`` to compare masks.
        size_ranges: The ranges of areas to match for. Objects outside a range are ignored in it.
    """
    if not images:
        return
    truths = [Truth.of(image) for image in images]
    results = [_match_image(image, truth, iou_type, size_ranges) for image, truth in zip(images, truths, strict=True)]
    is_right, is_wrong, object_counts = (np.concatenate(field, axis=-1) for field in zip(*results, strict=True))
    scores = np.concatenate([image.scores for image in images])
    labels = np.concatenate([image.labels for image in images]).astype(int)
    detection_images = np.repeat(np.arange(len(images)), [len(image.labels) for image in images])
    object_labels = np.concatenate([truth.labels for truth in truths])
    object_images = np.repeat(np.arange(len(images)), [len(truth.labels) for truth in truths])

    detections_by_label = indices_by_value(labels)
    for label, objects in indices_by_value(object_labels).items():
        detections = detections_by_label.get(label, np.zeros(0, int))
        their_images = detection_images[detections]
        ranks = np.arange(len(detections)) - np.searchsorted(their_images, their_images)
        order = np.argsort(-scores[detections], kind='stable')
        order = order[ranks[order] < max_dets]
        yield ClassMatches(
            label=label,
            images=their_images[order],
            ranks=ranks[order],
            is_right=is_right[..., detections[order]],
            is_wrong=is_wrong[..., detections[order]],
            object_images=object_images[objects],
            object_counts=object_counts[:, objects],
        )


def indices_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    """Return the indices at which each value occurs, in increasing order."""
    order = np.argsort(values, kind='stable')
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def _match_image(
    image: 'ImageDetections', truth: Truth, iou_type: str, size_ranges: Sequence[tuple[float, float]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one image's part of ``is_right``, ``is_wrong`` and ``object_counts`` of :class:`ClassMatches`."""
    boxes = np.array(image.boxes, float).reshape(-1, 4)
    object_areas = _box_areas(truth.boxes)
    for index, instance in enumerate(image.truth):
        if instance.get('area') is not None:
            object_areas[index] = instance['area']

    if iou_type == 'segm':
        masks = image.masks or []
        true_masks = [as_rle(instance['mask'], *image.size) for instance in image.truth]
        areas = np.array([area(mask) for mask in masks])
        pairs = overlapping_pairs(_extents(masks), _extents(true_masks), 0.5, truth.is_crowd, (masks, true_masks))
    else:
        areas = _box_areas(boxes)
        pairs = overlapping_pairs(boxes, truth.boxes, 0.5, truth.is_crowd)
    same_class = image.labels[pairs.first] == truth.labels[pairs.second]
    pairs = Pairs(*(field[same_class] for field in pairs))

    is_right = np.zeros((len(size_ranges), len(IOU_THRESHOLDS), len(boxes)), bool)
    is_wrong = np.zeros_like(is_right)
    object_counts = np.zeros((len(size_ranges), len(object_areas)), bool)
    for size, (smallest, largest) in enumerate(size_ranges):
        counts = ~truth.is_crowd & (smallest <= object_areas) & (object_areas <= largest)
        object_counts[size] = counts
        is_wrong[size] = (smallest <= areas) & (areas <= largest)
        for threshold, matches in enumerate(match_greedily(pairs, ~counts, truth.is_crowd, IOU_THRESHOLDS.tolist())):
            if matches:
                is_right[size, threshold, list(matches)] = counts[list(matches.values())]
                is_wrong[size, threshold, list(matches)] = False
    return is_right, is_wrong, object_counts


def _box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _extents(masks: list) -> np.ndarray:
    """Return the box around each run-length encoded mask, as x1, y1, x2 and y2."""
    boxes = np.array([mask_utils.toBbox(mask) for mask in masks]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def interpolated_precision(is_right: np.ndarray, is_wrong: np.ndarray, object_count: int) -> np.ndarray:
    """Return the highest precision that reaches each of ``RECALL_LEVELS``, for detections in the order of score."""
    right_so_far = np.arange(1, np.count_nonzero(is_right) + 1)
    precision = right_so_far / (right_so_far + np.cumsum(is_wrong)[is_right])
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    first_to_reach = np.searchsorted(right_so_far / object_count, RECALL_LEVELS)
    return np.append(envelope, 0)[first_to_reach]
