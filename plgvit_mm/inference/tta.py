"""Test-time augmentation for detectors: predicts on mirrored and scaled copies of an image, and merges the results."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.object_masks import CroppedMask
from ..errors import UserError
from ..tasks.detection import Detections
from ..tasks.task import Task
from .merging import (
    Candidate,
    CandidateArrays,
    candidates_of,
    group_duplicates,
    score_factor,
    to_detections,
    with_score_times,
)

# The method ``Backend.predict`` of a detector. It takes images, a threshold and a zoom factor.
PredictZoomed = Callable[[Sequence[np.ndarray], float, float], Sequence[Any]]

_ZOOMS = (1, 0.8, 1.2)
_PLAIN_VIEW = 0  # the image as it is, for which validation chose the score threshold


def check_can_use_tta(task: Task) -> None:
    """Raise a ``UserError`` unless the task's results are detections."""
    if task.result_type is not Detections:
        raise UserError(
            '--tta needs a detector. Other models can use it only to test a checkpoint, '
            'with tta_model and tta_pipeline in the config.'
        )


def _mirror(candidate: Candidate, image_width: int) -> Candidate:
    x1, y1, x2, y2 = candidate.box.tolist()
    box = np.array([image_width - x2, y1, image_width - x1, y2])
    mask = candidate.mask
    if mask is not None:
        mask = CroppedMask(mask.pixels[:, ::-1], image_width - mask.box[2], mask.top)
    return replace(candidate, box=box, mask=mask)


def _factors_to_plain_view(groups: list[list[Candidate]], view_count: int) -> list[float]:
    """Return for each view the factor that brings its scores to the level of the plain view's."""
    scores_by_view = [{candidate.view: candidate.score for candidate in group} for group in groups]
    factors = []
    for view in range(view_count):
        in_both = [scores for scores in scores_by_view if view in scores and _PLAIN_VIEW in scores]
        plain_scores = [scores[_PLAIN_VIEW] for scores in in_both]
        factors.append(score_factor(plain_scores, [scores[view] for scores in in_both]))
    return factors


def _fuse(group: list[Candidate], factors: list[float]) -> Candidate:
    """Average one object's boxes, and give it the median score of all views. A view that missed it counts as 0."""
    arrays = CandidateArrays([with_score_times(candidate, factors[candidate.view]) for candidate in group])
    box = np.average(arrays.boxes, axis=0, weights=arrays.scores + 1e-9)
    scores = np.zeros(len(factors))
    scores[arrays.views] = arrays.scores
    return replace(group[0], box=box, score=float(np.median(scores)))


def _predict_one(predict: PredictZoomed, image: np.ndarray, threshold: float, mirror: bool) -> Detections:
    views = list(itertools.product(_ZOOMS, (False, True) if mirror else (False,)))
    candidates = []
    for view, (zoom, is_mirrored) in enumerate(views):
        view_image = np.ascontiguousarray(image[:, ::-1]) if is_mirrored else image
        # A score below the threshold in one view can still be part of a fused score above it.
        [view_result] = predict([view_image], threshold / 3, zoom)
        for candidate in candidates_of(view_result, view):
            candidates.append(_mirror(candidate, image.shape[1]) if is_mirrored else candidate)

    groups = list(group_duplicates(candidates))
    factors = _factors_to_plain_view(groups, len(views))
    fused = [_fuse(group, factors) for group in groups]
    return to_detections([candidate for candidate in fused if candidate.score > 0], image, threshold, view_result)


def predict_with_tta(
    predict: PredictZoomed, images: Sequence[np.ndarray], threshold: float, mirror: bool = True
) -> list[Detections]:
    """Return the merged detections of each image at three scales. With ``mirror``, each scale is mirrored too."""
    return [_predict_one(predict, image, threshold, mirror) for image in images]
