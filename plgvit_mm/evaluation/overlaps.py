"""Finds the pairs of boxes or masks that overlap, without comparing every one with every other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pycocotools import mask as mask_utils

from ..data.object_masks import RLE

_GROUP_SIZE = 128  # how many boxes are compared with their neighbours at a time


class Pairs(NamedTuple):
    """Overlapping pairs: an index into the first list, an index into the second list, and their IoU."""

    first: np.ndarray
    second: np.ndarray
    iou: np.ndarray


def overlapping_pairs(
    first: np.ndarray,
    second: np.ndarray,
    min_iou: float,
    is_crowd: np.ndarray | None = None,
    masks: tuple[Sequence[RLE], Sequence[RLE]] | None = None,
) -> Pairs:
    """Return every pair of a box from ``first`` and a box from ``second`` whose IoU reaches ``min_iou``.

    Args:
        first: ``(N, 4)`` boxes, as x1, y1, x2 and y2.
        second: ``(M, 4)`` boxes in the same form.
        min_iou: The lowest IoU of a pair. It must be above 0.
        is_crowd: Which boxes of ``second`` are crowds. As in COCO, the intersection with a crowd is divided by the
            area of the other box, and not by the union.
        masks: The masks inside the boxes of ``first`` and of ``second``, to compare in place of the boxes.
    """
    if is_crowd is None:
        is_crowd = np.zeros(len(second), bool)
    parts = [Pairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for rows in _groups_of_neighbours(first, np.arange(len(first))):
        top_left = first[rows, :2].min(axis=0)
        bottom_right = first[rows, 2:].max(axis=0)
        is_apart = (second[:, :2] > bottom_right) | (second[:, 2:] < top_left)
        columns = np.flatnonzero(~is_apart.any(axis=1))
        if not len(columns):
            continue
        if masks is None:
            ious = mask_utils.iou(to_xywh(first[rows]), to_xywh(second[columns]), is_crowd[columns])
        else:
            first_masks = [masks[0][row] for row in rows.tolist()]
            second_masks = [masks[1][column] for column in columns.tolist()]
            ious = mask_utils.iou(first_masks, second_masks, is_crowd[columns])
        pair_rows, pair_columns = np.nonzero(ious >= min_iou)
        parts.append(Pairs(rows[pair_rows], columns[pair_columns], ious[pair_rows, pair_columns]))
    return Pairs(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _groups_of_neighbours(boxes: np.ndarray, indices: np.ndarray) -> list[np.ndarray]:
    """Halve a set of boxes across its longer side, again and again, until the groups are small."""
    if len(indices) == 0:
        return []
    if len(indices) <= _GROUP_SIZE:
        return [indices]
    corners = boxes[indices, :2]
    longer_axis = np.ptp(corners, axis=0).argmax()
    first_half, second_half = np.array_split(indices[corners[:, longer_axis].argsort()], 2)
    return _groups_of_neighbours(boxes, first_half) + _groups_of_neighbours(boxes, second_half)


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    """Convert boxes from their corners to x, y, width and height, in the memory layout that pycocotools reads."""
    converted = np.array(boxes, np.float64, order='C')
    converted[:, 2:] -= converted[:, :2]
    return converted
