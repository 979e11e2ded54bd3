"""LabelMe: one JSON file per image, which lists the shapes that were drawn on it."""

import base64
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.registry import DATASETS

from ...files import read_json
from ..datasets.boxes import BadRecord, label_error_context, parse_number
from ..datasets.folder import FolderBoxDataset, Item
from ..discovery.dataset_files import DatasetFiles, DataSource, Layout, peek
from ..discovery.pairing import by_folder, paired_layout
from ..file_index import FileIndex, nfc
from ..images import read_image
from ..object_masks import CroppedMask, as_rle, ellipse, extent, joined
from .base import BOX_AND_MASK_TASKS, Format
from .common import is_missing, stated_or_actual_size

_POLYGON_TYPES = ('polygon', 'rotation', 'oriented_rectangle')
_NO_AREA_REMARK = 'shapes are points, lines, empty masks or __ignore__, which are left out'


class _Shape(NamedTuple):
    """A polygon, a box, or a painted mask.

    Attributes:
        points: The polygon or the corners of the box, as ``[x1, y1, x2, y2, ...]``.
        is_polygon: Whether the points are a polygon.
        painted: The pixels inside the box, if the shape is a painted mask.
    """

    points: list[float]
    is_polygon: bool
    painted: CroppedMask | None = None


def _is_labelme(path: Path) -> bool:
    """Return whether a JSON file starts like a LabelMe file."""
    start = peek(path)
    return b'"shapes"' in start or b'"imageData"' in start


def _named_image(label_file: Path, content: object) -> Path | None:
    """Return the image that a label file names in ``imagePath``, if that image exists."""
    if not isinstance(content, dict) or not content.get('imagePath'):
        return None
    name = str(content['imagePath']).replace('\\', '/')
    image = Path(os.path.normpath(label_file.parent / name))
    return image if image.is_file() else None


def _read_painted_mask(encoded: str, corners: np.ndarray, name: str) -> _Shape | None:
    """Read a mask that is stored as a PNG file of its box. Return ``None`` if none of it is in the image."""
    pixels = read_image(base64.b64decode(encoded), name=name).max(axis=2) > 0
    left, top = (int(value) for value in corners.min(axis=0))
    inside = pixels[max(-top, 0) :, max(-left, 0) :]
    if not inside.any():
        return None
    painted = CroppedMask.of(inside, max(left, 0), max(top, 0))
    return _Shape([float(edge) for edge in painted.box], is_polygon=False, painted=painted)


def _read_shape(entry: Mapping[str, Any], label_file: Path) -> _Shape | None:
    """Read one entry of ``shapes``. Return ``None`` for a kind of shape that has no area."""
    pairs = []
    for point in entry['points']:
        pairs.append([parse_number(value, 'a coordinate') for value in point])
    points = np.array(pairs).reshape(-1, 2)

    shape_type = entry.get('shape_type') or 'polygon'
    if shape_type == 'circle':  # the centre, and a point on the edge
        radius = float(np.linalg.norm(points[1] - points[0]))
        x, y = points[0]
        return _Shape(ellipse(x, y, radius, radius), is_polygon=True)
    if shape_type == 'mask' and entry.get('mask'):
        return _read_painted_mask(entry['mask'], points, name=f'a mask in {label_file}')
    if shape_type == 'rectangle':
        return _Shape(points.ravel().tolist(), is_polygon=False)
    if shape_type in _POLYGON_TYPES and len(points) > 2:
        return _Shape(points.ravel().tolist(), is_polygon=True)
    return None


def _to_instance(name: str, shapes: list[_Shape], height: int, width: int) -> Item:
    """Join the shapes of one object into an instance."""
    box = extent([shape.points for shape in shapes])
    polygons = [shape.points for shape in shapes if shape.is_polygon]
    pieces = [shape.painted for shape in shapes if shape.painted]
    if not pieces or not height:
        return dict(bbox=box, category=name, ignore_flag=0, mask=polygons or None)

    if polygons:
        pieces.append(CroppedMask.decode(as_rle(polygons, height, width)))
    in_image = [piece for piece in pieces if piece.left < width and piece.top < height]
    mask = joined(in_image).encode(height, width) if in_image else None
    return dict(bbox=box, category=name, ignore_flag=0, mask=mask)


