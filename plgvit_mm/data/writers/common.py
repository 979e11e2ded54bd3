"""What the writers take, and how they turn a mask into polygons."""

from typing import Any

import cv2
import numpy as np

from ..object_masks import CroppedMask

# An object's `bbox` as x1, y1, x2, y2, its `bbox_label`, and optionally its run-length encoded `mask`.
Instance = dict[str, Any]
# An image's `img_path`, `height`, `width` and `instances`.
LabelledImage = dict[str, Any]


def polygons_of(instance: Instance) -> list[np.ndarray]:
    """Return an ``(N, 2)`` polygon for each connected part of an object's mask, the largest first.

    A polygon keeps each hole by a cut of no width: it runs to the hole, around it and back. An object without a mask
    has no polygon. An empty mask gives the corners of the box, because tools refuse a mix of boxes and polygons.
    """
    if not instance.get('mask'):
        return []
    mask = CroppedMask.decode(instance['mask'])
    if not mask.pixels.any():
        x1, y1, x2, y2 = instance['bbox']
        return [np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], float)]

    doubled = mask.pixels.astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, [links] = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parents = links[:, 3].tolist()  # for a hole, the index of the contour around it; otherwise -1
    polygons = {index: _pixel_corners(contours[index]) for index, parent in enumerate(parents) if parent < 0}
    for contour, parent in zip(contours, parents, strict=True):
        if parent >= 0:
            polygons[parent] = join_polygons(polygons[parent], _pixel_corners(contour))

    largest_first = sorted(polygons, key=lambda index: cv2.contourArea(contours[index]), reverse=True)
    return [polygons[index] + (mask.left, mask.top) for index in largest_first]


def join_polygons(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Make one polygon of two, by a line of no width between two corners that are near each other."""
    first_index = _nearest_corner(first, second[0])
    second_index = _nearest_corner(second, first[first_index])
    first_index = _nearest_corner(first, second[second_index])
    detour = np.roll(second, -second_index, axis=0)
    return np.concatenate([first[: first_index + 1], detour, detour[:1], first[first_index:]])


def _nearest_corner(polygon: np.ndarray, point: np.ndarray) -> int:
    return int(np.square(polygon - point).sum(axis=1).argmin())


def _pixel_corners(contour: np.ndarray) -> np.ndarray:
    """Convert a contour of the doubled mask to a polygon along the edges of the mask's own pixels.

    OpenCV's contours run through the centres of the outer pixels. At twice the size, those lie only a quarter of a
    pixel inside the true edge, so rounding gives the edge.
    """
    corners = (contour[:, 0] + 1) // 2
    is_new = (corners != np.roll(corners, 1, axis=0)).any(axis=1)
    return corners[is_new].astype(float)
