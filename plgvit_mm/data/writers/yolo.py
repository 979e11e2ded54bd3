"""Writes YOLO's text files, with the lists of classes that each tool looks for."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import yaml

from ...files import write_text
from .common import Instance, LabelledImage, join_polygons, polygons_of

IMAGE_FOLDER = 'images'


def write(root: Path, images: Sequence[LabelledImage], classes: Sequence[str]) -> None:
    """Write a text file for each image to ``labels/``, and the class names to ``data.yaml`` and ``classes.txt``."""
    for image in images:
        lines = [_to_line(instance, image['height'], image['width']) for instance in image['instances']]
        write_text(root / 'labels' / f'{Path(image["img_path"]).stem}.txt', ''.join(lines))

    class_list = ''.join(f'{name}\n' for name in classes)
    write_text(root / 'classes.txt', class_list)  # for Label Studio
    write_text(root / 'labels/classes.txt', class_list)  # for LabelImg
    manifest = dict(train=IMAGE_FOLDER, val=IMAGE_FOLDER, names=list(classes))  # Ultralytics requires both splits.
    write_text(root / 'data.yaml', yaml.safe_dump(manifest, allow_unicode=True))


def _to_line(instance: Instance, height: int, width: int) -> str:
    """Return the line of one object. A line holds one polygon, so the parts of a mask are joined."""
    polygons = polygons_of(instance)
    if polygons:
        pairs = reduce(join_polygons, polygons)
    else:
        x1, y1, x2, y2 = instance['bbox']
        pairs = np.array([[(x1 + x2) / 2, (y1 + y2) / 2], [x2 - x1, y2 - y1]])
    fractions = (pairs / (width, height)).clip(0, 1)
    coordinates = ' '.join(f'{fraction:.6f}' for fraction in fractions.ravel())
    return f'{instance["bbox_label"]} {coordinates}\n'
