"""When an image is emptied, damaged or deleted during a run, mmcv's loader fails without naming the file."""

from typing import Any

import cv2
from mmcv.transforms import LoadImageFromFile

from ..errors import UnreadableImage
from .table import Change

_upstream_transform = LoadImageFromFile.transform


def transform(self: LoadImageFromFile, results: dict[str, Any]) -> dict[str, Any] | None:
    """Load the image, or raise an error that names it."""
    try:
        return _upstream_transform(self, results)
    except (cv2.error, AssertionError, OSError) as error:
        cause = getattr(error, 'strerror', None) or 'it is empty or damaged'
        raise UnreadableImage(f'{results["img_path"]}: cannot read the image: {cause}.') from error


def list_changes() -> list[Change]:
    """Replace the method that loads an image."""
    return [(LoadImageFromFile, 'transform', transform)]
