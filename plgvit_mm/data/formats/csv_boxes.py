"""Boxes in a CSV file, one on each row, as TensorFlow, Roboflow, Kaggle, Open Images and Make Sense write them."""

import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.registry import DATASETS

from ...errors import UserError
from ..datasets.boxes import BadRecord, label_error_context
from ..datasets.folder import FolderBoxDataset, Item
from ..discovery.dataset_files import DatasetFiles, Layout
from .base import BOX_TASKS, Format
from .common import DEFAULT_CLASS, class_name, new_item
from .label_table import CLASS_COLUMNS, LabelTable, Row, is_empty, previews_of_tables, read_table
from .listed_images import ImageLookup, layout_of_listings
from .table_numbers import decimal_mark_of, read_coordinate

_LEFT = ('xmin', 'x1', 'left', 'bboxxmin', 'bboxleft', 'xtl')
_TOP = ('ymin', 'y1', 'top', 'bboxymin', 'bboxtop', 'ytl')
_RIGHT = ('xmax', 'x2', 'right', 'bboxxmax', 'xbr')
_BOTTOM = ('ymax', 'y2', 'bottom', 'bboxymax', 'ybr')
_CENTRE_X = ('xcenter', 'xcentre', 'centerx', 'centrex', 'cx', 'xc')
_CENTRE_Y = ('ycenter', 'ycentre', 'centery', 'centrey', 'cy', 'yc')
_WIDTH = ('bboxwidth', 'boxwidth', 'bboxw', 'w', 'width')
_HEIGHT = ('bboxheight', 'boxheight', 'bboxh', 'h', 'height')
_IMAGE_WIDTH = ('imagewidth', 'imgwidth', 'width')
_IMAGE_HEIGHT = ('imageheight', 'imgheight', 'height')

_NUMBER = re.compile(r'-?\d+([.,]\d+)?')
_WHOLE_NUMBER = re.compile(r'[1-9]\d{0,8}(\.0+)?')
_MAX_FRACTION = 1.5  # If no coordinate is larger, all are fractions of the image.
_REVERSED_REMARK = 'boxes have their corners reversed, and are read the right way round'
_BOX_AND_NO_BOX_REMARK = 'images have both a row with a box and a row without one'


class _Form(Enum):
    """What the four numbers of a box are."""

    CORNERS = 'xmin, ymin, xmax, ymax'
    CORNER_AND_SIZE = 'xmin, ymin, w, h'
    CENTRE_AND_SIZE = 'x_center, y_center, w, h'


class _Columns(NamedTuple):
    """Where a table has its boxes.

    Attributes:
        form: What the numbers are.
        box: The indices of four columns, or of one that holds a list.
        category: The index of the class column, if there is one.
        is_assumed: Whether the titles leave the form open, as ``x`` and ``bbox`` do.
    """

    form: _Form
    box: list[int]
    category: int | None
    is_assumed: bool = False


# The titles of each form's columns, and whether they leave the form open.
_TITLES: Sequence[tuple[_Form, Sequence[Sequence[str]], bool]] = (
    (_Form.CORNERS, (_LEFT, _TOP, _RIGHT, _BOTTOM), False),
    (_Form.CENTRE_AND_SIZE, (_CENTRE_X, _CENTRE_Y, _WIDTH, _HEIGHT), False),
    (_Form.CORNER_AND_SIZE, (_LEFT, _TOP, _WIDTH, _HEIGHT), False),
    (_Form.CORNER_AND_SIZE, (('bboxx', 'x'), ('bboxy', 'y'), _WIDTH, _HEIGHT), True),
    (_Form.CORNER_AND_SIZE, (('bbox', 'box'),), True),
)


def box_columns(table: LabelTable) -> _Columns | None:
    """Return where a table has its boxes, or ``None`` if it has none."""
    if not any(table.header):  # Keras RetinaNet writes the image, two corners and the class, with no header.
        has_corners = any(all(map(_NUMBER.fullmatch, row.cells[1:5])) for row in table.rows)
        if len(table.header) == 6 and table.image_column == 0 and has_corners:
            return _Columns(_Form.CORNERS, [1, 2, 3, 4], category=5)
        return None
    for form, titles, is_assumed in _TITLES:
        indices = [table.column(names) for names in titles]
        present = [index for index in indices if index is not None]
        if len(present) == len(titles):
            return _Columns(form, present, table.column((*CLASS_COLUMNS, 'name', 'object', 'type')), is_assumed)
    return None


def _box_cells(row: Row, columns: _Columns) -> list[str]:
    """Return the four numbers of a row as text, or none if the row says that its image has no objects."""
    cells = [row.cells[index] for index in columns.box]
    if len(cells) == 1:
        cells = re.split(r'[\s,;]+', cells[0].strip('[]() '))
    return [] if all(map(is_empty, cells)) else cells


def _decimal_mark(rows: list[Row], columns: _Columns) -> str | None:
    """Return the decimal mark of a table's boxes, if their numbers show it."""
    if len(columns.box) == 1:  # In a list, commas separate the numbers.
        return '.'
    cells = []
    for row in rows:
        cells += _box_cells(row, columns)
    return decimal_mark_of(cells)


def _to_corners(numbers: Sequence[float], form: _Form) -> list[float]:
    if len(numbers) != 4:
        raise BadRecord(f'the box has {len(numbers)} numbers, not 4')
    if form is _Form.CORNERS:
        return list(numbers)
    x, y, width, height = numbers
    if form is _Form.CENTRE_AND_SIZE:
        x -= width / 2
        y -= height / 2
    return [x, y, x + width, y + height]


