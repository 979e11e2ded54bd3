"""Drawing labels and predictions on BGR images.

It uses Pillow, which is fast enough for video. A class name that no installed font can draw is shown by its number.
"""

import colorsys
import math
from collections import Counter
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from .fonts import can_draw, font_for

Colour = tuple[int, ...]  # red, green and blue

_BLACK = (0, 0, 0)
_GREY = (128, 128, 128)
_MASK_OPACITY = 128  # out of 255
_LUMA_WEIGHTS = (0.3, 0.59, 0.11)
_GOLDEN_RATIO = 0.618034
_MAX_NAMED_BOXES = 30  # With more boxes, the lines are thin and only the legend names the classes.
_MAX_LEGEND_LINES = 12
_MAX_TEXT_CHARACTERS = 80
_ASCENT = 0.93  # as a fraction of the font's size. Chinese fonts state more, which would push their text too low.
_TEXT_PADDING = 4  # pixels, on both sides together


def default_palette(count: int) -> list[list[int]]:
    """Return an RGB colour for each of ``count`` classes. Neighbouring classes get very different colours."""
    palette = []
    for label in range(count):
        hue = _GOLDEN_RATIO * label % 1
        saturation = (0.9, 0.55)[label // 3 % 2]
        brightness = (1, 0.8, 0.6)[label % 3]
        rgb = colorsys.hsv_to_rgb(hue, saturation, brightness)
        palette.append([round(255 * channel) for channel in rgb])
    return palette


class Canvas:
    """A resized copy of an image, to draw on. Its methods take boxes and masks at the size of the original image.

    Args:
        image: A BGR image.
        classes: The name of each class.
        sides: The smallest and the largest length for the long side. The image is resized to lie in this range.

    Attributes:
        colours: The colour of each class.
        scale: The size of the canvas divided by the size of the image.
        size: The width and height of the canvas.
    """

    def __init__(self, image: np.ndarray, classes: Sequence[str], sides: tuple[int, int] = (320, 4096)) -> None:
        height, width = image.shape[:2]
        long_side = max(height, width)
        min_side, max_side = sides
        self.scale = min(max(long_side, min_side), max_side) / long_side
        self.size = (max(1, round(width * self.scale)), max(1, round(height * self.scale)))
        self.image = Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).resize(self.size)
        self.classes = classes
        self.colours = [tuple(colour) for colour in default_palette(len(classes))]
        self.font_size = max(11, max(self.size) // 55)
        self._next_caption_top = 0.0

    def bgr(self) -> np.ndarray:
        """Return the picture as a BGR array."""
        return cv2.cvtColor(np.asarray(self.image), cv2.COLOR_RGB2BGR)

    def caption(self, text: str, label: int | None = None) -> None:
        """Add a line of text at the top left, below the earlier ones, on the colour of the class ``label`` or black."""
        colour = _BLACK if label is None else self.colours[label]
        if label is not None:
            text = text.replace(self.classes[label], self._drawable_name(label), 1)
        self._next_caption_top = self._draw_text(text, 0, self._next_caption_top, colour, margin=self.font_size)

    def legend(self, labels: Iterable[int]) -> None:
        """Add a caption with the number of ``labels``, and one with the count of each of the most common classes."""
        counts = Counter(int(label) for label in labels)
        self.caption(f'Total: {counts.total():,}')
        for label, count in counts.most_common(_MAX_LEGEND_LINES):
            self.caption(f'{self.classes[label]}: {count:,}', label)

    def tint(self, mask: np.ndarray, colour: Colour, left: int = 0, top: int = 0) -> None:
        """Blend a colour into the pixels of a binary mask, whose top left corner lies at ``left`` and ``top``."""
        height, width = mask.shape[:2]
        x1, y1, x2, y2 = (round(edge * self.scale) for edge in (left, top, left + width, top + height))
        if x2 <= x1 or y2 <= y1:
            return
        alpha = Image.fromarray(mask.astype(np.uint8) * _MASK_OPACITY)
        alpha = alpha.resize((x2 - x1, y2 - y1), Image.Resampling.NEAREST)
        self.image.paste(colour, (x1, y1), alpha)

    def instances(
        self,
        boxes: np.ndarray,
        labels: Sequence[int] | np.ndarray,
        scores: np.ndarray | None = None,
        masks: Iterable[np.ndarray] | None = None,
        ignored: bool = False,
    ) -> None:
        """Draw objects.

        Args:
            boxes: ``(N, 4)`` boxes, as x1, y1, x2 and y2. The text of an earlier box is drawn over a later one's.
            labels: The class index of each box.
            scores: The score of each box, to show after its class name.
            masks: The binary mask of each box, at the size of the image.
            ignored: Draw the objects in grey and mark them as ignored.
        """
        colours = [_GREY if ignored else self.colours[label] for label in labels]
        if masks is not None:
            for mask, colour in zip(masks, colours, strict=False):
                self.tint(mask, colour)

        is_crowded = len(boxes) > _MAX_NAMED_BOXES
        line_width = max(1, max(self.size) // (1000 if is_crowded else 320))
        scaled_boxes = boxes * self.scale
        draw = ImageDraw.Draw(self.image)
        for (x1, y1, x2, y2), colour in zip(scaled_boxes, colours, strict=True):
            draw.rectangle((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)), outline=colour, width=line_width)
        if is_crowded:
            return

        for index in reversed(range(len(boxes))):
            x1, y1, x2, y2 = scaled_boxes[index]
            if min(x2 - x1, y2 - y1) >= 3 * self.font_size:  # The text would hide a smaller object.
                text = self._drawable_name(labels[index])
                if scores is not None:
                    text = f'{text} {scores[index]:.2f}'
                if ignored:
                    text = f'ignored: {text}'
                self._draw_text(text, x1, y1 - self.font_size - _TEXT_PADDING, colours[index])

    def regions(self, labels: np.ndarray) -> None:
        """Tint each pixel of a label map with its class's colour, and add a legend of the largest classes.

        Pixels whose label is not a class stay as they are.
        """
        class_count = len(self.classes)
        resized = cv2.resize(labels.astype(np.uint16), self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        rgba_of_label = [(*colour, _MASK_OPACITY) for colour in self.colours]
        rgba_of_label.append((0, 0, 0, 0))  # transparent, for every higher label
        overlay = Image.fromarray(np.array(rgba_of_label, np.uint8)[resized.clip(max=class_count)])
        self.image.paste(overlay, mask=overlay)

        pixel_counts = np.bincount(resized.ravel(), minlength=class_count)[:class_count]
        largest_first = np.argsort(-pixel_counts, kind='stable')
        for label in largest_first[:_MAX_LEGEND_LINES].tolist():
            if pixel_counts[label]:
                self.caption(self.classes[label], label)

    def _drawable_name(self, label: int) -> str:
        name = self.classes[label]
        return name if can_draw(name) else f'class {label}'

    def _draw_text(self, text: str, left: float, top: float, background: Colour, margin: int = 0) -> float:
        """Write one line on a coloured rectangle, moved into the picture if necessary. Return its bottom edge.

        A ``margin`` on the right keeps a count apart from the digits of any score that lies under the rectangle.
        """
        text = ' '.join(text.split())[:_MAX_TEXT_CHARACTERS]
        draw = ImageDraw.Draw(self.image)
        font = font_for(text, self.font_size)
        width = draw.textlength(text, font) + _TEXT_PADDING + margin
        height = self.font_size + _TEXT_PADDING
        left = max(0, min(left, self.size[0] - width))
        top = max(0, top)
        draw.rectangle((left, top, left + width, top + height), background)
        is_dark = np.dot(background, _LUMA_WEIGHTS) < 128
        baseline = top + 1 + round(_ASCENT * self.font_size)
        draw.text((left + 2, baseline), text, 'white' if is_dark else 'black', font, anchor='ls')
        return top + height


def contact_sheet(pictures: Sequence[np.ndarray], columns: int = 4, gap: int = 6) -> np.ndarray:
    """Arrange pictures in a grid on a white background, with ``gap`` pixels between them."""
    cell_height = max(picture.shape[0] for picture in pictures) + gap
    cell_width = max(picture.shape[1] for picture in pictures) + gap
    rows = math.ceil(len(pictures) / columns)
    columns = min(columns, len(pictures))
    grid = np.full((rows * cell_height, columns * cell_width, 3), 255, np.uint8)
    for index, picture in enumerate(pictures):
        row, column = divmod(index, columns)
        top = row * cell_height
        left = column * cell_width
        height, width = picture.shape[:2]
        grid[top : top + height, left : left + width] = picture
    return grid
