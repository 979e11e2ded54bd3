"""Reads a CSV file in which each row is about one image, as programs and spreadsheets write it.

The delimiter may be a comma, a semicolon, a tab or a bar. Titles above the header and empty rows are skipped.
"""

import csv
import io
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...errors import UserError
from ...files import read_text
from ..discovery.dataset_files import DatasetFiles
from ..discovery.path_words import split_in
from ..file_index import nfc
from ..images import IMAGE_SUFFIXES
from .common import peek_ascii
from .listed_images import Listing, spelling_on_disk

# Column names are compared in lower case, without spaces and punctuation. In each list, the best name comes first.
CLASS_COLUMNS = (
    *('classname', 'labelname', 'categoryname', 'class', 'label', 'labels', 'category', 'choice', 'species'),
    *('breed', 'diagnosis', 'target', 'classid', 'labelid', 'categoryid'),
)
_SPLIT_COLUMNS = ('split', 'subset', 'set', 'dataset', 'partition')
_IMAGE_COLUMN = re.compile('(image|img|file|photo|picture|frame)s?(file)?(name|path|id|url)?s?|path|fname')
_WEAK_IMAGE_COLUMNS = ('id', 'idcode', 'name')

_DELIMITERS = ',;\t|'
_FIRST_ROWS = 50
_EMPTY_CELLS = ('', 'NA', 'N/A', 'n/a', '#N/A', 'nan', 'NaN', 'null', 'NULL')
_IMAGE_ENDINGS = tuple(IMAGE_SUFFIXES)


class Row(NamedTuple):
    """One row below the header, with its line number in the file. Each cell is stripped."""

    line: int
    cells: list[str]


@dataclass
class LabelTable:
    """The content of a CSV file.

    Attributes:
        path: The file.
        header: The name of each column, as the file spells it. All are empty if the file has no header.
        rows: The rows, each with a cell for every column.
        image_column: The index of the column that names the images.
    """

    path: Path
    header: list[str]
    rows: list[Row]
    image_column: int

    def column(self, names: Collection[str]) -> int | None:
        """Return the index of the column that has the first of these names, other than the images' column."""
        keys = [_key(title) for title in self.header]
        for name in names:
            indices = [index for index, key in enumerate(keys) if key == name and index != self.image_column]
            if indices:
                return indices[0]
        return None

    def split_column(self) -> int | None:
        """Return the index of a column that says train, val or test in every row."""
        for name in _SPLIT_COLUMNS:
            column = self.column([name])
            if column is not None and all(split_in(row.cells[column]) for row in self.rows):
                return column
        return None

    def rows_by_split(self) -> dict[str | None, list[Row]]:
        """Group the rows by the split that they name. Without such a column, the one key is ``None``."""
        column = self.split_column()
        if column is None:
            return {None: self.rows}
        groups: dict[str | None, list[Row]] = defaultdict(list)
        for row in self.rows:
            groups[split_in(row.cells[column])].append(row)
        return groups

    def rows_of(self, subset: str | None) -> list[Row]:
        """Return the rows of one split, or all rows for ``None``."""
        if subset is None:
            return self.rows
        return self.rows_by_split().get(subset, [])

    def listings(self, rows_with_labels: Collection[int]) -> list[Listing]:
        """List the images of each split, from the rows that have these line numbers."""
        listings = []
        for subset, rows in self.rows_by_split().items():
            names = [row.cells[self.image_column] for row in rows if row.line in rows_with_labels]
            listings.append(Listing(self.path, list(dict.fromkeys(names)), subset))
        return listings


def is_empty(cell: str) -> bool:
    """Return whether a cell holds nothing, or a spreadsheet's word for nothing."""
    return cell in _EMPTY_CELLS


def _key(title: str) -> str:
    return re.sub('[^a-z0-9]', '', title.casefold())


