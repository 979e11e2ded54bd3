"""COCO JSON as labelling tools write it, which is looser than what pycocotools accepts."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from ...errors import UserError
from ...files import read_json
from ..datasets.boxes import BadRecord, label_error_context, parse_number
from ..datasets.folder import FolderBoxDataset, Item
from ..discovery.dataset_files import DatasetFiles, Layout, peek
from ..discovery.path_words import split_in
from ..file_index import nfc
from ..object_masks import RLE, CroppedMask, as_rle, extent, rotated
from .base import BOX_AND_MASK_TASKS, Format
from .common import box_to_polygon, peek_ascii, stated_or_actual_size
from .listed_images import ROTATED_REMARK, ImageLookup, Listing, layout_of_listings

JsonObject = Mapping[str, Any]
Mask = list[list[float]] | RLE  # polygons, or a run-length encoding

# COCO's own download has these files beside the `instances_` ones.
_OTHER_TASK_PREFIXES = ('captions_', 'person_keypoints_', 'panoptic_', 'stuff_', 'image_info_')
_LABEL_FILE_NAME = re.compile('annot|instances|coco|label', re.IGNORECASE)
_TOP_LEVEL_KEY = re.compile(rb'"(images|annotations|categories|licenses)"\s*:')
_LARGE_FILE_BYTES = 10**7

# A remark is shown after the number of objects that it applies to.
_DISAGREE_REMARK = 'boxes disagree with their outlines. A bbox must be x, y, width and height'
_REPEATED_REMARK = 'images are listed again under another id, with other labels'


def _read_mask(annotation: JsonObject, height: int, width: int) -> Mask | None:
    """Return an annotation's run-length encoding, or its polygons of three points or more, or ``None``."""
    segmentation = annotation.get('segmentation')
    if isinstance(segmentation, Mapping):
        if height and list(segmentation['size']) != [height, width]:
            raise BadRecord(f'its mask has the height and width {segmentation["size"]}, not {[height, width]}')
        return dict(size=[height, width], counts=segmentation['counts'])
    if not segmentation:
        return None
    if not isinstance(segmentation[0], list):
        segmentation = [segmentation]  # Some tools write a single polygon without the outer list.
    if any(len(polygon) % 2 for polygon in segmentation):
        raise BadRecord('a polygon has an odd number of coordinates')
    polygons = []
    for polygon in segmentation:
        if len(polygon) >= 6:
            polygons.append([parse_number(value, 'a coordinate') for value in polygon])
    return polygons or None


def _read_box(annotation: JsonObject, mask: Mask | None, height: int, width: int) -> list[float]:
    """Return an annotation's box as ``[x1, y1, x2, y2]``. If it has only a mask, return the box around the mask."""
    box = annotation.get('bbox')
    if not box and mask:
        if isinstance(mask, list):
            return extent(mask)
        cropped = CroppedMask.decode(as_rle(mask, height, width))
        return [float(edge) for edge in cropped.box]
    if not isinstance(box, list) or len(box) != 4:
        raise BadRecord(f'bbox is {box!r}, not [x, y, width, height]')
    x, y, box_width, box_height = (parse_number(value, 'bbox') for value in box)
    return [x, y, x + box_width, y + box_height]


def _box_fits_polygons(box: list[float], polygons: list[list[float]]) -> bool:
    """Return whether each edge of a box is close to the same edge of the box around the polygons."""
    x1, y1, x2, y2 = box
    tolerance = 2 + 0.15 * max(x2 - x1, y2 - y1)
    distances = [abs(edge - polygon_edge) for edge, polygon_edge in zip(box, extent(polygons), strict=True)]
    return max(distances) <= tolerance


def _read_rotation(annotation: JsonObject) -> float | None:
    """Return the angle in degrees that CVAT stores for a rotated box, or ``None``."""
    attributes = annotation.get('attributes')
    if isinstance(attributes, dict) and attributes.get('rotation'):
        return parse_number(attributes['rotation'], 'rotation')
    return None


def _read_category_name(category: JsonObject) -> str:
    """Return a category's name, in composed Unicode and without spaces around it."""
    name = ''
    if category['name'] is not None:
        name = nfc(str(category['name'])).strip()
    if not name:
        raise BadRecord(f'the one with the id {category["id"]!r} has no name')
    return name


