"""The JSON of the VGG Image Annotator (VIA), versions 1 and 2: exported annotations, or a saved project."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.registry import DATASETS

from ...errors import UserError, abridged
from ...files import read_json
from ..datasets.boxes import BadRecord, label_error_context, parse_number
from ..datasets.folder import FolderBoxDataset, Item
from ..discovery.dataset_files import DatasetFiles, Layout
from ..object_masks import ellipse, extent, rotated
from .base import BOX_AND_MASK_TASKS, Format
from .common import DEFAULT_CLASS, class_name, new_item, peek_ascii
from .listed_images import NO_AREA_REMARK, ImageLookup, Listing, layout_of_listings, without_repeats

_KEY = re.compile(rb'"(_via_settings|_via_img_metadata|shape_attributes)"\s*:')
_CLASS_ATTRIBUTES = ('class', 'label', 'category', 'name', 'names', 'type', 'object')  # the best first
_POLYLINE_REMARK = 'polylines are closed, and read as polygons'
_UNNAMED_REMARK = f'regions have no class while others have one, and get the class {DEFAULT_CLASS!r}'


class _Entry(NamedTuple):
    """An image's name, and the regions that were drawn on it."""

    name: str
    regions: list[Mapping[str, Any]]


def _read_entries(path: Path) -> list[_Entry]:
    """Return every image of a file."""
    content = read_json(path)
    with label_error_context(path, 'the top level'):
        if isinstance(content, dict):
            content = content.get('_via_img_metadata', content).values()
        images = list(content)
    entries = []
    for index, image in enumerate(images):
        with label_error_context(path, f'image {index}'):
            regions = image['regions'] or []
            if isinstance(regions, dict):  # VIA 1 numbers the regions.
                regions = regions.values()
            entries.append(_Entry(str(image['filename']), [dict(region) for region in regions]))
    return entries


def _attribute_values(region: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the values of each attribute that a region has. A group of checkboxes may have several."""
    values = {}
    for attribute, value in (region.get('region_attributes') or {}).items():
        if isinstance(value, dict):
            chosen = [option for option, is_ticked in value.items() if is_ticked]
        else:
            chosen = [str(value)] if value is not None and str(value).strip() else []
        if chosen:
            values[attribute] = chosen
    return values


def _class_attribute(path: Path, entries: list[_Entry]) -> str | None:
    """Return the attribute that holds the classes, or ``None`` if the regions have no attributes."""
    attributes: set[str] = set()
    for entry in entries:
        with label_error_context(path, entry.name):
            for region in entry.regions:
                attributes.update(_attribute_values(region))
    if len(attributes) <= 1:
        return next(iter(attributes), None)
    for wanted in _CLASS_ATTRIBUTES:
        for attribute in sorted(attributes):
            if attribute.strip().casefold() == wanted:
                return attribute
    raise UserError(
        f'{path}: the regions have the attributes {abridged(sorted(attributes), 6)}. '
        'In VIA, rename the one that holds the class to "class".'
    )


def _read_shape(shape: Mapping[str, Any]) -> Item | None:
    """Return the ``bbox`` and the ``mask`` of a shape, or ``None`` if it has no area."""

    def numbers(*keys: str) -> list[float]:
        return [parse_number(shape[key], key) for key in keys]

    if shape['name'] == 'rect':
        x, y, width, height = numbers('x', 'y', 'width', 'height')
        return dict(bbox=[x, y, x + width, y + height], mask=None)

    polygon: list[float] = []
    if shape['name'] == 'circle':
        polygon = ellipse(*numbers('cx', 'cy', 'r', 'r'))
    elif shape['name'] == 'ellipse':
        radians = parse_number(shape.get('theta') or 0, 'theta')
        polygon = rotated(ellipse(*numbers('cx', 'cy', 'rx', 'ry')), math.degrees(radians))
    elif shape['name'] in ('polygon', 'polyline'):
        for x, y in zip(shape['all_points_x'], shape['all_points_y'], strict=True):
            polygon += [parse_number(x, 'a coordinate'), parse_number(y, 'a coordinate')]
    elif shape['name'] != 'point':
        raise BadRecord(f'the shape {shape["name"]!r} is unknown')
    if len(polygon) < 6:
        return None
    return dict(bbox=extent([polygon]), mask=[polygon])


def _add_region(item: Item, region: Mapping[str, Any], class_attribute: str | None) -> None:
    """Add a region to the instances of its image, or else a remark."""
    instance = _read_shape(region['shape_attributes'])
    if instance is None:
        item['remarks'].append(NO_AREA_REMARK)
        return
    if region['shape_attributes']['name'] == 'polyline':
        item['remarks'].append(_POLYLINE_REMARK)

    names = [DEFAULT_CLASS]
    if class_attribute is not None:
        values = _attribute_values(region)
        names = values.get(class_attribute, names)
        if class_attribute not in values:
            item['remarks'].append(_UNNAMED_REMARK)
    if len(names) > 1:
        raise BadRecord(f'it has the classes {abridged(names)}, but an object can have only one')
    item['instances'].append(dict(instance, category=class_name(names[0]), ignore_flag=0))


@DATASETS.register_module()
class VIADataset(FolderBoxDataset):
    """A dataset whose labels are in the VIA file ``ann_file``, for the images below ``data_prefix['img']``.

    VIA lists every image of a project, so an image with no regions counts as not labelled yet.
    """

    def read(self) -> list[Item]:
        """Read every image that has a region."""
        label_file = Path(self.ann_file)
        entries = _read_entries(label_file)
        class_attribute = _class_attribute(label_file, entries)
        images = ImageLookup(self.data_prefix['img'])
        self.unlabelled = []
        items = []
        for name, regions in entries:
            if not regions:
                self.unlabelled.append(images.path_of(name))
                continue
            item = new_item(images.path_of(name), label_file)
            for index, region in enumerate(regions):
                with label_error_context(label_file, f'{name}, region {index + 1}'):
                    _add_region(item, region, class_attribute)
            items.append(item)
        return without_repeats(items)


class Via(Format):
    """The format of the VGG Image Annotator."""

    name = 'via'
    title = 'VIA JSON'
    dataset = 'VIADataset'
    tasks = BOX_AND_MASK_TASKS
    sorts_classes = True

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Make one part of each VIA file."""
        listings = []
        for path in data_files.label_files({'.json'}):
            if not data_files.labels_one_image(path) and _KEY.search(peek_ascii(path, 10**6)):
                listings.append(Listing(path, [entry.name for entry in _read_entries(path) if entry.regions]))
        return layout_of_listings(data_files, self.name, listings)


FORMAT = Via()
