"""The model that :func:`plgvit_mm.load` returns."""

import os
import warnings
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data.images import BLANK_NOTE, as_bgr, decode_image
from ..errors import UserError
from ..evaluation.matching import DEFAULT_THRESHOLD
from .backends.base import Backend
from .predicting import predict_images
from .tiling import check_can_use_tiles
from .tta import check_can_use_tta
from .video import VideoSource, read_frames

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | np.ndarray | Image.Image

# A batch is full when it reaches either limit.
_MAX_BATCH_IMAGES = 8
_MAX_BATCH_BYTES = 2**25

_MIN_TILE_SIDE = 32
_MAX_TILE_SIDE = 16384


def _is_one_image(images: object) -> bool:
    """Return whether the argument of ``predict`` is one image. An array with four axes is a batch."""
    if isinstance(images, (str, os.PathLike, bytes, bytearray, memoryview, Image.Image)):
        return True
    return getattr(images, 'ndim', 4) != 4


def _decode(source: Path | bytes, value_range: Sequence[float] | None, name: str) -> np.ndarray:
    """Decode an image file, and warn if a part of it is not used."""
    image = decode_image(source, value_range, name)
    for note in image.notes:
        if note != BLANK_NOTE:
            warnings.warn(f'{name}: {note}.', stacklevel=1)
    return image.pixels


class Model:
    """A trained detector, segmenter or classifier.

    Example:
        >>> model = plgvit_mm.load('plgvit_mm::nano-detector')
        >>> model.predict('photo.jpg').save('objects.jpg')

    Attributes:
        task: ``'detection'``, ``'instances'``, ``'segmentation'`` or ``'classification'``.
        classes: The name of each label.
        threshold: The lowest score of a detection. It is the one that validation chose, or else 0.3.
        tile: The side of the tiles that the model was trained on, or ``None``.
        backend: The runtime that holds the model.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.task: str = backend.kind.name
        self.classes = backend.classes
        self.threshold: float = backend.meta.get('score_thr') or DEFAULT_THRESHOLD
        self.tile: int | None = backend.meta.get('tile_size')

    def __repr__(self) -> str:
        return f'<plgvit_mm.Model for {self.task}, with {len(self.classes)} classes>'

    @property
    def meta(self) -> Mapping[str, Any]:
        """What the model's file says about its training data."""
        return self.backend.meta

    def read(self, source: Source, rgb: bool = False) -> np.ndarray:
        """Convert an input to the image that the model gets.

        Args:
            source: A path, the bytes of an image file, a PIL image or an array.
            rgb: Whether an array is in RGB order.

        Returns:
            An 8-bit BGR image. An input with more bits is scaled as the training images were.
        """
        value_range = self.meta.get('value_range')
        if isinstance(source, (str, os.PathLike)):
            return _decode(Path(source), value_range, os.fspath(source))
        if isinstance(source, (bytes, bytearray, memoryview)):
            return _decode(bytes(source), value_range, 'The given bytes')
        return as_bgr(source, rgb, value_range)

    def check_options(self, threshold: float | None = None, tile: int | None = None, tta: bool = False) -> None:
        """Raise a ``UserError`` if :meth:`predict` cannot use these options with this model."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise UserError(f'The score threshold must be from 0 to 1, not {threshold}.')
        if tile:
            if not isinstance(tile, int) or not _MIN_TILE_SIDE <= tile <= _MAX_TILE_SIDE:
                raise UserError(
                    f"A tile's side must be from {_MIN_TILE_SIDE} to {_MAX_TILE_SIDE} pixels, "
                    f'or 0 for no tiles, not {tile!r}.'
                )
            check_can_use_tiles(self.backend.kind)
        if tta:
            check_can_use_tta(self.backend.kind)

    def predict(
        self,
        images: Source | Iterable[Source],
        *,
        threshold: float | None = None,
        tile: int | None = None,
        tta: bool = False,
        rgb: bool = False,
    ) -> Any:
        """Predict on one image, or on several.

        Args:
            images: A path, the bytes of an image file, a PIL image or an array, or a list of them. An array has the
                shape ``(H, W)``, ``(H, W, 3)`` or ``(H, W, 4)``.
            threshold: The lowest score of a detection. By default, :attr:`threshold`.
            tile: The side of the tiles to cut each image into, or 0 for no tiles. By default, :attr:`tile`.
            tta: Whether to merge a detector's results for mirrored and scaled copies of each image.
            rgb: Whether arrays are in RGB order. By default they are BGR, as OpenCV reads them.

        Returns:
            A ``Detections``, ``Segmentation`` or ``Classification`` for one image, or a list of them for several.
        """
        if threshold is None:
            threshold = self.threshold
        if tile is None:
            tile = self.tile
        self.check_options(threshold, tile, tta)

        is_one_image = _is_one_image(images)
        sources: list[Any] = [images] if is_one_image else list(images)  # type: ignore[arg-type]
        results = []
        for batch in self._read_in_batches(sources, rgb):
            results += predict_images(self.backend, batch, threshold, tile, tta)
        for source, result in zip(sources, results, strict=True):
            if isinstance(source, (str, os.PathLike)):
                result.path = Path(source)
        return results[0] if is_one_image else results

    def predict_video(
        self,
        source: VideoSource,
        *,
        every: int = 1,
        threshold: float | None = None,
        tile: int | None = None,
        tta: bool = False,
    ) -> Generator[Any, None, None]:
        """Predict on the frames of a video, a camera or a stream, one at a time. This needs the ``video`` extra.

        Example:
            >>> for result in model.predict_video('clip.mp4'):
            ...     print(result.frame, result.time, result.counts())

        Args:
            source: The path of a video file, the number of a camera, or a URL such as ``rtsp://camera.local/stream``.
            every: Predict on one frame in this many. Raise it if the model cannot keep up with a live source.
            threshold: As in :meth:`predict`.
            tile: As in :meth:`predict`.
            tta: As in :meth:`predict`.

        Returns:
            A generator of results, each with the number of its ``frame`` and its ``time`` in seconds. Closing it closes
            the source. For a damaged file, it raises a ``UserError`` after the last good frame.
        """
        if not isinstance(source, (str, os.PathLike, int)):
            raise UserError(f"A video must be a path, a camera's number or a URL, not a {type(source).__name__}.")
        if not isinstance(every, int) or every < 1:
            raise UserError(f'every must be a positive integer, not {every!r}.')
        self.check_options(threshold, tile, tta)
        return self._predict_frames(source, every, threshold=threshold, tile=tile, tta=tta)

    def _predict_frames(self, source: VideoSource, every: int, **options: Any) -> Generator[Any, None, None]:
        with closing(read_frames(source)) as frames:
            for frame in frames:
                if frame.number % every == 0:
                    result = self.predict(frame.image, **options)
                    result.frame = frame.number
                    result.time = frame.time
                    yield result

    def _read_in_batches(self, sources: Sequence[Source], rgb: bool) -> Iterable[list[np.ndarray]]:
        batch = []
        for source in sources:
            batch.append(self.read(source, rgb))
            if len(batch) == _MAX_BATCH_IMAGES or sum(image.size for image in batch) > _MAX_BATCH_BYTES:
                yield batch
                batch = []
        if batch:
            yield batch
