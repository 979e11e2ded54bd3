"""Drawing labels and predictions on BGR images. Pillow is fast enough for video, and takes any class name as text."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .datasets.masks import default_palette

Colour = tuple[int, ...]
_GREY = (128, 128, 128)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), 'fonts/ttf/DejaVuSans.ttf'), size)


class Canvas:
    """A copy of an image, enlarged or reduced so that its long side lies within ``sides``.

    Boxes and masks are given at the image's own size.
    """

    def __init__(self, image: np.ndarray, classes: Sequence[str], sides: tuple[int, int] = (320, 4096)) -> None:
        long = max(image.shape[:2])
        self.scale = min(max(long, sides[0]), sides[1]) / long
        self.size = [max(1, round(side * self.scale)) for side in image.shape[1::-1]]
        self.image = Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).resize(self.size)
        self.classes, self.colours = classes, [tuple(colour) for colour in default_palette(len(classes))]
        self.font = _font(max(11, max(self.size) // 55))
        self._next_row = 0.0

    def bgr(self) -> np.ndarray:
        return cv2.cvtColor(np.asarray(self.image), cv2.COLOR_RGB2BGR)

    def _tag(self, text: str, x: float, y: float, colour: Colour) -> float:
        """Write on a coloured ground, moved inside the picture if need be, and return the bottom edge."""
        draw, text = ImageDraw.Draw(self.image), ' '.join(text.split())[:80]
        width, height = draw.textlength(text, self.font) + 4, self.font.size + 4
        x, y = max(0, min(x, self.size[0] - width)), max(0, y)
        draw.rectangle((x, y, x + width, y + height), colour)
        dark = np.dot(colour, (0.3, 0.59, 0.11)) < 128
        draw.text((x + 2, y + 1), text, 'white' if dark else 'black', self.font)
        return y + height

    def caption(self, text: str, label: int | None = None) -> None:
        """A line at the top left, below the earlier ones."""
        self._next_row = self._tag(text, 0, self._next_row, (0, 0, 0) if label is None else self.colours[label])

    def tint(self, mask: np.ndarray, colour: Colour) -> None:
        alpha = Image.fromarray(mask.astype(np.uint8) * 128).resize(self.size, Image.Resampling.NEAREST)
        self.image.paste(colour, mask=alpha)

    def instances(
        self,
        boxes: np.ndarray,
        labels: Sequence[int] | np.ndarray,
        scores: np.ndarray | None = None,
        masks: np.ndarray | None = None,
        ignored: bool = False,
    ) -> None:
        colours = [_GREY if ignored else self.colours[label] for label in labels]
        for mask, colour in zip(() if masks is None else masks, colours, strict=False):
            self.tint(mask, colour)
        for box, colour in zip(boxes * self.scale, colours, strict=True):
            corners = *np.minimum(box[:2], box[2:]), *np.maximum(box[:2], box[2:])
            ImageDraw.Draw(self.image).rectangle(corners, outline=colour, width=max(1, max(self.size) // 320))
        for index in reversed(range(len(boxes))):  # the best last, on top
            text = self.classes[labels[index]] + ('' if scores is None else f' {scores[index]:.2f}')
            x, y = boxes[index, :2] * self.scale
            self._tag(f'ignored: {text}' if ignored else text, x, y - self.font.size - 4, colours[index])

    def regions(self, labels: np.ndarray) -> None:
        """Tint a label map, with a legend of the largest classes. Ignored pixels stay as they are."""
        counts = np.bincount(labels.ravel(), minlength=len(self.classes))[: len(self.classes)]
        present = [int(label) for label in np.argsort(-counts, kind='stable') if counts[label]]
        for label in present:
            self.tint(labels == label, self.colours[label])
        for label in present[:12]:
            self.caption(self.classes[label], label)


def sheet(pictures: Sequence[np.ndarray], columns: int = 4, gap: int = 6) -> np.ndarray:
    height, width = (max(picture.shape[axis] for picture in pictures) + gap for axis in (0, 1))
    page = np.full((-(-len(pictures) // columns) * height, min(columns, len(pictures)) * width, 3), 255, np.uint8)
    for index, picture in enumerate(pictures):
        top, left = index // columns * height, index % columns * width
        page[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return page