def _names_an_image(cell: str) -> bool:
    return cell.lower().endswith(_IMAGE_ENDINGS)


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    """Yield the rows that are not empty."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            stripped = [nfc(cell.strip()) for cell in cells]
            if any(stripped):
                yield Row(reader.line_num, stripped)
    except csv.Error as error:
        raise UserError(f'{path}: line {reader.line_num}: not valid CSV: {error}.') from error


def _choose_delimiter(path: Path, text: str) -> str:
    """Return the delimiter that cuts the most of the first rows into the same number of cells."""

    def regularity(delimiter: str) -> tuple[int, int]:
        first_rows = itertools.islice(_rows(path, text[: 2**16], delimiter), _FIRST_ROWS)
        widths = Counter(len(row.cells) for row in first_rows if len(row.cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(_DELIMITERS, key=regularity)


def _find_header(rows: Sequence[Row]) -> int | None:
    """Return the index of the header among the first rows, or ``None`` if there is none."""
    candidates: list[int] = []
    for index, row in enumerate(rows[:_FIRST_ROWS]):
        if any(_names_an_image(cell) for cell in row.cells):
            titled = [earlier for earlier in candidates if _find_image_column(rows[earlier].cells, rows=[]) is not None]
            return max(titled or candidates, default=None)
        if sum(bool(cell) for cell in row.cells) > 1:
            candidates.append(index)
    for index in candidates:  # The images are named without their suffix.
        if _find_image_column(rows[index].cells, rows=[]) is not None:
            return index
    return None


def _find_image_column(header: list[str], rows: Sequence[Row]) -> int | None:
    """Return the column of file names with an image's suffix, or else the one whose title says that it names images."""
    titled = [index for index, title in enumerate(header) if _IMAGE_COLUMN.fullmatch(_key(title))]
    for index in [*titled, *range(len(header))]:
        if any(_names_an_image(row.cells[index]) for row in rows[:_FIRST_ROWS]):
            return index
    titled += [index for index, title in enumerate(header) if _key(title) in _WEAK_IMAGE_COLUMNS]
    return titled[0] if titled else None


def _without_margins(rows: list[Row], image_column: int) -> list[Row]:
    """Drop a row of units above the file names, and totals or remarks below them."""
    with_file_name = [index for index, row in enumerate(rows) if '.' in row.cells[image_column]]
    if len(with_file_name) <= len(rows) / 2:  # The images are named without their suffix.
        return rows
    end = len(rows)
    while end > with_file_name[-1] + 1 and rows[end - 1].cells[image_column]:
        end -= 1
    return rows[with_file_name[0] : end]


def _parse(path: Path, text: str) -> LabelTable | None:
    """Return the table in some text, or ``None`` if no column names images. A long row keeps its extra cells."""
    rows = list(_rows(path, text, _choose_delimiter(path, text)))
    header_index = _find_header(rows)
    if header_index is None:
        header = [''] * max((len(row.cells) for row in rows[:_FIRST_ROWS]), default=0)
    else:
        header = rows[header_index].cells
        rows = [row for row in rows[header_index:] if row.cells != header]  # Joined files repeat their header.
    for row in rows:
        row.cells.extend([''] * (len(header) - len(row.cells)))
    image_column = _find_image_column(header, rows)
    if image_column is None or len(header) < 2:
        return None
    return LabelTable(path, header, _without_margins(rows, image_column), image_column)


def read_table(path: Path) -> LabelTable:
    """Read a whole CSV file. Rows that only hold a comment are left out."""
    table = _parse(path, read_text(path))
    if table is None:
        raise UserError(f'{path}: no column names the images. Give one the title "filename".')
    rows = []
    for row in table.rows:
        if row.cells[0].startswith('#') and not any(_names_an_image(cell) for cell in row.cells):
            continue
        if any(row.cells[len(table.header) :]):
            raise UserError(f'{path}: line {row.line}: it has more cells than the header. Put such text in quotes.')
        if not row.cells[table.image_column]:
            raise UserError(f'{path}: line {row.line}: it names no image. Every row needs the name of its image.')
        rows.append(row)
    table.rows = rows
    return table


def previews_of_tables(data_files: DatasetFiles) -> list[LabelTable]:
    """Return the start of each CSV file that names images of the data folder. Unrelated files cause no error."""
    previews = []
    for path in data_files.label_files(('.csv', '.tsv')):
        if data_files.labels_one_image(path) or 'submission' in path.stem.lower():
            continue
        start = peek_ascii(path, 2**16)
        if len(start) == 2**16:
            start = start.rpartition(b'\n')[0] or start  # without a row that is cut off
        table = _parse(path, start.decode('utf-8-sig', errors='replace'))
        if table and any(spelling_on_disk(data_files, row.cells[table.image_column]) for row in table.rows):
            previews.append(table)
    return previews
