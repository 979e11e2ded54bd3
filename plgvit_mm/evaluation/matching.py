"""Matching detections to objects, naming the fault of each wrong detection, and choosing a score threshold."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pycocotools import mask as mask_utils

from .overlaps import overlapping_pairs

if TYPE_CHECKING:
    from .coco import ImageDetections

# What a detection can be. The constants are indices into KINDS, and every kind after IGNORED is an error.
KINDS = ('right', 'ignored', 'duplicate', 'wrong class', 'poor box', 'background')
RIGHT, IGNORED, DUPLICATE, WRONG_CLASS, POOR_BOX, BACKGROUND = range(len(KINDS))
NO_OBJECT = -1

DEFAULT_THRESHOLD = 0.3  # the score threshold of a model for which validation has not chosen one
_MATCH_IOU = 0.5
_POOR_BOX_IOU = 0.1


def box_iou(first: np.ndarray, second: np.ndarray, of_first: bool = False) -> np.ndarray:
    """Compute the IoU of every pair of boxes.

    Args:
        first: ``(N, 4)`` boxes, as x1, y1, x2 and y2.
        second: ``(M, 4)`` boxes in the same form.
        of_first: Divide the intersection by the area of the box from ``first``, and not by the union.

    Returns:
        An ``(N, M)`` array.
    """
    is_crowd = np.full(len(second), of_first)  # This is how pycocotools measures the overlap with a crowd.
    ious = mask_utils.iou(_to_xywh(first), _to_xywh(second), is_crowd)
    return np.asarray(ious).reshape(len(first), len(second))  # With no boxes, pycocotools returns an empty list.


def _to_xywh(boxes: np.ndarray) -> np.ndarray:
    """Convert boxes from their corners to x, y, width and height, in the memory layout that pycocotools reads."""
    converted = np.array(boxes, np.float64, order='C')
    converted[:, 2:] -= converted[:, :2]
    return converted


@dataclass(frozen=True)
class Matches:
    """The result of matching one image. Its objects are the labelled instances that are not crowds.

    Attributes:
        kinds: The kind of each detection, as an index into ``KINDS``.
        object_indices: For each detection, the object that it found or got wrong, or ``NO_OBJECT``.
        object_labels: The class index of each object.
    """

    kinds: np.ndarray
    object_indices: np.ndarray
    object_labels: np.ndarray


def _best_object(ious: np.ndarray, is_candidate: np.ndarray, min_iou: float) -> int:
    """Return the index of the candidate with the highest IoU, or ``NO_OBJECT`` if none reaches ``min_iou``."""
    candidate_ious = np.where(is_candidate, ious, 0)
    if candidate_ious.max(initial=0) < min_iou:
        return NO_OBJECT
    return int(candidate_ious.argmax())


def _kind_of_error(ious: np.ndarray, same_class: np.ndarray) -> tuple[int, int]:
    """Return the kind of a wrong detection and the index of the object that it concerns, from its IoU with each."""
    rules = (
        (DUPLICATE, same_class, _MATCH_IOU),
        (WRONG_CLASS, ~same_class, _MATCH_IOU),
        (POOR_BOX, same_class, _POOR_BOX_IOU),
    )
    for kind, is_candidate, min_iou in rules:
        object_index = _best_object(ious, is_candidate, min_iou)
        if object_index != NO_OBJECT:
            return kind, object_index
    return BACKGROUND, NO_OBJECT


def match_detections(image: 'ImageDetections', threshold: float = 0.0) -> Matches:
    """Match the detections of an image to its objects, as pycocotools does at an IoU of 0.5.

    From the highest score down, each detection takes the unmatched object of its class that it overlaps most. A
    detection that gets no object is ignored if it lies in a crowd of its class, and is an error otherwise.

    Args:
        image: The ground truth and the detections.
        threshold: The lowest score of a detection to match.
    """
    true_boxes = np.array([instance['bbox'] for instance in image.truth], float).reshape(-1, 4)
    true_labels = np.array([instance['bbox_label'] for instance in image.truth], int)
    is_crowd = np.array([instance['ignore_flag'] for instance in image.truth], bool)
    object_boxes = true_boxes[~is_crowd]
    object_labels = true_labels[~is_crowd]
    is_unmatched = np.ones(len(object_labels), bool)

    detection_count = np.count_nonzero(image.scores >= threshold)
    kinds = np.full(detection_count, BACKGROUND)
    object_indices = np.full(detection_count, NO_OBJECT)
    for index in range(detection_count):
        box = image.boxes[index : index + 1]
        label = image.labels[index]
        ious = box_iou(box, object_boxes)[0]
        same_class = object_labels == label

        object_index = _best_object(ious, same_class & is_unmatched, _MATCH_IOU)
        if object_index != NO_OBJECT:
            kinds[index] = RIGHT
            object_indices[index] = object_index
            is_unmatched[object_index] = False
            continue
        crowd_boxes = true_boxes[is_crowd & (true_labels == label)]
        if len(crowd_boxes) and box_iou(box, crowd_boxes, of_first=True).max() >= _MATCH_IOU:
            kinds[index] = IGNORED
        else:
            kinds[index], object_indices[index] = _kind_of_error(ious, same_class)
    return Matches(kinds, object_indices, object_labels)


@dataclass(frozen=True)
class FoundObjects:
    """Which detections of one image lie on an object, of any class.

    Attributes:
        is_on_object: For each detection, whether it is the best one of a labelled object.
        is_in_crowd: For each detection, whether it found no object but lies in a crowd, where nothing is counted.
        object_count: The number of labelled objects, without the crowds.
    """

    is_on_object: np.ndarray
    is_in_crowd: np.ndarray
    object_count: int


def find_objects(image: 'ImageDetections') -> FoundObjects:
    """Match detections to objects at an IoU of 0.5, whatever their classes. The time grows about linearly.

    From the highest score down, each detection takes the unmatched object that it overlaps most.
    """
    true_boxes = np.array([instance['bbox'] for instance in image.truth], float).reshape(-1, 4)
    is_crowd = np.array([instance['ignore_flag'] for instance in image.truth], bool)
    object_boxes = true_boxes[~is_crowd]

    detection_indices, object_indices, ious = overlapping_pairs(image.boxes, object_boxes, _MATCH_IOU)
    order = np.lexsort((-ious, detection_indices))
    is_on_object = np.zeros(len(image.boxes), bool)
    is_taken = np.zeros(len(object_boxes), bool)
    for detection, labelled in zip(detection_indices[order].tolist(), object_indices[order].tolist(), strict=True):
        if not is_on_object[detection] and not is_taken[labelled]:
            is_on_object[detection] = True
            is_taken[labelled] = True

    share_in_crowd = box_iou(image.boxes, true_boxes[is_crowd], of_first=True).max(axis=1, initial=0)
    return FoundObjects(is_on_object, ~is_on_object & (share_in_crowd >= _MATCH_IOU), len(object_boxes))
