"""Writes Pascal VOC's XML files, in the folders of that dataset."""

import json
from collections.abc import Sequence
from pathlib import Path

from lxml import etree

from ...files import atomic_write, write_text
from .common import LabelledImage

IMAGE_FOLDER = 'JPEGImages'


def write(root: Path, images: Sequence[LabelledImage], classes: Sequence[str]) -> None:
    """Write an XML file for each image to ``Annotations/``, and the lists of images and classes that Datumaro needs."""
    stems = [Path(image['img_path']).stem for image in images]
    for image, stem in zip(images, stems, strict=True):
        with atomic_write(root / 'Annotations' / f'{stem}.xml') as stream:
            stream.write(_to_xml(image, classes))
    write_text(root / 'ImageSets/Main/default.txt', ''.join(f'{stem}\n' for stem in stems))
    write_text(root / 'dataset_meta.json', json.dumps(dict(labels=list(classes))))


def _to_xml(image: LabelledImage, classes: Sequence[str]) -> bytes:
    annotation = etree.Element('annotation')
    _add_fields(annotation, folder=IMAGE_FOLDER, filename=Path(image['img_path']).name)
    _add_fields(etree.SubElement(annotation, 'size'), width=image['width'], height=image['height'], depth=3)
    for instance in image['instances']:
        # Labelling tools read only whole numbers. VOC counts pixels from 1, and a box includes its last pixel.
        x1, y1, x2, y2 = map(round, instance['bbox'])
        xmin = min(x1 + 1, image['width'])
        ymin = min(y1 + 1, image['height'])
        element = etree.SubElement(annotation, 'object')
        _add_fields(element, name=classes[instance['bbox_label']], pose='Unspecified', truncated=0, difficult=0)
        _add_fields(etree.SubElement(element, 'bndbox'), xmin=xmin, ymin=ymin, xmax=max(x2, xmin), ymax=max(y2, ymin))
    return etree.tostring(annotation, encoding='utf-8', pretty_print=True)


def _add_fields(parent: etree._Element, **fields: object) -> None:
    for name, value in fields.items():
        etree.SubElement(parent, name).text = str(value)