@DATASETS.register_module()
class COCOJsonDataset(FolderBoxDataset):
    """A dataset whose labels are in the COCO file ``ann_file``.

    The images may lie at any depth below ``data_prefix['img']``. Ids are compared as text, so ``1`` equals ``'1'``.
    """

    def read(self) -> list[Item]:
        """Read every image of the label file."""
        content = read_json(self.ann_file)
        with label_error_context(self.ann_file, 'not COCO labels'):
            images = list(content['images'])
            annotations = list(content['annotations'])
            categories = list(content['categories'])
        with label_error_context(self.ann_file, 'categories'):
            self._read_categories(categories)
        items = self._read_images(images)
        for index, annotation in enumerate(annotations):
            with label_error_context(self.ann_file, f'annotation {index}'):
                self._add_annotation(annotation, items)

        first_of_image: dict[str, Item] = {}
        for item in items.values():
            if first_of_image.setdefault(item['img_path'], item)['instances'] != item['instances']:
                item['remarks'].append(_REPEATED_REMARK)
        return list(items.values())

    def classes_in(self, items: list[Item]) -> list[str]:
        """Return the class names in the order of their ids.

        Roboflow lists the project as the parent of all categories, so a parent with no objects is not a class.
        """
        used = set(super().classes_in(items))
        names = [name for name in self._name_of_id.values() if name in used or name not in self._parent_names]
        return list(dict.fromkeys(names))

    @property
    def cat_ids(self) -> list[int | str | None]:
        """The id of each class in the label file, or ``None`` for a class that the file lacks."""
        return [self._id_of_name.get(name) for name in self.labels]

    def _read_categories(self, categories: list[JsonObject]) -> None:
        """Remember the id and name of each category, and which names are parents of others."""
        self._name_of_id: dict[str, str] = {}
        self._id_of_name: dict[str, int | str] = {}
        self._parent_names: set[str | None] = set()
        # Padding with zeros sorts numbers by value, whether the file has them as numbers or as text.
        for category in sorted(categories, key=lambda category: str(category['id']).zfill(20)):
            name = _read_category_name(category)
            self._name_of_id[str(category['id'])] = name
            self._id_of_name[name] = category['id']
            if category.get('supercategory') != category['name']:
                self._parent_names.add(category.get('supercategory'))
        if len(self._name_of_id) < len(categories):
            raise BadRecord('an id is repeated')

    def _read_images(self, images: list[JsonObject]) -> dict[str, Item]:
        """Return an item with no instances for each image, by the image's id."""
        folder = Path(self.data_prefix['img'])
        files = ImageLookup(self.data_prefix['img'])
        items: dict[str, Item] = {}
        for index, image in enumerate(images):
            with label_error_context(self.ann_file, f'image {index}'):
                image_id = str(image['id'])
                if image_id in items:
                    raise BadRecord(f'the id {image["id"]!r} is repeated')
                path = files.find(image['file_name']) or folder / image['file_name']
                height = int(parse_number(image.get('height') or 0, 'height'))
                width = int(parse_number(image.get('width') or 0, 'width'))
                height, width = stated_or_actual_size(height, width, path)
                items[image_id] = dict(
                    img_path=str(path),
                    label_path=self.ann_file,
                    height=height,
                    width=width,
                    instances=[],
                    remarks=[],
                    source_id=image['id'],
                )
        return items

    def _add_annotation(self, annotation: JsonObject, items: Mapping[str, Item]) -> None:
        """Add an annotation to the instances of its image."""
        item = items.get(str(annotation['image_id']))
        if item is None:
            raise BadRecord(f'its image_id, {annotation["image_id"]!r}, is not listed in the file')
        category = self._name_of_id.get(str(annotation['category_id']))
        if category is None:
            raise BadRecord(f'its category_id, {annotation["category_id"]!r}, is not listed in the file')

        mask = _read_mask(annotation, item['height'], item['width'])
        box = _read_box(annotation, mask, item['height'], item['width'])
        if isinstance(mask, list) and not _box_fits_polygons(box, mask):
            item['remarks'].append(_DISAGREE_REMARK)
        rotation = None if mask else _read_rotation(annotation)
        if rotation is not None:
            item['remarks'].append(ROTATED_REMARK)
            box = extent([rotated(box_to_polygon(box), rotation)])

        is_crowd = int(annotation.get('iscrowd') or 0) != 0
        instance = dict(
            bbox=box,
            category=category,
            ignore_flag=int(is_crowd and not self.use_crowds),
            area=parse_number(annotation.get('area') or 0, 'area'),
            mask=mask,
        )
        item['instances'].append(instance)


def _may_hold_labels(data_files: DatasetFiles, path: Path) -> bool:
    """Return whether a JSON file that cannot be parsed looks like a label file, by its path or by its start."""
    if split_in(path.stem) or _LABEL_FILE_NAME.search(data_files.relative(path)):
        return True
    return _TOP_LEVEL_KEY.search(peek_ascii(path, 10**5)) is not None


def _listed_images(data_files: DatasetFiles, path: Path, notes: list[str]) -> list[str]:
    """Return the image names in a JSON file, or no names if it is not a usable COCO file.

    A broken file is an error only if it may hold labels. Files that are skipped for a fault are added to ``notes``.
    """
    if path.stat().st_size > _LARGE_FILE_BYTES and peek(path).lstrip().startswith(b'['):
        return []  # A list is not a COCO file, and this one would be slow to read.
    try:
        content = read_json(path)
    except UserError:
        if _may_hold_labels(data_files, path):
            raise
        notes.append(f'{data_files.relative(path)} is not valid JSON, and is left out.')
        return []
    if not isinstance(content, dict):
        return []
    if 'images' not in content and 'annotations' not in content:
        return []
    if not content.get('annotations') or not content.get('images'):
        notes.append(f'{data_files.relative(path)} has no labels, and is left out.')
        return []
    with label_error_context(path, 'images'):
        return [str(image['file_name']) for image in content['images']]


class Coco(Format):
    """The COCO format."""

    name = 'coco'
    title = 'COCO JSON'
    dataset = 'COCOJsonDataset'
    tasks = BOX_AND_MASK_TASKS
    options = ('use_crowds',)

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Make one part of each COCO file. Two files must not label the same image in the same split."""
        json_files = [path for path in data_files.label_files({'.json'}) if not data_files.labels_one_image(path)]
        if any(path.name.startswith('instances_') for path in json_files):
            json_files = [path for path in json_files if not path.name.startswith(_OTHER_TASK_PREFIXES)]

        notes: list[str] = []
        listings = [Listing(path, _listed_images(data_files, path, notes)) for path in json_files]
        layout = layout_of_listings(data_files, self.name, listings)
        if layout:
            layout.notes += notes
        return layout


FORMAT = Coco()
