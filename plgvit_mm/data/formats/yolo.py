"""YOLO: one text file per image, and one line per object.

A line has the class number, and then a box or a polygon. Coordinates are fractions of the image's width and height.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import DATASETS

from ...errors import UserError, abridged
from ...files import read_text
from ..datasets.boxes import BadRecord, label_error_context, parse_number
from ..datasets.folder import FolderBoxDataset, Item, size_or_zero
from ..discovery.class_names import NAME_FILES, agreed, name_lists
from ..discovery.dataset_files import DatasetFiles, DataSource, Layout, peek
from ..discovery.pairing import by_folder, paired_layout
from ..discovery.stats import DatasetStats
from ..discovery.unread_labels import DOTA_LINE
from ..images import files_below
from .base import BOX_AND_MASK_TASKS, Format, PartContents
from .common import is_missing, peek_ascii
from .yolo_columns import BOX_FIELDS, should_read_boxes_only

_LABEL_LINE = re.compile(rb'\W*\d[\d.]*([ \t]+[-+.\deE]+){4}')  # a class number and at least four more numbers
_MAX_CLASS_NUMBER = 99_999


def _is_yolo(path: Path) -> bool:
    """Return whether a text file starts with a YOLO label."""
    start = peek_ascii(path, 400)
    return _LABEL_LINE.match(start) is not None and not DOTA_LINE.match(start)


def _is_rotated_box(instance: Item) -> bool:
    """Return whether an instance's polygon is a rectangle: its diagonals are equally long, and halve each other."""
    polygons = instance.get('mask')
    if not polygons or len(polygons[0]) != 8:
        return False
    first, second, third, fourth = np.reshape(polygons[0], (4, 2))
    length = np.linalg.norm(third - first)
    tolerance = 1 + 0.02 * length
    have_same_length = abs(np.linalg.norm(fourth - second) - length) <= tolerance
    have_same_middle = np.linalg.norm(first + third - second - fourth) <= 2 * tolerance
    return bool(have_same_length and have_same_middle)


def _read_line(fields: list[str], height: int, width: int) -> Item:
    """Convert the fields of one line to an instance in pixels. Its ``number`` is the class number in the file."""
    class_number, *values = (parse_number(field, 'a value') for field in fields)
    if class_number < 0 or not class_number.is_integer():
        raise BadRecord(f'the class is {fields[0]}, not a whole number from 0 up')
    if len(values) < 4 or len(values) % 2:
        raise BadRecord(f'it has {len(values)} numbers after the class. A box has 4, and a polygon 2 for each point')
    largest = max(values, key=abs)
    if abs(largest) > 2:
        raise BadRecord(f'{largest:g} is not a fraction of the image, as YOLO coordinates are')

    xs = [value * width for value in values[0::2]]
    ys = [value * height for value in values[1::2]]
    if len(values) == 4:
        centre_x, box_width = xs
        centre_y, box_height = ys
        box = [centre_x - box_width / 2, centre_y - box_height / 2, centre_x + box_width / 2, centre_y + box_height / 2]
        return dict(bbox=box, number=int(class_number), ignore_flag=0)
    polygon = []
    for x, y in zip(xs, ys, strict=True):
        polygon += [x, y]
    box = [min(xs), min(ys), max(xs), max(ys)]
    return dict(bbox=box, mask=[polygon], number=int(class_number), ignore_flag=0)


def _class_name(class_number: int, names: Sequence[str]) -> str:
    """Return the name of a class number. If there are no names, the number is the name."""
    if not names:
        return str(class_number)
    if class_number >= len(names):
        raise BadRecord(f'the class is {class_number}, but only the classes 0 to {len(names) - 1} have names')
    if not names[class_number]:
        raise BadRecord(f'the class is {class_number}, which has no name')
    return names[class_number]


@DATASETS.register_module()
class YOLOFolderDataset(FolderBoxDataset):
    """A dataset of YOLO text files. As in YOLO, an image with no label file has no objects.

    ``data_prefix`` names the folders ``img`` and ``labels``. ``ann_file`` may list the images to use.

    Args:
        names: The class name of each number in the files. The default is the config's classes.
        boxes_only: Read the four numbers after the class as a box, and skip the rest, such as keypoints.
        background: Accept a folder that has no label files at all.
    """

    def __init__(
        self, names: Sequence[str] = (), boxes_only: bool = False, background: bool = False, **kwargs: Any
    ) -> None:
        self.names = names
        self.boxes_only = boxes_only
        self.background = background
        super().__init__(**kwargs)

    def read(self) -> list[Item]:
        """Read every image of the folder."""
        pairs = []
        for image, label_file in self.pairs('labels', {'.txt'}):
            if label_file is None and self.skip_unlabelled:
                continue
            # A text file with no image is a list of classes or a note, unless it holds labels.
            if is_missing(image) and not self.ann_file and not (label_file and _is_yolo(label_file)):
                continue
            pairs.append((image, label_file))
        has_labels = any(label_file for _, label_file in pairs)
        if pairs and not has_labels and not self.background:
            raise UserError(f'{self.data_prefix["labels"]}: no label file for any of the {len(pairs):,} images.')
        return [self._read_item(image, label_file) for image, label_file in pairs]

    def classes_in(self, items: list[Item]) -> list[str]:
        """Return the config's classes. If it has none, return the numbers up to the highest one in use."""
        highest = -1
        for item in items:
            for instance in item['instances']:
                highest = max(highest, instance['number'])
        if highest > _MAX_CLASS_NUMBER:
            folder = self.data_prefix['labels']
            raise UserError(f'{folder}: the class number {highest} is over the limit of {_MAX_CLASS_NUMBER:,}.')
        return list(self._metainfo['classes']) or [str(class_number) for class_number in range(highest + 1)]

    def _read_item(self, image: Path, label_file: Path | None) -> Item:
        """Read the labels of one image."""
        height, width = size_or_zero(image)
        item: Item = dict(img_path=str(image), label_path=str(label_file), height=height, width=width, instances=[])
        if label_file is None:
            item['background'] = True
            return item

        names = self.names or self._metainfo['classes']
        for line_number, line in enumerate(read_text(label_file).splitlines(), 1):
            fields = line.split()
            if not fields:
                continue
            if self.boxes_only:
                fields = fields[:BOX_FIELDS]
            with label_error_context(label_file, f'line {line_number}'):
                instance = _read_line(fields, height, width)
                instance['category'] = _class_name(instance['number'], names)
            item['instances'].append(instance)
        return item


