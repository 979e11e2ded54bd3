"""Stitches the detections of an image's tiles together, so that each object appears once and whole.

An object that lies whole in some tile is taken from there. A larger one is joined from its pieces, or taken from the
overview, which is the whole image shrunk to the model's input size.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.object_masks import joined
from ..data.tile_grid import OVERLAP
from ..evaluation.matching import box_iou
from .merging import SAME_OBJECT_IOU, Candidate, CandidateArrays, group_duplicates, sorted_by_score

_EDGE_MARGIN = 0.025  # as a fraction of a tile's side: a box this near to an inner edge may have been cut by it
_COVERED_FRACTION = 0.7  # of a box's area: with more than this inside another box, it counts as covered
_ALIGNED_FRACTION = 0.6  # of their common extent, which two pieces of one object must share along the seam


def reaches_inner_edge(box: np.ndarray, left: int, top: int, side: int, height: int, width: int) -> bool:
    """Return whether a box touches an edge of its tile at which the image, of this height and width, goes on."""
    tile_box = np.array([left, top, left + side, top + side])
    is_inner_edge = np.array([left > 0, top > 0, left + side < width, top + side < height])
    is_near_edge = np.abs(box - tile_box) <= max(2, _EDGE_MARGIN * side)
    return bool((is_inner_edge & is_near_edge).any())


def _covers(others: CandidateArrays, candidate: Candidate) -> np.ndarray:
    """Return which of the other boxes cover most of the candidate, and have at least half of its score."""
    covered_fractions = box_iou(candidate.box[None], others.boxes, of_first=True)[0]
    return (covered_fractions > _COVERED_FRACTION) & (others.scores >= candidate.score / 2)


def _drop_covered(pieces: list[Candidate], whole_objects: list[Candidate]) -> list[Candidate]:
    """Drop the pieces of objects that another view shows whole, whatever class a piece alone was given."""
    arrays = CandidateArrays(whole_objects)
    return [piece for piece in pieces if not _covers(arrays, piece).any()]


def _aligns_with(box: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Return which of the other boxes overlap this one, and have about the same extent along one axis."""
    shared_size = np.minimum(box[2:], other_boxes[:, 2:]) - np.maximum(box[:2], other_boxes[:, :2])
    spanned_size = np.maximum(box[2:], other_boxes[:, 2:]) - np.minimum(box[:2], other_boxes[:, :2])
    return (shared_size > 0).all(axis=1) & (shared_size > _ALIGNED_FRACTION * spanned_size).any(axis=1)


def _union(pieces: list[Candidate]) -> Candidate:
    """Return one object with the boxes and masks of all pieces, and with the score and class of the first."""
    boxes = CandidateArrays(pieces).boxes
    box = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    masks = [piece.mask for piece in pieces if piece.mask]
    return replace(pieces[0], box=box, mask=joined(masks) if masks else None)


def _join_pieces(pieces: list[Candidate]) -> list[Candidate]:
    """Join the pieces of each object. They overlap, and they agree along the seam between their tiles."""
    pieces = sorted_by_score(pieces)
    arrays = CandidateArrays(pieces)
    is_free = np.ones(len(pieces), bool)
    objects = []
    for index, best in enumerate(pieces):
        if not is_free[index]:
            continue
        is_free[index] = False
        is_similar = arrays.scores >= best.score / 3
        is_other_class = arrays.labels != best.label
        members = [index]
        for member in members:  # a breadth-first search: the list grows while the loop runs
            is_in_new_view = ~np.isin(arrays.views, arrays.views[members])
            can_join = is_free & is_similar & is_in_new_view & _aligns_with(pieces[member].box, arrays.boxes)
            # A piece alone may get the wrong class. So another class is taken from a tile that has no better piece.
            same_class_first = sorted(np.flatnonzero(can_join), key=lambda other: is_other_class[other])
            neighbours = arrays.first_of_each_view(np.array(same_class_first, int))
            is_free[neighbours] = False
            members += neighbours.tolist()
        objects.append(_union([pieces[member] for member in members]))
    return objects


def _drop_leftover_pieces(objects: list[Candidate]) -> list[Candidate]:
    """Drop each object that is covered by one of the same class and of more than twice its size."""
    arrays = CandidateArrays(objects)
    long_sides = (arrays.boxes[:, 2:] - arrays.boxes[:, :2]).max(axis=1)
    kept = []
    for candidate in objects:
        is_much_larger = long_sides > 2 * candidate.long_side
        if not (_covers(arrays, candidate) & is_much_larger & (arrays.labels == candidate.label)).any():
            kept.append(candidate)
    return kept


def _drop_badly_joined(objects: list[Candidate], overview: list[Candidate]) -> list[Candidate]:
    """Drop the pieces inside an object of the overview, but only if they failed to join into that same object."""
    arrays = CandidateArrays(objects)
    for large_object in overview:
        ious = box_iou(large_object.box[None], arrays.boxes)[0]
        was_joined = ((ious > SAME_OBJECT_IOU) & (arrays.labels == large_object.label)).any()
        if was_joined:
            continue
        cover = CandidateArrays([large_object])
        objects = [piece for piece in objects if piece.label != large_object.label or not _covers(cover, piece).any()]
    return objects


def _best_of_duplicates(candidates: list[Candidate]) -> list[Candidate]:
    return [group[0] for group in group_duplicates(candidates)]


def _mean_of_duplicates(candidates: list[Candidate]) -> list[Candidate]:
    """Give each object its mean score. The highest of several tiles would favour the objects where tiles overlap."""
    objects = []
    for group in group_duplicates(candidates):
        scores = [candidate.score for candidate in group if candidate.score >= group[0].score / 2]
        objects.append(replace(group[0], score=sum(scores) / len(scores)))
    return objects


def stitch(from_tiles: Sequence[Candidate], from_overview: Sequence[Candidate], side: int) -> list[Candidate]:
    """Merge the detections of all tiles, whose side is ``side``, with the large ones of the overview."""
    whole_objects = _mean_of_duplicates([candidate for candidate in from_tiles if not candidate.is_cut])

    # An object that is smaller than the tiles' overlap lies whole in some tile, so a piece that small adds nothing.
    min_piece_size = (OVERLAP - 4 * _EDGE_MARGIN) * side
    pieces = [candidate for candidate in from_tiles if candidate.is_cut and candidate.long_side > min_piece_size]
    min_cover_size = _COVERED_FRACTION * min_piece_size
    possible_covers = [candidate for candidate in whole_objects if min_cover_size < candidate.long_side < side]
    joined_objects = _join_pieces(_drop_covered(pieces, possible_covers))
    joined_objects = _drop_leftover_pieces(joined_objects)

    large_objects = [candidate for candidate in from_overview if candidate.long_side > side / 2]
    joined_objects = _drop_badly_joined(joined_objects, large_objects)
    return _best_of_duplicates(whole_objects + joined_objects + large_objects)