def _read_item(image: Path, label_file: Path) -> Item:
    """Read the labels of one image."""
    content = read_json(label_file)
    with label_error_context(label_file, 'the top level'):
        entries = list(content['shapes'])
        image = _named_image(label_file, content) or image
        height = int(parse_number(content.get('imageHeight') or 0, 'imageHeight'))
        width = int(parse_number(content.get('imageWidth') or 0, 'imageWidth'))

    shapes_by_object = defaultdict(list)
    remarks = []
    for index, entry in enumerate(entries):
        with label_error_context(label_file, f'shape {index}'):
            name = nfc(str(entry['label'] or '')).strip()
            if not name:
                raise BadRecord('it has no label')
            shape = None if name == '__ignore__' else _read_shape(entry, label_file)
            if shape is None:
                remarks.append(_NO_AREA_REMARK)
                continue
            # Polygons and masks with the same label and group_id are one object. A box is an object by itself.
            if (shape.is_polygon or shape.painted) and entry.get('group_id') is not None:
                object_id = f'group {entry["group_id"]}'
            else:
                object_id = f'shape {index}'
            shapes_by_object[name, object_id].append(shape)

    height, width = stated_or_actual_size(height, width, image)
    return dict(
        img_path=str(image),
        label_path=str(label_file),
        height=height,
        width=width,
        instances=[_to_instance(name, shapes, height, width) for (name, _), shapes in shapes_by_object.items()],
        remarks=remarks,
    )


@DATASETS.register_module()
class LabelMeDataset(FolderBoxDataset):
    """A dataset of LabelMe files. ``data_prefix`` names the folders ``img`` and ``labels``.

    A label file belongs to the image in its ``imagePath`` if that exists, and otherwise to the image of its own name.
    """

    def read(self) -> list[Item]:
        """Read every image that has a label file."""
        items = []
        for image, label_file in self.labelled_pairs('labels', {'.json'}):
            if is_missing(image) and not _is_labelme(label_file):
                continue  # an unrelated JSON file
            items.append(_read_item(image, label_file))
        labelled = {item['img_path'] for item in items}
        self.unlabelled = [path for path in self.unlabelled if str(path) not in labelled]
        return items

    def image_of(self, images: FileIndex, name: str, label: Path) -> Path | None:
        """Find a label file's image by name, or else by its ``imagePath``, so that it does not count as missing."""
        image = super().image_of(images, name, label)
        if image is None and _is_labelme(label):
            return _named_image(label, read_json(label))
        return image


def _part_by_image_path(data_files: DatasetFiles, label_file: Path) -> DataSource | None:
    """Pair the folder of ``label_file`` with the folder that its ``imagePath`` points to.

    Return ``None`` if ``imagePath`` is unusable, or if the image is beside the file and can be found by its name.
    """
    image = _named_image(label_file, read_json(label_file))
    if image is None or not image.is_relative_to(data_files.root):
        return None
    if image.parent == label_file.parent and data_files.has_image(label_file):
        return None
    data_prefix = dict(img=data_files.relative(image.parent), labels=data_files.relative(label_file.parent))
    return DataSource(data_files.split_of(image.parent, label_file.parent), dict(data_prefix=data_prefix, flat=True))


class LabelMe(Format):
    """The LabelMe format."""

    name = 'labelme'
    title = 'LabelMe JSON'
    dataset = 'LabelMeDataset'
    tasks = BOX_AND_MASK_TASKS
    sorts_classes = True

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Find the LabelMe files, and pair them with their images by ``imagePath`` or else by name."""
        files_by_folder = defaultdict(list)
        for path in data_files.label_files({'.json'}):
            if _is_labelme(path):
                files_by_folder[path.parent].append(path)

        parts = []
        unpaired_files = []
        for label_files in files_by_folder.values():
            part = _part_by_image_path(data_files, label_files[0])
            if part:
                parts.append(part)
            else:
                unpaired_files += label_files
        if unpaired_files:
            paired_by_name = paired_layout(data_files, self.name, by_folder(data_files, unpaired_files))
            if paired_by_name:
                parts += paired_by_name.parts
        return Layout(self.name, parts) if parts else None


FORMAT = LabelMe()
