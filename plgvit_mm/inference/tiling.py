"""Predicts on a large image by cutting it into overlapping tiles."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.images import square
from ..data.object_masks import CroppedMask
from ..data.tile_grid import starts
from ..errors import UserError
from ..tasks.detection import Detections
from ..tasks.segmentation import Segmentation
from ..tasks.task import Task
from .merging import Candidate, candidates_of, group_duplicates, score_factor, to_detections, with_score_times
from .stitching import reaches_inner_edge, stitch

# A function that takes images and a threshold, and returns a result for each image.
Predict = Callable[[Sequence[np.ndarray], float], Sequence[Any]]

_TILES_PER_BATCH = 4
_OVERVIEW = 0  # the number of the view that shows the whole image. The tiles are numbered from 1.


def _predict_each_tile(
    predict: Predict, image: np.ndarray, side: int, threshold: float
) -> Iterator[tuple[int, int, Any]]:
    """Yield the left edge, the top edge and the result of each tile, row by row."""
    height, width = image.shape[:2]
    corners = list(itertools.product(starts(height, side), starts(width, side)))
    for first in range(0, len(corners), _TILES_PER_BATCH):
        batch_corners = corners[first : first + _TILES_PER_BATCH]
        tiles = [square(image, left, top, side) for top, left in batch_corners]
        for (top, left), result in zip(batch_corners, predict(tiles, threshold), strict=True):
            yield left, top, result


def _shift(candidate: Candidate, left: int, top: int) -> Candidate:
    """Convert a detection from the pixels of its tile to those of the whole image."""
    mask = candidate.mask
    if mask is not None:
        mask = CroppedMask(mask.pixels, mask.left + left, mask.top + top)
    return replace(candidate, box=candidate.box + (left, top, left, top), mask=mask)


def _factor_to_overview(objects: list[Candidate], from_overview: list[Candidate]) -> float:
    """Return the factor that brings the scores of the tiles' objects up to the level of the overview's."""
    from_tiles = [replace(candidate, view=1) for candidate in objects if candidate.view != _OVERVIEW]
    overview_scores = []
    tile_scores = []
    for group in group_duplicates(from_tiles + from_overview):
        if len(group) == 2:
            in_overview, in_tile = sorted(group, key=lambda candidate: candidate.view)
            overview_scores.append(in_overview.score)
            tile_scores.append(in_tile.score)
    # Scores are never lowered: the overview of a large image sees its objects too small to be sure of them.
    return max(score_factor(overview_scores, tile_scores), 1.0)


def detect_by_tiles(
    predict: Predict,
    image: np.ndarray,
    side: int,
    threshold: float,
    overview: bool = True,
    was_validated_whole: bool = False,
) -> Detections:
    """Run a detector on square tiles, and return one result for the whole image.

    Args:
        predict: The detector.
        image: A BGR image.
        side: The side of a tile.
        threshold: The lowest score of a detection.
        overview: Whether to look at the whole image too, for objects that are larger than half a tile.
        was_validated_whole: Whether the threshold was chosen on whole images. The tiles' scores are then brought to
            the level of the overview's.
    """
    view_threshold = threshold / 2  # a weaker score in one tile can be part of a merged score above the threshold
    height, width = image.shape[:2]
    from_tiles = []
    tile_count = 0
    for left, top, tile_result in _predict_each_tile(predict, image, side, view_threshold):
        tile_count += 1
        for in_tile in candidates_of(tile_result, view=tile_count):
            candidate = _shift(in_tile, left, top)
            x1, y1 = candidate.box[:2]
            if x1 < width - 1 and y1 < height - 1:  # otherwise it lies in the padding of a small image
                is_cut = reaches_inner_edge(candidate.box, left, top, side, height, width)
                from_tiles.append(replace(candidate, is_cut=is_cut))

    from_overview = []
    if overview and tile_count > 1:
        [overview_result] = predict([image], view_threshold)
        from_overview = list(candidates_of(overview_result, _OVERVIEW))
    objects = stitch(from_tiles, from_overview, side)

    if was_validated_whole:
        factor = _factor_to_overview(objects, from_overview)
        for index, candidate in enumerate(objects):
            if candidate.view != _OVERVIEW:
                objects[index] = with_score_times(candidate, factor)
    return to_detections(objects, image, threshold, tile_result)


def _nearest_pixels(length: int, side: int) -> dict[int, tuple[int, int]]:
    """Along one axis, map each tile's start to the range of pixels that are nearer to its middle than to any other."""
    positions = starts(length, side)
    middles_of_overlaps = [(first + side + second) // 2 for first, second in itertools.pairwise(positions)]
    ranges = itertools.pairwise([0, *middles_of_overlaps, length])
    return dict(zip(positions, ranges, strict=True))


def segment_by_tiles(predict: Predict, image: np.ndarray, side: int) -> Segmentation:
    """Run a segmenter on square tiles of this side, and return one result for the whole image."""
    height, width = image.shape[:2]
    rows_by_top = _nearest_pixels(height, side)
    columns_by_left = _nearest_pixels(width, side)
    labels = np.zeros((height, width), np.uint16)
    for left, top, tile_result in _predict_each_tile(predict, image, side, threshold=0.0):
        y1, y2 = rows_by_top[top]
        x1, x2 = columns_by_left[left]
        labels[y1:y2, x1:x2] = tile_result.labels[y1 - top : y2 - top, x1 - left : x2 - left]
    return replace(tile_result, image=image, labels=labels.astype(tile_result.labels.dtype))


def check_can_use_tiles(task: Task) -> None:
    """Raise a ``UserError`` unless the results of several tiles can be merged for this task."""
    if task.result_type not in (Detections, Segmentation):
        raise UserError('--tile is for detectors and segmenters.')
