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
from .merging import Candidate, CandidateArrays, candidates_of, group_duplicates, to_detections

# The method ``Backend.predict`` of a detector. It takes images, a threshold and a zoom factor.
PredictZoomed = Callable[[Sequence[np.ndarray], float, float], Sequence[Any]]

# Each view is a zoom factor, and whether the image is mirrored.
_VIEWS = list(itertools.product((1, 0.8, 1.2), (False, True)))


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


def _fuse(group: list[Candidate]) -> Candidate:
    """Average one object's boxes, weighted by their scores. A view that missed the object counts with a score of 0."""
    arrays = CandidateArrays(group)
    box = np.average(arrays.boxes, axis=0, weights=arrays.scores + 1e-9)
    return replace(group[0], box=box, score=arrays.scores.sum() / len(_VIEWS))


def _predict_one(predict: PredictZoomed, image: np.ndarray, threshold: float) -> Detections:
    candidates = []
    for view, (zoom, is_mirrored) in enumerate(_VIEWS):
        view_image = np.ascontiguousarray(image[:, ::-1]) if is_mirrored else image
        # A score below the threshold in one view can still be part of an average above it.
        [view_result] = predict([view_image], threshold / 3, zoom)
        for candidate in candidates_of(view_result, view):
            candidates.append(_mirror(candidate, image.shape[1]) if is_mirrored else candidate)
    fused = [_fuse(group) for group in group_duplicates(candidates)]
    return to_detections(fused, image, threshold, view_result)


def predict_with_tta(predict: PredictZoomed, images: Sequence[np.ndarray], threshold: float) -> list[Detections]:
    """Return the merged detections of six views for each image: three scales, each also mirrored."""
    return [_predict_one(predict, image, threshold) for image in images]
