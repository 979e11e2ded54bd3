"""Predicts on uploaded files, for both the page and the API."""

import threading
import warnings
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from ..data.images import decode_image
from ..errors import UserError
from ..inference.model import Model
from ..tasks.result import Result
from .limits import MAX_FILE_BYTES, MEGABYTE


@dataclass
class Outcome:
    """What became of one uploaded file.

    Attributes:
        name: The name under which it was uploaded.
        result: The prediction, or ``None`` if the file failed.
        error: Why it failed. The text starts with the name.
        notes: What the user should know about how the file was read, or about its counts.
    """

    name: str
    result: Result | None = None
    error: str = ''
    notes: list[str] = field(default_factory=list)


class Service:
    """A model with the settings of the server.

    Args:
        model: The model.
        name: What the page calls the model.
        threshold: The lowest score of a detection, where a client gives none. By default, the model's own.
        tile: As in :meth:`Model.predict`.
        tta: As in :meth:`Model.predict`.

    Attributes:
        threshold: The threshold that is used where a client gives none, or ``None`` if the model is not a detector.
    """

    def __init__(
        self, model: Model, name: str, threshold: float | None = None, tile: int | None = None, tta: bool = False
    ) -> None:
        model.check_options(threshold, tile, tta)
        self.model = model
        self.name = name
        self.threshold: float | None = None
        if model.backend.kind.thresholded:
            self.threshold = model.threshold if threshold is None else threshold
        self._tile = tile
        self._tta = tta
        # Clients take turns image by image. One prediction already uses all cores, and a large one much memory.
        self._lock = threading.Lock()

    def predict(self, name: str, file: BinaryIO, threshold: float | None) -> Outcome:
        """Predict on one image file. A bad file gives an outcome with an error, and raises none."""
        if threshold is None:
            threshold = self.threshold
        with self._lock:
            try:
                image = decode_image(_content_of(name, file), self.model.meta.get('value_range'), name)
            except UserError as error:
                return Outcome(name, error=str(error))
            try:
                result, notes = self._predict_with_notes(image.pixels, threshold)
            except UserError as error:
                return Outcome(name, error=f'{name}: {error}')
            except MemoryError:
                return Outcome(name, error=f'{name}: the server has too little memory for this image.')
        return Outcome(name, result, notes=image.notes + notes)

    def _predict_with_notes(self, image: np.ndarray, threshold: float | None) -> tuple[Result, list[str]]:
        """Also return the model's warnings, such as that a count has reached its limit. Clients see no terminal."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter('ignore')
            warnings.filterwarnings('always', category=UserWarning, module='plgvit_mm')
            result = self.model.predict(image, threshold=threshold, tile=self._tile, tta=self._tta)
        notes = [str(warning.message).removesuffix('.') for warning in caught]
        return result, list(dict.fromkeys(notes))  # each tile can give the same warning


def _content_of(name: str, file: BinaryIO) -> bytes:
    content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f'{name}: the file is over the limit of {MAX_FILE_BYTES // MEGABYTE} MB.')
    return content
