"""Encodes the pictures of a report as data URLs, so that the page needs no other file."""

import base64
import io
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from ..data.images import read_image

_JPEG_QUALITY = 78


def photo_url(path: str, value_range: Sequence[float] | None, max_side: int) -> str:
    """Read an image, shrink it if it is large, and return it as a JPEG without any of the file's metadata."""
    photo = Image.fromarray(cv2.cvtColor(read_image(path, value_range), cv2.COLOR_BGR2RGB))
    photo.thumbnail((max_side, max_side))
    return _data_url(photo, 'jpeg', quality=_JPEG_QUALITY, optimize=True)


def overlay_url(labels: np.ndarray, colours: Sequence[Sequence[int]]) -> str:
    """Paint a label map with RGB colours. A pixel whose label has no colour is transparent."""
    palette = np.array([*([*colour, 255] for colour in colours), [0, 0, 0, 0]], np.uint8)
    return _data_url(Image.fromarray(palette[labels.clip(max=len(colours))]), 'png')


def _data_url(image: Image.Image, image_format: str, **options: object) -> str:
    stream = io.BytesIO()
    image.save(stream, image_format, **options)
    return f'data:image/{image_format};base64,{base64.b64encode(stream.getvalue()).decode()}'
