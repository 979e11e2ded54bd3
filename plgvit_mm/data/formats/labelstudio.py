"""Label Studio's own JSON: a list of tasks, each with an image and its annotations, in per cent of the image."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.registry import DATASETS

from ...errors import UserError
from ...files import read_json
from ..datasets.boxes import BadRecord, label_error_context, parse_number
from ..datasets.folder import FolderBoxDataset, Item
from ..discovery.dataset_files import DatasetFiles, Layout
from ..images import IMAGE_SUFFIXES
from ..object_masks import ellipse, extent, rotated
from .base import BOX_AND_MASK_TASKS, Format
from .common import DEFAULT_CLASS, box_to_polygon, class_name, new_item, peek_ascii
from .listed_images import (
    NO_AREA_REMARK,
    ROTATED_REMARK,
    ImageLookup,
    Listing,
    layout_of_listings,
    spellings_of,
    without_repeats,
)

JsonObject = Mapping[str, Any]

_START = re.compile(rb'[^\w{]*\[\s*\{')
_ANNOTATIONS_KEY = re.compile(rb'"(annotations|completions)"\s*:\s*\[')
_TASK_KEY = re.compile(rb'"result"\s*:\s*\[|"data"\s*:\s*\{')
# A result's type is one of these shapes, with or without the ending "labels".
_SHAPES = ('rectangle', 'polygon', 'ellipse')
_SHAPES_WITHOUT_AREA = ('keypoint', 'vector')
_PAINTED_SHAPES = ('brush', 'bitmask', 'magicwand')
_TYPES_WITHOUT_SHAPE = ('labels', 'choices', 'taxonomy', 'textarea', 'number', 'datetime', 'rating', 'relation')
_SEVERAL_REMARK = 'images have several annotations, of which the ground truth or else the last is used'


class _Task(NamedTuple):
    """An image's address, and its annotations that were not skipped, with the one to use last."""

    name: str
    annotations: list[JsonObject]


def _is_label_studio(path: Path) -> bool:
    """Return whether a JSON file starts like an export of Label Studio."""
    start = peek_ascii(path, 10**5)
    return bool(_START.match(start) and _ANNOTATIONS_KEY.search(start) and _TASK_KEY.search(start))


def _image_address(data: JsonObject) -> str:
    """Return the image among a task's data, whose keys the user chooses."""
    if isinstance(data.get('image'), str):
        return data['image']
    for value in data.values():
        if isinstance(value, str) and Path(spellings_of(value)[0]).suffix.lower() in IMAGE_SUFFIXES:
            return value
    raise BadRecord('its data names no image file')


def _read_tasks(path: Path) -> list[_Task]:
    """Return every task of a file."""
    with label_error_context(path, 'the top level'):
        entries = list(read_json(path))
    tasks = []
    for index, entry in enumerate(entries):
        with label_error_context(path, f'task {index}'):
            annotations = entry.get('annotations') or entry.get('completions') or []
            submitted = [annotation for annotation in annotations if not annotation.get('was_cancelled')]
            submitted.sort(key=lambda annotation: bool(annotation.get('ground_truth')))
            tasks.append(_Task(_image_address(entry['data']), submitted))
    return tasks


def _read_shape(shape: str, value: JsonObject, item: Item) -> Item | None:
    """Return the ``bbox`` and the ``mask`` of a shape in pixels, or ``None`` if it has no area."""
    pixels_per_cent = np.array([item['width'], item['height']]) / 100

    def point(x: object, y: object) -> list[float]:
        percentages = [parse_number(x, 'a coordinate'), parse_number(y, 'a coordinate')]
        return (pixels_per_cent * percentages).round(4).tolist()

    if shape == 'polygon':
        polygon = []
        for x, y in value['points']:
            polygon += point(x, y)
        return dict(bbox=extent([polygon]), mask=[polygon]) if len(polygon) >= 6 else None

    x, y = point(value['x'], value['y'])
    degrees = parse_number(value.get('rotation') or 0, 'rotation')
    if shape == 'ellipse':
        polygon = rotated(ellipse(x, y, *point(value['radiusX'], value['radiusY'])), degrees)
        return dict(bbox=extent([polygon]), mask=[polygon])

    width, height = point(value['width'], value['height'])
    box = [x, y, x + width, y + height]
    if degrees % 360:
        item['remarks'].append(ROTATED_REMARK)
        corners = np.reshape(rotated(box_to_polygon(box), degrees), (4, 2))
        corners += (x, y) - corners[0]  # Label Studio turns a box around its first corner.
        box = extent([corners.ravel().tolist()])
    return dict(bbox=box, mask=None)


