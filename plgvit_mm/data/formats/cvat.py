"""CVAT for images: one XML file, with a box, a polygon, an ellipse or a mask for each object."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import DATASETS

from ...errors import UserError
from ..datasets.boxes import label_error_context, parse_number
from ..datasets.folder import FolderBoxDataset, Item
from ..discovery.dataset_files import DatasetFiles, DataSource, Layout, peek
from ..discovery.pairing import image_folder
from ..discovery.path_words import split_in
from ..file_index import FileIndex, nfc
from ..images import files_below
from ..object_masks import RLE, CroppedMask, ellipse, extent, rotated
from .base import BOX_AND_MASK_TASKS, Format
from .common import XmlElement, box_to_polygon, read_xml

_ROOT_TAG = re.compile(rb'<annotations[\s>]')
_OBJECT_LABEL_TYPES = ('any', 'rectangle', 'polygon')
_NO_AREA_REMARK = 'shapes are points, lines, cuboids or skeletons, which are left out'


def _read_numbers(shape: XmlElement, *attributes: str) -> list[float]:
    """Return the values of some attributes of an element, as numbers."""
    return [parse_number(shape.attrib[attribute], attribute) for attribute in attributes]


def _decode_mask(shape: XmlElement, image_height: int, image_width: int) -> CroppedMask:
    """Decode a ``<mask>``, whose run lengths cover its box row by row and start with the background."""
    left, top, width, height = map(int, _read_numbers(shape, 'left', 'top', 'width', 'height'))
    lengths = [int(length) for length in shape.attrib['rle'].split(',')]
    if sum(lengths) != height * width or height * width > image_height * image_width:
        raise ValueError('its rle does not fill its width and height')
    run_values = np.arange(len(lengths)) % 2
    pixels = np.repeat(run_values, lengths).reshape(height, width)
    return CroppedMask.of(pixels, left, top)


def _read_shape(shape: XmlElement, height: int, width: int) -> Item | None:
    """Convert a shape to an instance. Return ``None`` for a kind of shape that has no area."""
    angle = parse_number(shape.get('rotation', 0), 'rotation')
    mask: list[list[float]] | RLE | None = None
    if shape.tag == 'box':
        box = _read_numbers(shape, 'xtl', 'ytl', 'xbr', 'ybr')
        points = rotated(box_to_polygon(box), angle)
    elif shape.tag == 'ellipse':
        upright = ellipse(*_read_numbers(shape, 'cx', 'cy', 'rx', 'ry'))
        points = rotated(upright, angle)
        mask = [points]
    elif shape.tag == 'polygon':
        points = [parse_number(value, 'a coordinate') for value in re.split('[;,]', shape.attrib['points'])]
        mask = [points]
    elif shape.tag == 'mask':
        cropped = _decode_mask(shape, height, width)
        points = [float(edge) for edge in cropped.box]
        mask = cropped.encode(height, width)
    else:
        return None
    return dict(bbox=extent([points]), category=nfc(shape.attrib['label']).strip(), ignore_flag=0, mask=mask)


@DATASETS.register_module()
class CVATDataset(FolderBoxDataset):
    """A dataset whose labels are in the CVAT file ``ann_file``, and whose images are in ``data_prefix['img']``.

    Args:
        subset: Read only the images of this subset of a CVAT project. The default is all images.
    """

    def __init__(self, subset: str | None = None, **kwargs: Any) -> None:
        self.subset = subset
        super().__init__(**kwargs)

    def read(self) -> list[Item]:
        """Read every image of the subset."""
        root = read_xml(Path(self.ann_file))
        self._declared_labels: list[tuple[str, str]] = []  # the name and the type of shape
        for label in root.findall('meta/*/labels/label'):
            name = nfc(label.findtext('name', '')).strip()
            self._declared_labels.append((name, label.findtext('type', 'any')))

        folder = Path(self.data_prefix['img'])
        files = FileIndex(folder, files_below(folder))
        items = []
        for index, image in enumerate(root.findall('image')):
            if self.subset is None or self.subset == image.get('subset'):
                with label_error_context(self.ann_file, f'image {index}'):
                    items.append(self._read_item(image, folder, files))
        return items

    def classes_in(self, items: list[Item]) -> list[str]:
        """Return the labels that the file declares for objects, in its order, and then any others that are used."""
        used = super().classes_in(items)
        declared = [name for name, shape in self._declared_labels if name in used or shape in _OBJECT_LABEL_TYPES]
        return list(dict.fromkeys(declared + used))

    def _read_item(self, image: XmlElement, folder: Path, files: FileIndex) -> Item:
        """Read one ``<image>`` element."""
        name = image.attrib['name']
        height = int(image.attrib['height'])
        width = int(image.attrib['width'])
        instances = []
        remarks = []
        for shape in image.findall('*'):
            if shape.tag == 'tag':  # a label of the whole image
                continue
            instance = _read_shape(shape, height, width)
            if instance is None:
                remarks.append(_NO_AREA_REMARK)
            else:
                instances.append(instance)
        return dict(
            img_path=str(files.find(name) or folder / name),
            label_path=self.ann_file,
            height=height,
            width=width,
            instances=instances,
            remarks=remarks,
        )


def _parts_of_file(data_files: DatasetFiles, path: Path) -> list[DataSource]:
    """Return one part for each subset in a CVAT file."""
    root = read_xml(path)
    if root.find('track') is not None:
        raise UserError(f'{path}: it holds tracks through a video. Export it as "CVAT for images".')
    names_by_subset = defaultdict(list)
    for image in root.findall('image'):
        names_by_subset[image.get('subset')].append(image.get('name', ''))

    parts = []
    for subset, image_names in names_by_subset.items():
        split = split_in(subset or '') or data_files.split_of(path)
        if subset and (path.parent / 'images' / subset / image_names[0]).is_file():
            folder = path.parent / 'images' / subset
        else:
            folder = image_folder(data_files, path, image_names, split)
        arguments: dict[str, Any] = dict(
            ann_file=data_files.relative(path), data_prefix=dict(img=data_files.relative(folder))
        )
        if len(names_by_subset) > 1:
            arguments['subset'] = subset
        parts.append(DataSource(split or data_files.split_of(folder), arguments))
    return parts


class Cvat(Format):
    """The format "CVAT for images"."""

    name = 'cvat'
    title = 'CVAT XML'
    dataset = 'CVATDataset'
    tasks = BOX_AND_MASK_TASKS

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Find the XML files whose root is ``<annotations>``."""
        parts = []
        for path in data_files.label_files({'.xml'}):
            if not data_files.labels_one_image(path) and _ROOT_TAG.search(peek(path, 400)):
                parts += _parts_of_file(data_files, path)
        return Layout(self.name, parts) if parts else None


FORMAT = Cvat()
