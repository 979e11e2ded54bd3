"""The base class of the results that ``Model.predict`` returns."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data.images import IMAGE_SUFFIXES, write_image
from ..errors import UserError
from ..files import write_text
from ..pictures import Canvas

JsonDict = dict[str, Any]

# The range of a picture's long side, in pixels.
_MIN_PICTURE_SIDE = 320
_MAX_PICTURE_SIDE = 4096


@dataclass(eq=False)
class Result(ABC):
    """A prediction for one image, in that image's pixels.

    Attributes:
        image: The input image, in BGR order.
        classes: The name of each label.
        path: The input's file, if it came from one.
        frame: The number of the video's frame, from 0, if it came from a video.
        time: The time of that frame, in seconds.
        notes: What the user should know about this prediction, such as that its count has reached a limit.
    """

    image: np.ndarray = field(repr=False)
    classes: Sequence[str] = field(repr=False)
    path: Path | None = field(default=None, kw_only=True)
    frame: int | None = field(default=None, kw_only=True)
    time: float | None = field(default=None, kw_only=True)
    notes: tuple[str, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def paint(self, canvas: Canvas) -> None:
        """Draw the prediction on a canvas that shows the image."""

    @abstractmethod
    def count_by_label(self) -> np.ndarray:
        """Return the counts of :meth:`counts` as an array, in the order of ``classes``."""

    @abstractmethod
    def _prediction_as_json(self) -> JsonDict:
        """Return the keys of :meth:`to_dict` that depend on the task."""

    def _label_as_json(self, label: int) -> JsonDict:
        return dict(label=int(label), name=self.classes[label])

    def mask_image(self) -> np.ndarray | None:
        """Return the image that ``plgvit infer`` saves under ``masks/``, or ``None`` if the task has none."""
        return None

    def counts(self) -> dict[str, int]:
        """Count the prediction by class.

        Returns:
            For the name of each class: its number of objects or pixels, or 1 if a classifier chose it.
        """
        return dict(zip(self.classes, self.count_by_label().tolist(), strict=True))

    def to_dict(self) -> JsonDict:
        """Return the image's size and the prediction, in types that JSON can hold."""
        height, width = self.image.shape[:2]
        return dict(width=width, height=height, **self._prediction_as_json())

    def to_supervision(self) -> Any:
        """Return the prediction as the supervision library's ``Detections``, or a classifier's ``Classifications``."""
        from .to_supervision import convert  # supervision is optional

        return convert(self)

    def canvas(self, longest: int = _MAX_PICTURE_SIDE) -> Canvas:
        """Return a canvas with the image and the prediction, whose long side is at most ``longest`` pixels."""
        canvas = Canvas(self.image, self.classes, (min(_MIN_PICTURE_SIDE, longest), longest))
        self.paint(canvas)
        return canvas

    def draw(self) -> Image.Image:
        """Return the image with the prediction drawn on it, scaled to a long side of 320 to 4,096 pixels."""
        return self.canvas().image

    def save(self, path: str | Path) -> None:
        """Write the prediction to a file.

        Args:
            path: A ``.json`` file gets the content of :meth:`to_dict`, and an image file the picture of :meth:`draw`.
        """
        suffix = Path(path).suffix.lower()
        if suffix == '.json':
            write_text(path, json.dumps(self.to_dict()))
        elif suffix in IMAGE_SUFFIXES:
            write_image(path, self.canvas().bgr())
        else:
            raise UserError(f'{path}: the name must end in .json, or in the suffix of an image format, such as .jpg.')