def _add_results(item: Item, results: list[JsonObject]) -> None:
    """Add the objects of one annotation to the instances of its image."""
    # With a separate <Labels> tag, the class is in a second result that has the shape's id.
    labels_by_id = {result.get('id'): result['value']['labels'] for result in results if result['type'] == 'labels'}
    for result in results:
        shape = result['type'].removesuffix('labels')
        if shape in _PAINTED_SHAPES:
            raise BadRecord(
                'it has a painted mask, which is not read from this format. '
                'Export the project as "Brush labels to COCO"'
            )
        if result['type'] in _TYPES_WITHOUT_SHAPE:
            continue
        if shape not in (*_SHAPES, *_SHAPES_WITHOUT_AREA):
            raise BadRecord(f'a result has the unknown type {result["type"]!r}')
        instance = _read_shape(shape, result['value'], item) if shape in _SHAPES else None
        if instance is None:
            item['remarks'].append(NO_AREA_REMARK)
            continue
        names = result['value'].get(f'{shape}labels') or labels_by_id.get(result.get('id')) or [DEFAULT_CLASS]
        if isinstance(names, str):
            names = [names]
        if len(names) > 1:
            raise BadRecord(f'a region has the classes {names}, but an object can have only one')
        item['instances'].append(dict(instance, category=class_name(names[0]), ignore_flag=0))


@DATASETS.register_module()
class LabelStudioDataset(FolderBoxDataset):
    """A dataset whose labels are in the export ``ann_file``, for the images below ``data_prefix['img']``.

    A task that was skipped, or that has only predictions, counts as not labelled yet.
    """

    def read(self) -> list[Item]:
        """Read every image that has an annotation."""
        label_file = Path(self.ann_file)
        images = ImageLookup(self.data_prefix['img'])
        self.unlabelled = []
        items = []
        for name, annotations in _read_tasks(label_file):
            if not annotations:
                self.unlabelled.append(images.path_of(name))
                continue
            item = new_item(images.path_of(name), label_file)
            if len(annotations) > 1:
                item['remarks'].append(_SEVERAL_REMARK)
            with label_error_context(label_file, name):
                _add_results(item, annotations[-1]['result'] or [])
            items.append(item)
        return without_repeats(items)


def _has_only_choices(path: Path, tasks: list[_Task]) -> bool:
    """Return whether a project gives classes to whole images, and has no regions."""
    result_types: set[str] = set()
    for task in tasks:
        with label_error_context(path, task.name):
            result_types.update(result['type'] for result in task.annotations[-1]['result'] or ())
    return 'choices' in result_types and result_types <= {'choices', 'textarea', 'rating'}


class LabelStudio(Format):
    """The JSON format of Label Studio."""

    name = 'labelstudio'
    title = 'Label Studio JSON'
    dataset = 'LabelStudioDataset'
    tasks = BOX_AND_MASK_TASKS
    sorts_classes = True

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Make one part of each export."""
        listings = []
        for path in data_files.label_files({'.json'}):
            if data_files.labels_one_image(path) or not _is_label_studio(path):
                continue
            tasks = [task for task in _read_tasks(path) if task.annotations]
            if _has_only_choices(path, tasks):
                raise UserError(f'{path}: it gives classes to whole images. For that, export the project as CSV.')
            listings.append(Listing(path, [task.name for task in tasks]))
        return layout_of_listings(data_files, self.name, listings)


FORMAT = LabelStudio()