def _add_box(item: Item, row: Row, columns: _Columns, decimal_mark: str | None) -> None:
    """Add a row's box to the instances of its image."""
    numbers = [read_coordinate(cell, decimal_mark) for cell in _box_cells(row, columns)]
    x1, y1, x2, y2 = _to_corners(numbers, columns.form)
    if x1 > x2 or y1 > y2:
        item['remarks'].append(_REVERSED_REMARK)
    name = DEFAULT_CLASS
    if columns.category is not None:
        cell = row.cells[columns.category]
        name = class_name('' if is_empty(cell) else cell)
    box = [min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)]
    item['instances'].append(dict(bbox=box, category=name, ignore_flag=0))


def _scale_fractions(items: Sequence[Item]) -> bool:
    """Convert the boxes to pixels if all are given as fractions of their images. Return whether they were."""
    for item in items:
        if any(max(instance['bbox']) > _MAX_FRACTION for instance in item['instances']):
            return False
    for item in items:
        scale = [item['width'], item['height']] * 2
        for instance in item['instances']:
            instance['bbox'] = np.multiply(instance['bbox'], scale).round(4).tolist()
    return True


def _check_assumed_form(path: Path, items: Sequence[Item], form: _Form) -> None:
    """Raise if so many boxes reach beyond their images that the numbers must mean something else."""
    fits = []
    for item in items:
        for instance in item['instances']:
            _, _, x2, y2 = instance['bbox']
            fits.append(not item['width'] or (x2 <= 1.05 * item['width'] and y2 <= 1.05 * item['height']))
    if fits.count(False) > len(fits) / 20:
        others = ', or '.join(other.value for other in _Form)
        raise UserError(
            f'{path}: read as {form.value}, {fits.count(False):,} of the {len(fits):,} boxes reach beyond their '
            f'images. Say what the numbers are with four columns that have the titles {others}.'
        )


def _use_stated_size(item: Item, table: LabelTable, columns: _Columns, row: Row) -> None:
    """Give a record the image size that its first row states, so that the checks notice a resized image."""
    sides = []
    for titles in (_IMAGE_WIDTH, _IMAGE_HEIGHT):
        column = table.column(titles)
        if column is None or column in columns.box or not _WHOLE_NUMBER.fullmatch(row.cells[column]):
            return
        sides.append(int(float(row.cells[column])))
    for instance in item['instances'][:1]:
        x1, y1, x2, y2 = instance['bbox']
        is_size_of_box = np.allclose(sides, [x2 - x1, y2 - y1], atol=1.5)
        if not is_size_of_box:
            item['width'], item['height'] = sides


@DATASETS.register_module()
class CSVBoxDataset(FolderBoxDataset):
    """A dataset whose boxes are in the CSV file ``ann_file``, for the images below ``data_prefix['img']``.

    Args:
        subset: The split whose rows to read, if a column gives each row's split.
    """

    def __init__(self, subset: str | None = None, **kwargs: Any) -> None:
        self.subset = subset
        super().__init__(**kwargs)

    def read(self) -> list[Item]:
        """Read every image that has a row. A row with an empty box marks an image that has no objects."""
        table = read_table(Path(self.ann_file))
        columns = box_columns(table)
        if columns is None:
            raise UserError(f'{table.path}: it has no columns for boxes, such as {_Form.CORNERS.value}.')
        decimal_mark = _decimal_mark(table.rows, columns)

        images = ImageLookup(self.data_prefix['img'])
        rows_by_image: dict[Path, list[Row]] = {}
        for row in table.rows_of(self.subset):
            rows_by_image.setdefault(images.path_of(row.cells[table.image_column]), []).append(row)

        items = []
        for image, rows in rows_by_image.items():
            item = new_item(image, table.path)
            rows_with_box = [row for row in rows if _box_cells(row, columns)]
            for row in rows_with_box:
                with label_error_context(table.path, f'line {row.line}'):
                    _add_box(item, row, columns, decimal_mark)
            if 0 < len(rows_with_box) < len(rows):
                item['remarks'].append(_BOX_AND_NO_BOX_REMARK)
            items.append(item)

        if not _scale_fractions(items):
            for item, rows in zip(items, rows_by_image.values(), strict=True):
                _use_stated_size(item, table, columns, rows[0])
        if columns.is_assumed:
            _check_assumed_form(table.path, items, columns.form)
        return items


class CsvBoxes(Format):
    """The format of boxes in a CSV file."""

    name = 'csv_boxes'
    title = 'CSV of boxes'
    dataset = 'CSVBoxDataset'
    tasks = BOX_TASKS
    weak = True  # Such a file is often made from the labels of another format that lie beside it.
    sorts_classes = True

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Make one part of each CSV file that has boxes, or of each split in it."""
        listings = []
        notes = []
        for preview in previews_of_tables(data_files):
            columns = box_columns(preview)
            if columns is None:
                continue
            table = read_table(preview.path)
            listings += table.listings({row.line for row in table.rows})
            name = data_files.relative(table.path)
            if columns.is_assumed:
                notes.append(f'{name}: each box is read as its left edge, its top edge, its width and its height.')
            if columns.category is None:
                notes.append(f'{name} has no column "class" or "label", so every box has the class {DEFAULT_CLASS!r}.')
        layout = layout_of_listings(data_files, self.name, listings)
        if layout:
            layout.notes += notes
        return layout


FORMAT = CsvBoxes()
