"""Compares boxes, and matches detections to labelled objects for counting."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pycocotools import mask as mask_utils

from .overlaps import overlapping_pairs, to_xywh

if TYPE_CHECKING:
    from .coco import ImageDetections

DEFAULT_THRESHOLD = 0.3  # the score threshold of a model for which validation has not chosen one
_MATCH_IOU = 0.5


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
    ious = mask_utils.iou(to_xywh(first), to_xywh(second), is_crowd)
    return np.asarray(ious).reshape(len(first), len(second))  # With no boxes, pycocotools returns an empty list.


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
