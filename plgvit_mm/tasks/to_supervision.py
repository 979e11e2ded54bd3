"""Converts a result to the types of the supervision library, which has zones, line counts and annotators."""

from collections.abc import Sequence

import numpy as np

from ..errors import UserError, needs_extra
from .classification import Classification
from .detection import Detections
from .result import Result
from .segmentation import Segmentation

with needs_extra('supervision'):
    import supervision as sv


def convert(result: Result) -> sv.Detections | sv.Classifications:
    """Return a copy of the result as supervision's ``Detections`` or, for a classifier, ``Classifications``."""
    if isinstance(result, Detections):
        return _from_detections(result)
    if isinstance(result, Segmentation):
        return _from_segmentation(result)
    if isinstance(result, Classification):
        return sv.Classifications(class_id=np.arange(len(result.classes)), confidence=result.scores.copy())
    raise UserError(f'supervision has no type for a {type(result).__name__}.')


def _names_of(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    return np.array(classes, dtype=str)[labels]


def _from_detections(result: Detections) -> sv.Detections:
    labels = result.labels.astype(int)
    has_scores = not np.isnan(result.scores).any()  # the segments of a panoptic model have none
    return sv.Detections(
        xyxy=result.boxes.astype(np.float32),
        mask=result.masks,
        confidence=result.scores.astype(np.float32) if has_scores else None,
        class_id=labels,
        data=dict(class_name=_names_of(labels, result.classes)),
    )


def _from_segmentation(result: Segmentation) -> sv.Detections:
    """Return one detection for each class in the image, whose mask has all the pixels of that class."""
    labels = np.flatnonzero(result.count_by_label())
    masks = result.labels == labels[:, None, None]
    return sv.Detections(
        xyxy=sv.mask_to_xyxy(masks).astype(np.float32),
        mask=masks,
        class_id=labels,
        data=dict(class_name=_names_of(labels, result.classes)),
    )
