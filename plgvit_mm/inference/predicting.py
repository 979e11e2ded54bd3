"""Predicts on images with a backend: whole or in tiles, and with or without test-time augmentation.

Every setting is an argument, and nothing is stored, so threads can share a backend.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..evaluation.matching import DEFAULT_THRESHOLD
from ..tasks.detection import Detections
from ..tasks.result import Result
from .backends.base import Backend
from .tiling import detect_by_tiles, segment_by_tiles
from .tta import predict_with_tta


def predict_images(
    backend: Backend, images: Sequence[np.ndarray], threshold: float, tile: int | None = None, tta: bool = False
) -> list[Result]:
    """Return a result for each BGR image. A detector's result has each object once, with its most probable class.

    Args:
        backend: The model.
        images: The images.
        threshold: The lowest score of a detection.
        tile: The side of the tiles to cut each image into, if any.
        tta: Whether to merge a detector's results for mirrored and scaled copies of each image.
    """
    _warn_of_other_tiles(backend, threshold, tile)
    results = []
    for result in predict_with_every_class(backend, images, threshold, tile, tta):
        if isinstance(result, Detections) and not np.isnan(result.scores).any():  # panoptic segments never overlap
            result = result.select(backend.detector.rule.kept_indices(result.boxes, result.labels))
        results.append(result)
    return results


def predict_with_every_class(
    backend: Backend, images: Sequence[np.ndarray], threshold: float, tile: int | None = None, tta: bool = False
) -> list[Result]:
    """Do what :func:`predict_images` does, but keep a box for each class that an object may have, as AP expects."""
    if not backend.kind.thresholded:
        if tile:
            return [segment_by_tiles(backend.predict, image, tile) for image in images]
        return backend.predict(images, threshold)

    if not tile and not tta:
        return _detect(backend, images, threshold)
    return [_detect_and_merge(backend, image, threshold, tile, tta) for image in images]


def _detect_and_merge(backend: Backend, image: np.ndarray, threshold: float, tile: int | None, tta: bool) -> Result:
    """Merge the detections of an image's tiles or views, and keep their notes."""
    settings = backend.detector
    # Merging asks for scores below the threshold. Those below the model's own minimum are not worth their time.
    min_threshold = min(threshold, settings.min_score)
    notes: set[str] = set()

    def detect_parts(parts: Sequence[np.ndarray], part_threshold: float, zoom: float = 1.0) -> list[Any]:
        results = _detect(backend, parts, max(part_threshold, min_threshold), zoom)
        for result in results:
            notes.update(result.notes)
        return results

    detect: Any = detect_parts
    if tta:
        detect = partial(predict_with_tta, detect_parts, mirror=settings.mirror)
    if tile:
        was_validated_whole = not backend.meta.get('tile_size')
        merged = detect_by_tiles(detect, image, tile, threshold, settings.overview, was_validated_whole)
    else:
        [merged] = detect([image], threshold)
    merged.notes = tuple(sorted(notes))
    return merged


def _detect(backend: Backend, images: Sequence[np.ndarray], threshold: float, zoom: float = 1.0) -> list[Any]:
    """Run a detector. A result whose count was changed by the limit on objects gets a note, and a warning is given."""
    results: list[Any] = backend.predict(images, threshold, zoom)
    limit = backend.detector.max_objects
    counting_threshold = backend.meta.get('score_thr') or DEFAULT_THRESHOLD
    for result in results:
        if limit and np.count_nonzero(result.scores >= counting_threshold) >= limit:
            result.notes = (f"it reached the model's limit of {limit:,} objects, so its count may be too low",)
            warnings.warn(
                f"An image reached the model's limit of {limit:,} objects, so its count may be too low. Cut it into "
                'smaller tiles with --tile, or raise max_per_img in model.test_cfg. An ONNX file must be exported '
                'again.',
                stacklevel=1,
            )
    return results


def _warn_of_other_tiles(backend: Backend, threshold: float, tile: int | None) -> None:
    """Other tiles show the objects at another size than the model has learned, and no threshold can be known."""
    trained_tile = backend.meta.get('tile_size')
    if trained_tile and tile != trained_tile and threshold == backend.meta.get('score_thr'):
        warnings.warn(
            f'The model and its score threshold were made for tiles of {trained_tile} pixels. With --tile {tile or 0}, '
            'the counts are right only if the objects in your images are larger or smaller in the same proportion.',
            stacklevel=1,
        )
