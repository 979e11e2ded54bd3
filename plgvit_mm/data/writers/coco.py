"""Writes COCO's JSON, in the layout that CVAT and Datumaro import."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...files import write_text
from ..object_masks import area
from .common import Instance, LabelledImage, polygons_of

IMAGE_FOLDER = 'images/default'


def write(root: Path, images: Sequence[LabelledImage], classes: Sequence[str]) -> None:
    """Write all labels to ``annotations/instances_default.json``. Masks become polygons."""
    image_entries = []
    annotations: list[dict[str, Any]] = []
    for image_id, image in enumerate(images, 1):
        file_name = Path(image['img_path']).name
        image_entries.append(dict(id=image_id, file_name=file_name, height=image['height'], width=image['width']))
        for instance in image['instances']:
            annotations.append(_to_annotation(instance, len(annotations) + 1, image_id))

    content = dict(
        info=dict(description='Model-labelled'),
        licenses=[],
        images=image_entries,
        annotations=annotations,
        categories=[dict(id=number, name=name, supercategory='') for number, name in enumerate(classes, 1)],
    )
    write_text(root / 'annotations/instances_default.json', json.dumps(content))


def _to_annotation(instance: Instance, annotation_id: int, image_id: int) -> dict[str, Any]:
    x1, y1, x2, y2 = instance['bbox']
    width = x2 - x1
    height = y2 - y1
    mask_area = area(instance['mask']) if instance.get('mask') else 0
    return dict(
        id=annotation_id,
        image_id=image_id,
        category_id=instance['bbox_label'] + 1,
        iscrowd=0,
        bbox=[round(value, 2) for value in (x1, y1, width, height)],
        segmentation=[polygon.round(2).ravel().tolist() for polygon in polygons_of(instance)],
        area=mask_area or round(width * height, 2),
    )
