"""Draws the demo's synthetic dataset: discs, squares and triangles on noise, in COCO's layout."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ..files import write_text
from .object_masks import CroppedMask, area, as_rle

_CORNER_COUNTS = {'disc': 32, 'square': 4, 'triangle': 3}
_IMAGE_SIZE = 128
_ATTEMPTS = 6  # to place a shape in an image. One that would overlap another is skipped.


def draw_dataset(root: Path, split: str, images: int, seed: int) -> None:
    """Write one split: the folder ``{split}2017/`` and the file ``annotations/instances_{split}2017.json``.

    Args:
        root: The data folder.
        split: The split's name, such as ``'train'``.
        images: The number of images.
        seed: The same seed gives the same images.
    """
    rng = np.random.default_rng(seed)
    folder = root / f'{split}2017'
    folder.mkdir(parents=True, exist_ok=True)

    image_records = []
    annotations: list[dict[str, Any]] = []
    for image_id in range(images):
        image, objects = _draw_image(rng)
        name = f'{split}_{image_id:04}.png'
        image.save(folder / name)
        image_records.append(dict(id=image_id, file_name=name, width=_IMAGE_SIZE, height=_IMAGE_SIZE))
        for label, polygon in objects:
            annotations.append(_annotation(len(annotations) + 1, image_id, label, polygon))

    coco = dict(
        info=dict(description='Synthetic shapes'),
        images=image_records,
        annotations=annotations,
        categories=[dict(id=label + 1, name=name) for label, name in enumerate(_CORNER_COUNTS)],
    )
    write_text(root / 'annotations' / f'instances_{split}2017.json', json.dumps(coco))


def _draw_image(rng: np.random.Generator) -> tuple[Image.Image, list[tuple[int, list[float]]]]:
    """Return an image, and the class index and polygon of each object. Colour says nothing about the class."""
    noise = rng.integers(0, 90, (8, 8, 3), np.uint8)
    image = Image.fromarray(noise).resize((_IMAGE_SIZE, _IMAGE_SIZE), Image.Resampling.BICUBIC)
    circles: list[tuple[np.ndarray, float]] = []
    objects = []
    for _ in range(_ATTEMPTS):
        radius = rng.uniform(14, 28)
        centre = rng.uniform(radius, _IMAGE_SIZE - radius, 2)
        if any(np.linalg.norm(centre - other) < radius + other_radius for other, other_radius in circles):
            continue
        circles.append((centre, radius))

        label = int(rng.integers(len(_CORNER_COUNTS)))
        corner_count = list(_CORNER_COUNTS.values())[label]
        polygon = _regular_polygon(centre, radius, corner_count, tilt=rng.uniform(-0.3, 0.3))
        colour = tuple(rng.integers(110, 256, 3).tolist())
        ImageDraw.Draw(image).polygon(polygon, fill=colour)
        objects.append((label, polygon))
    return image, objects


def _regular_polygon(centre: np.ndarray, radius: float, corner_count: int, tilt: float) -> list[float]:
    """Return a polygon that rests on one of its sides, and is then rotated by ``tilt`` radians."""
    angles = (np.arange(corner_count) + 0.5) * 2 * np.pi / corner_count + np.pi / 2 + tilt
    points = centre + radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return points.round(1).ravel().tolist()


def _annotation(annotation_id: int, image_id: int, label: int, polygon: list[float]) -> dict[str, Any]:
    mask = as_rle([polygon], _IMAGE_SIZE, _IMAGE_SIZE)
    x1, y1, x2, y2 = CroppedMask.decode(mask).box
    return dict(
        id=annotation_id,
        image_id=image_id,
        category_id=label + 1,
        segmentation=[polygon],
        bbox=[x1, y1, x2 - x1, y2 - y1],
        area=area(mask),
        iscrowd=0,
    )
