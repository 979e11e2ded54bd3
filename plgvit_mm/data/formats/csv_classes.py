"""The class of each image in a CSV file: in one column as on Kaggle, or as Roboflow's column of 0 and 1 per class."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from ...errors import UserError, abridged
from ..datasets.boxes import label_error_context
from ..datasets.folder import Item
from ..discovery.dataset_files import DatasetFiles, Layout
from ..discovery.notes import add_counted_note
from ..discovery.stats import DatasetStats
from ..file_index import name_parts
from .base import Format, PartContents
from .common import class_name
from .csv_boxes import box_columns
from .folders import ClassFolderDataset
from .label_table import CLASS_COLUMNS, LabelTable, Row, is_empty, previews_of_tables, read_table
from .listed_images import ImageLookup, layout_of_listings

_SET_FLAG = re.compile(r'1([.,]0+)?(e\+0+)?|true', re.IGNORECASE)
_CLEAR_FLAG = re.compile(r'0([.,]0+)?(e\+0+)?|false|', re.IGNORECASE)
_NO_CLASS_COLUMN = 'unlabeled'  # Roboflow's column for the images that have no class
_MAX_SHARE_WITH_SEVERAL = 0.2  # With more images that have several classes, that is no slip but the task.


def _other_columns(table: LabelTable) -> list[int]:
    """Return the columns that may hold classes: not the images, the splits, or the row numbers that pandas adds."""
    taken = (table.image_column, table.split_column())
    columns = []
    for index, title in enumerate(table.header):
        is_untitled = any(table.header) and (not title or title.startswith('Unnamed:'))
        has_content = any(row.cells[index] for row in table.rows)
        if index not in taken and not is_untitled and has_content:
            columns.append(index)
    return columns


def _is_flag(cell: str) -> bool:
    return bool(_SET_FLAG.fullmatch(cell) or _CLEAR_FLAG.fullmatch(cell))


def _class_columns(table: LabelTable) -> list[int]:
    """Return the one column of class names, or the columns of 0 and 1 for each class, or no columns."""
    others = _other_columns(table)
    flag_columns = [index for index in others if all(_is_flag(row.cells[index]) for row in table.rows)]
    titled = table.column(CLASS_COLUMNS)
    if any(table.header) and len(flag_columns) > 1:
        if titled is None and flag_columns == others:
            return flag_columns
        # The flags may lie beside other columns, and a class may itself be called "label" or "target".
        exactly_one_is_set = all(len(_set_flags(table, flag_columns, row)) == 1 for row in table.rows)
        if exactly_one_is_set and titled in (None, *flag_columns):
            return flag_columns
    if titled is None and len(others) != 1:
        return []

    column = others[0] if titled is None else titled
    names = [row.cells[column] for row in table.rows if not is_empty(row.cells[column])]
    if any(name.startswith(('[', '{')) for name in names):  # shapes, or several choices
        return []
    if titled is None and len(set(names)) > max(2, len(names) / 2):  # captions or measurements
        return []
    return [column]


def _set_flags(table: LabelTable, columns: Sequence[int], row: Row) -> list[str]:
    """Return the titles of the columns in which a row has a 1."""
    return [table.header[index] for index in columns if _SET_FLAG.fullmatch(row.cells[index])]


def _classes_of(table: LabelTable, columns: Sequence[int], row: Row) -> list[str]:
    """Return the class names that a row gives to its image."""
    if len(columns) == 1:
        cell = row.cells[columns[0]]
        names = [] if is_empty(cell) else [cell]
    else:
        names = [name for name in _set_flags(table, columns, row) if name.lower() != _NO_CLASS_COLUMN]
    with label_error_context(table.path, f'line {row.line}'):
        return [class_name(name) for name in names]


@DATASETS.register_module()
class CSVClassDataset(ClassFolderDataset):
    """A dataset whose classes are in the CSV file ``ann_file``, for the images below ``data_prefix['img']``.

    Args:
        subset: The split whose rows to read, if a column gives each row's split.

    Attributes:
        contradictory: The images that were left out because they have more than one class.
    """

    def __init__(self, subset: str | None = None, **kwargs: Any) -> None:
        self.subset = subset
        self.contradictory: list[Path] = []
        super().__init__(**kwargs)

    def read(self) -> list[Item]:
        """List the images that have exactly one class. The ``group`` of each is its class name."""
        table = read_table(Path(self.ann_file))
        columns = _class_columns(table)
        if not columns:
            raise UserError(f'{table.path}: no column holds class names. Give that column the title "label".')

        images = ImageLookup(self.data_prefix['img'])
        classes_by_image: dict[Path, set[str]] = defaultdict(set)
        for row in table.rows_of(self.subset):
            classes_by_image[images.path_of(row.cells[table.image_column])].update(_classes_of(table, columns, row))

        self.unlabelled = [image for image, names in classes_by_image.items() if not names]
        self.contradictory = [image for image, names in classes_by_image.items() if len(names) > 1]
        if len(self.contradictory) > max(1, _MAX_SHARE_WITH_SEVERAL * len(classes_by_image)):
            raise UserError(
                f'{table.path}: {len(self.contradictory):,} images, such as {self.contradictory[0].name}, have several '
                'classes, but a classifier learns one class for each image. Keep one class for each. '
                'If the rows are boxes, give their columns the titles xmin, ymin, xmax and ymax.'
            )
        items = []
        for image, names in classes_by_image.items():
            if len(names) == 1:
                items.append(dict(img_path=str(image), label_path=str(table.path), group=names.pop()))
        return items


def _folders_may_be_the_classes(data_files: DatasetFiles, table: LabelTable) -> bool:
    """Return whether a table's images are sorted into several folders that are not splits."""
    folders: set[Path] = set()
    for row in table.rows:
        folders.update(data_files.folders_of.get(name_parts(row.cells[table.image_column])[-1], ()))
    return len({folder.name for folder in folders if not data_files.named_split(folder)}) > 1


