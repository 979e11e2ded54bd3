"""Merges the detections from several views of one image. A view is a tile, or a mirrored or scaled copy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.object_masks import CroppedMask
from ..evaluation.matching import box_iou
from ..tasks.detection import Detections

SAME_OBJECT_IOU = 0.55  # Two boxes of one class from different views are one object if their IoU is above this.
_MAX_SCORE_FACTOR = 2.0  # by which the scores of one view are raised or lowered to the level of another


@dataclass(frozen=True)
class Candidate:
    """One detection from one view, in the pixels of the whole image.

    Attributes:
        view: The number of the view that it comes from.
        is_cut: Whether it reaches an edge where its tile ends and the image goes on.
    """

    box: np.ndarray
    score: float
    label: int
    mask: CroppedMask | None
    view: int
    is_cut: bool = False

    @property
    def long_side(self) -> float:
        """The width or the height of the box, whichever is larger."""
        return float((self.box[2:] - self.box[:2]).max())


class CandidateArrays:
    """The fields of many candidates as arrays, to compare one candidate with all of them at once."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self.boxes = np.array([candidate.box for candidate in candidates], float).reshape(-1, 4)
        self.scores = np.array([candidate.score for candidate in candidates])
        self.labels = np.array([candidate.label for candidate in candidates])
        self.views = np.array([candidate.view for candidate in candidates])

    def first_of_each_view(self, indices: np.ndarray) -> np.ndarray:
        """Keep only the first of these candidates from each view.

        A view's own NMS has judged its detections to be different objects, so at most one of them can join a group.
        """
        _, first_positions = np.unique(self.views[indices], return_index=True)
        return indices[first_positions]


def candidates_of(detections: Detections, view: int) -> Iterator[Candidate]:
    """Yield each detection of one view, in that view's pixels."""
    for index, box in enumerate(detections.boxes):
        mask = CroppedMask.decode(detections.runs[index]) if detections.runs else None
        score = float(np.nan_to_num(detections.scores[index], nan=1))  # a panoptic segment has no score
        yield Candidate(box, score, detections.labels[index], mask, view)


def sorted_by_score(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates with the highest score first."""
    return sorted(candidates, key=lambda candidate: -candidate.score)


def to_detections(
    candidates: Sequence[Candidate], image: np.ndarray, threshold: float, view_result: Detections
) -> Detections:
    """Return the result for the whole image, with the candidates that reach the threshold.

    ``view_result`` is the result of any one view. It gives the class names, and says whether the model has masks.
    """
    height, width = image.shape[:2]
    kept = sorted_by_score([candidate for candidate in candidates if candidate.score >= threshold])
    boxes = np.array([candidate.box for candidate in kept], np.float32).reshape(-1, 4)
    boxes = boxes.clip(0, (width, height, width, height)).astype(np.float32)
    scores = np.array([candidate.score for candidate in kept], np.float32)
    labels = np.array([candidate.label for candidate in kept], int)
    masks = None
    if view_result.runs is not None:
        masks = [candidate.mask.encode(height, width) for candidate in kept if candidate.mask]
    return Detections(image, view_result.classes, boxes, scores, labels, masks)


def score_factor(reference_scores: Sequence[float], scores: Sequence[float]) -> float:
    """Return the factor that brings one view's scores to the level of another's, from the objects that both show.

    A model is less sure of objects that it sees at an unusual size. Without this factor, the score threshold that
    validation chose would lose them.
    """
    pairs = np.array([reference_scores, scores], float)
    sums = pairs.sum(axis=0)
    is_confident = sums >= sums.max(initial=0) / 2  # the weak ones are mostly background
    reference_total, total = pairs[:, is_confident].sum(axis=1)
    if not total:
        return 1.0
    return float(np.clip(reference_total / total, 1 / _MAX_SCORE_FACTOR, _MAX_SCORE_FACTOR))


def with_score_times(candidate: Candidate, factor: float) -> Candidate:
    """Return a copy whose score is multiplied by the factor, but is at most 1."""
    return replace(candidate, score=min(candidate.score * factor, 1.0))


def group_duplicates(candidates: Sequence[Candidate]) -> Iterator[list[Candidate]]:
    """Yield the best candidate with its duplicates from the other views, then the best of the rest, and so on."""
    candidates = sorted_by_score(candidates)
    arrays = CandidateArrays(candidates)
    is_free = np.ones(len(candidates), bool)

    # Duplicates contain each other's centres. With the centres sorted, each box is compared with only a few others,
    # which matters because a crowded image can have 50,000 weak candidates.
    centre_x = (arrays.boxes[:, 0] + arrays.boxes[:, 2]) / 2
    centre_y = (arrays.boxes[:, 1] + arrays.boxes[:, 3]) / 2
    order_by_x = np.argsort(centre_x)
    ranges_by_x = np.searchsorted(centre_x[order_by_x], arrays.boxes[:, [0, 2]])

    for index, best in enumerate(candidates):
        if not is_free[index]:
            continue
        start, stop = ranges_by_x[index]
        nearby = order_by_x[start:stop]
        is_inside = (best.box[1] <= centre_y[nearby]) & (centre_y[nearby] <= best.box[3])
        nearby = np.sort(nearby[is_free[nearby] & is_inside])  # by score again
        duplicates = nearby[(arrays.views[nearby] != best.view) & (arrays.labels[nearby] == best.label)]
        if len(duplicates):
            ious = box_iou(best.box[None], arrays.boxes[duplicates])[0]
            duplicates = duplicates[ious > SAME_OBJECT_IOU]

        members = [index, *arrays.first_of_each_view(duplicates)]
        is_free[members] = False
        yield [candidates[member] for member in members]
