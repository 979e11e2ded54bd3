"""MMDetection computes the overlaps of all objects with all anchors at once, with eight temporaries of that size.

With 2,000 objects and the 270,000 anchors of an FPN, that takes over 15 GB. This patch takes the objects in chunks.
"""

from mmdet.models.task_modules import BboxOverlaps2D
from mmdet.structures.bbox import BaseBoxes
from torch import Tensor

from .table import Change

MAX_PAIRS_PER_CHUNK = 2**24
_upstream_overlaps = BboxOverlaps2D.__call__


def overlaps_in_chunks(
    self: BboxOverlaps2D,
    bboxes1: Tensor | BaseBoxes,
    bboxes2: Tensor | BaseBoxes,
    mode: str = 'iou',
    is_aligned: bool = False,
) -> Tensor:
    """Return the overlap of each box in ``bboxes1`` with each box in ``bboxes2``."""
    is_small = len(bboxes1) * len(bboxes2) <= MAX_PAIRS_PER_CHUNK
    is_batched = len(bboxes1.shape) != 2
    if is_aligned or is_small or is_batched:
        return _upstream_overlaps(self, bboxes1, bboxes2, mode, is_aligned)

    first_row = _upstream_overlaps(self, bboxes1[:1], bboxes2, mode)  # gives the result's type and device
    overlaps = first_row.new_empty(len(bboxes1), len(bboxes2))
    chunk_size = max(1, MAX_PAIRS_PER_CHUNK // len(bboxes2))
    for start in range(0, len(bboxes1), chunk_size):
        rows = slice(start, start + chunk_size)
        overlaps[rows] = _upstream_overlaps(self, bboxes1[rows], bboxes2, mode)
    return overlaps


def list_changes() -> list[Change]:
    """Replace the method that the assigners call."""
    return [(BboxOverlaps2D, '__call__', overlaps_in_chunks)]
