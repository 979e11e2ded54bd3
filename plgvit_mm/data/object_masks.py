"""Converts an object's mask between COCO's run-length encoding (RLE), polygons and a cropped bitmap.

Nothing here allocates an array of the whole image's size, so many objects in a large image stay cheap.

An RLE reads the image column by column. Its counts are the lengths of alternating runs of 0s and 1s, starting with 0s.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as mask_utils

RLE = dict[str, Any]  # an RLE: `size` is [height, width], and `counts` is compressed text
Polygons = list[list[float]]  # each polygon is x1, y1, x2, y2 and so on

_ELLIPSE_POINTS = 32


@dataclass(frozen=True)
class CroppedMask:
    """A binary mask, cropped to its bounding box.

    Attributes:
        pixels: The boolean mask inside the box.
        left: The image column at which the box starts.
        top: The image row at which the box starts.
    """

    pixels: np.ndarray
    left: int = 0
    top: int = 0

    @classmethod
    def of(cls, mask: np.ndarray, left: int = 0, top: int = 0) -> 'CroppedMask':
        """Crop a mask whose top left corner lies at ``(left, top)`` in the image."""
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8, copy=False))
        pixels = mask[y : y + height, x : x + width].astype(bool)
        return cls(pixels, left + x, top + y)

    @classmethod
    def decode(cls, runs: RLE) -> 'CroppedMask':
        """Decode an RLE, expanding only the columns that the object touches."""
        height = runs['size'][0]
        edges = np.cumsum(_run_lengths(runs['counts']))  # the positions at which the value changes
        if len(edges) % 2:  # the last run is background
            edges = edges[:-1]
        if not len(edges):
            return cls(np.zeros((0, 0), bool))

        left = int(edges[0]) // height
        right = math.ceil(int(edges[-1]) / height)
        lengths = np.diff([left * height, *edges, right * height])
        is_object_run = np.arange(len(lengths)) % 2 == 1
        columns = np.repeat(is_object_run, lengths).reshape(right - left, height)
        return cls.of(np.ascontiguousarray(columns.T), left)

    @property
    def box(self) -> list[int]:
        """The bounding box as x1, y1, x2, y2. The right and bottom edges are exclusive."""
        height, width = self.pixels.shape
        return [self.left, self.top, self.left + width, self.top + height]

    def encode(self, height: int, width: int) -> RLE:
        """Encode the mask as an RLE for an image of this size. What lies beyond the image is cut off."""
        visible = self.pixels[: max(height - self.top, 0), : max(width - self.left, 0)]
        padded = np.pad(visible, ((1, 1), (0, 0)))
        columns, rows = np.diff(padded, axis=0).T.nonzero()
        positions = (columns + self.left) * height + rows + self.top

        # A position occurs twice where a run continues from the bottom of one column to the top of the next.
        edges, occurrences = np.unique(positions, return_counts=True)
        edges = edges[(occurrences == 1) & (edges < height * width)]
        lengths = np.diff([0, *edges, height * width]).tolist()
        return as_rle(dict(size=[height, width], counts=lengths), height, width)

    def polygons(self) -> Polygons:
        """Return a polygon along the outer edge of each connected part, the largest first. Holes are filled."""
        if not self.pixels.size:
            return []
        # OpenCV's contours run through the centres of the outer pixels. At twice the size, those lie only a quarter
        # of a pixel inside the true edge, so rounding gives the edge.
        doubled = self.pixels.astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
        contours, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        polygons = []
        for contour in sorted(contours, key=cv2.contourArea, reverse=True):
            points = (contour[:, 0] + 1) // 2 + (self.left, self.top)
            polygons.append(points.astype(float).ravel().tolist())
        return polygons


def joined(patches: Sequence[CroppedMask]) -> CroppedMask:
    """Return the union of several cropped masks."""
    boxes = np.array([patch.box for patch in patches])
    left, top = boxes[:, :2].min(axis=0)
    right, bottom = boxes[:, 2:].max(axis=0)
    pixels = np.zeros((bottom - top, right - left), bool)
    for patch in patches:
        x1, y1, x2, y2 = patch.box
        pixels[y1 - top : y2 - top, x1 - left : x2 - left] |= patch.pixels
    return CroppedMask(pixels, int(left), int(top))


def _run_lengths(counts: str | bytes | Sequence[int]) -> list[int]:
    """Unpack an RLE's counts. pycocotools can do that only by decoding the whole image.

    In the compressed form, each character less 48 holds five bits of a signed number, the lowest first. Its sixth bit
    says that the number continues. From the fourth number on, each is the difference from the run two before it.
    """
    if isinstance(counts, str):
        counts = counts.encode()
    if not isinstance(counts, bytes):
        return list(counts)

    lengths: list[int] = []
    value = 0
    shift = 0
    for character in counts:
        bits = character - 48
        value |= (bits & 0b11111) << shift
        shift += 5
        if bits & 0b100000:
            continue
        if bits & 0b10000:  # the sign bit
            value -= 1 << shift
        if len(lengths) > 2:
            value += lengths[-2]
        lengths.append(value)
        value = 0
        shift = 0
    return lengths


def as_rle(mask: Polygons | Mapping[str, Any], height: int, width: int) -> RLE:
    """Convert polygons, or an RLE with any form of counts, to an RLE whose counts are text, which JSON can hold."""
    if isinstance(mask, list):
        rle = mask_utils.merge(mask_utils.frPyObjects(mask, height, width))
    elif isinstance(mask['counts'], list):
        rle = mask_utils.frPyObjects(mask, height, width)
    else:
        rle = mask
    counts = rle['counts']
    if not isinstance(counts, str):
        counts = counts.decode()
    return dict(size=list(rle['size']), counts=counts)


def encode(masks: np.ndarray) -> list[RLE]:
    """Encode binary masks with the shape (N, H, W) as RLEs."""
    return [CroppedMask.of(mask).encode(*mask.shape) for mask in masks]


def area(runs: RLE) -> int:
    """Return the number of pixels in an RLE's mask."""
    return int(mask_utils.area(runs))


def extent(polygons: Sequence[Sequence[float]]) -> list[float]:
    """Return the bounding box of some polygons, as x1, y1, x2, y2."""
    points = np.concatenate(polygons).reshape(-1, 2)
    return points.min(axis=0).tolist() + points.max(axis=0).tolist()


def ellipse(x: float, y: float, across: float, down: float) -> list[float]:
    """Return a polygon for the ellipse around ``(x, y)`` with the radii ``across`` (in x) and ``down`` (in y)."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    points = np.column_stack([x + across * np.cos(angles), y + down * np.sin(angles)])
    return points.round(4).ravel().tolist()


def rotated(polygon: Sequence[float], degrees: float) -> list[float]:
    """Rotate a polygon clockwise around the mean of its points."""
    points = np.reshape(polygon, (-1, 2))
    centre = points.mean(axis=0)
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    new_points = (points - centre) @ [[cos, sin], [-sin, cos]] + centre
    return new_points.round(4).ravel().tolist()