def _is_empty_label_file(data_files: DatasetFiles, path: Path) -> bool:
    """Return whether a text file is the label file of an image with no objects."""
    return path.name.lower() not in NAME_FILES and data_files.has_image(path) and not peek(path, 40).strip()


def _background_parts(data_files: DatasetFiles, labelled_parts: list[DataSource]) -> list[DataSource]:
    """Return a part for each training folder in ``data.yaml`` that has images but no labels."""
    labelled_folders = {data_files.root / part.arguments['data_prefix']['img'] for part in labelled_parts}
    labelled_or_above: set[Path] = set()
    for folder in labelled_folders:
        labelled_or_above.update(data_files.upwards(folder))

    parts = []
    for folder, split in data_files.declared.items():
        is_below_labelled = not labelled_folders.isdisjoint(data_files.upwards(folder))
        if folder in labelled_or_above or is_below_labelled:
            continue
        if split == 'train' and folder.is_dir() and files_below(folder):
            data_prefix = dict(img=data_files.relative(folder), labels=data_files.relative(folder))
            parts.append(DataSource(split, dict(data_prefix=data_prefix, background=True)))
    return parts


def _names_of_each_part(data_files: DatasetFiles, parts: list[DataSource]) -> list[tuple[list[str], str]]:
    """Return the class names of each part, and the file or option that gives them.

    The nearest folder above the labels that has a file of names decides. If there is none, all such files must agree.
    """
    if data_files.options.classes:
        return [(list(data_files.options.classes), '--classes') for _ in parts]
    names_by_file = name_lists(data_files)
    lists_by_folder: dict[Path, dict[Path, list[str]]] = defaultdict(dict)
    for path, names in names_by_file.items():
        lists_by_folder[path.parent][path] = names

    results = []
    for part in parts:
        nearest = names_by_file
        for folder in data_files.upwards(data_files.root / part.arguments['data_prefix']['labels']):
            if folder in lists_by_folder:
                nearest = lists_by_folder[folder]
                break
        results.append(agreed(data_files, nearest))
    return results


def _merge_names(names_of_parts: list[list[str]]) -> list[str]:
    """Return the names of the first list, and then the new names of the others. Empty names are dropped.

    A name that the first list repeats stays repeated, so that ``init`` reports it.
    """
    merged = [name for name in names_of_parts[0] if name]
    known = set(merged)
    for names in names_of_parts[1:]:
        for name in names:
            if name and name not in known:
                merged.append(name)
                known.add(name)
    return merged


class Yolo(Format):
    """The YOLO format."""

    name = 'yolo'
    title = 'YOLO text'
    dataset = 'YOLOFolderDataset'
    tasks = BOX_AND_MASK_TASKS
    options = ('classes', 'columns')

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Find the text files that start with a YOLO label, and pair them with their images."""
        text_files = data_files.label_files({'.txt'})
        label_files = [path for path in text_files if _is_yolo(path)]
        if not label_files:
            return None
        label_files += [path for path in text_files if _is_empty_label_file(data_files, path)]
        layout = paired_layout(data_files, self.name, by_folder(data_files, label_files))
        if layout:
            layout.parts += _background_parts(data_files, layout.parts)
        return layout

    def prepare(self, data_files: DatasetFiles, layout: Layout) -> None:
        """Find the class names of each part, and decide how to read lines that are longer than a box."""
        boxes_only = should_read_boxes_only(data_files, layout)
        names_of_parts = []
        sources = []
        for names, source in _names_of_each_part(data_files, layout.parts):
            names_of_parts.append(names)
            if source and source not in sources:
                sources.append(source)

        layout.classes = _merge_names(names_of_parts)
        layout.classes_from = abridged(sources) or 'their numbers'
        if not layout.classes:
            layout.notes.append(
                'No file names the classes, so their numbers are used as names. To name them, give --classes NAME ...'
            )
        for part, names in zip(layout.parts, names_of_parts, strict=True):
            if names != layout.classes:
                part.arguments['names'] = tuple(names)
            if boxes_only:
                part.arguments['boxes_only'] = True

    def name_classes(
        self, data_files: DatasetFiles, layout: Layout, stats: DatasetStats, contents: PartContents
    ) -> None:
        """Name the classes, and tell the user if the polygons are really rotated boxes."""
        super().name_classes(data_files, layout, stats, contents)
        instances = []
        for _, items in contents:
            for item in items:
                instances += item['instances']
        if instances and all(_is_rotated_box(instance) for instance in instances):
            layout.notes.append(
                'Every polygon is a rectangle, as in rotated boxes (OBB). --task instances learns them as masks, '
                'and --task detection as the upright boxes around them.'
            )


FORMAT = Yolo()