def _check_against_folders(data_files: DatasetFiles, table: LabelTable, columns: Sequence[int]) -> None:
    """Raise if an image lies in the folder of one class, while the table gives it another."""
    classes_of_rows = [_classes_of(table, columns, row) for row in table.rows]
    all_classes = {name for names in classes_of_rows for name in names}
    for row, names in zip(table.rows, classes_of_rows, strict=True):
        image_name = row.cells[table.image_column]
        folders = data_files.folders_of.get(name_parts(image_name)[-1], ())
        if len(names) != 1 or len(folders) != 1:
            continue
        folder_name = folders[0].name
        # Numbered folders are often no classes, although the classes are numbered too.
        if folder_name in all_classes and folder_name != names[0] and not folder_name.isdecimal():
            raise data_files.ambiguity_error(
                f'{image_name} is in the folder {folder_name}, but line {row.line} of '
                f'{data_files.relative(table.path)} gives it the class {names[0]!r}',
                'Say which is right, with --format folders or --format csv_classes',
            )


class CsvClasses(Format):
    """The format of classes in a CSV file."""

    name = 'csv_classes'
    title = 'CSV of classes'
    dataset = 'CSVClassDataset'
    tasks = ('classification',)
    weak = True
    sorts_classes = True
    least_classes = 2

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Make one part of each CSV file that gives classes, or of each split in it."""
        listings = []
        notes = []
        for preview in previews_of_tables(data_files):
            if box_columns(preview) or not _class_columns(preview):
                continue
            table = read_table(preview.path)
            columns = _class_columns(table)
            is_titled = len(columns) > 1 or table.column(CLASS_COLUMNS) is not None
            is_chosen = data_files.options.format == self.name
            if not columns or (not is_titled and not is_chosen and _folders_may_be_the_classes(data_files, table)):
                continue
            if not is_chosen:
                _check_against_folders(data_files, table, columns)
            listings += table.listings({row.line for row in table.rows if _classes_of(table, columns, row)})

            unused = [table.header[index] for index in _other_columns(table) if index not in columns]
            if unused:
                used = abridged(repr(table.header[index]) for index in columns)
                notes.append(
                    f'{data_files.relative(table.path)}: the classes are read from {used}, '
                    f'and not from {abridged(map(repr, unused), 5)}.'
                )
        layout = layout_of_listings(data_files, self.name, listings)
        if layout:
            layout.notes += notes
        return layout

    def name_classes(
        self, data_files: DatasetFiles, layout: Layout, stats: DatasetStats, contents: PartContents
    ) -> None:
        """Name the classes, and tell the user of the images that have more than one."""
        super().name_classes(data_files, layout, stats, contents)
        names = []
        for dataset, _ in contents:
            names += [image.name for image in dataset.contradictory]
        add_counted_note(stats, 'images have more than one class, and are left out', names)


FORMAT = CsvClasses()
