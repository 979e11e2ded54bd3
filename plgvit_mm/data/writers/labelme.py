"""Writes LabelMe's JSON files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...files import write_text
from .common import LabelledImage, polygons_of

IMAGE_FOLDER = 'images'


def write(root: Path, images: Sequence[LabelledImage], classes: Sequence[str]) -> None:
    """Write a JSON file beside each image. The parts of one mask share a ``group_id``."""
    for image in images:
        shapes = []
        for index, instance in enumerate(image['instances']):
            label = classes[instance['bbox_label']]
            polygons = polygons_of(instance)
            if polygons:
                group_id = index if len(polygons) > 1 else None
                shapes += [_to_shape(label, polygon, 'polygon', group_id) for polygon in polygons]
            else:
                shapes.append(_to_shape(label, np.reshape(instance['bbox'], (2, 2)), 'rectangle'))

        image_path = Path(image['img_path'])
        content = dict(
            version='5.0.0',
            flags={},
            shapes=shapes,
            imagePath=image_path.name,
            imageData=None,
            imageHeight=image['height'],
            imageWidth=image['width'],
        )
        write_text(root / IMAGE_FOLDER / f'{image_path.stem}.json', json.dumps(content, indent=1))


def _to_shape(label: str, points: np.ndarray, shape_type: str, group_id: int | None = None) -> dict[str, Any]:
    return dict(label=label, flags={}, points=points.round(2).tolist(), shape_type=shape_type, group_id=group_id)
