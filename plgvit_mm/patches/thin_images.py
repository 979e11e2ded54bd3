"""MMCV rounds the short side of a very thin image to no pixels at all, and OpenCV then refuses to resize it."""

from collections.abc import Callable
from functools import partial

from .table import Change

Size = tuple[int, int]


def scale_size(upstream_scale_size: Callable[..., Size], size: Size, scale: float | tuple[float, float]) -> Size:
    """Return a scaled width and height, each of at least one pixel."""
    width, height = upstream_scale_size(size, scale)
    return max(width, 1), max(height, 1)


def list_changes() -> list[Change]:
    """Replace the function by which MMCV keeps an image's aspect ratio."""
    from mmcv.image import geometric

    return [(geometric, '_scale_size', partial(scale_size, geometric._scale_size))]
