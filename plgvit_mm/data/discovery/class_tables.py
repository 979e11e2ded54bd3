"""Parses a table that gives the class name of each mask value or colour.

Such tables have no standard form. All of these rows are understood::

    1, road
    road, 128, 64, 128
    128 64 128  road
    road:128,64,128::
    road;#804080
"""

import csv
import re

from ..file_index import nfc

MaskKey = int | tuple[int, ...]  # a mask value, or a colour as (red, green, blue)

_WHOLE_NUMBER = re.compile(r'\d{1,9}(\.0+)?')
_HEX_COLOUR = re.compile('#[0-9a-fA-F]{6}')
_CHANNEL_NAME = re.compile('r(ed)?|g(reen)?|b(lue)?', re.IGNORECASE)
# A colon, a comma, a tab, or spaces next to a number. Other spaces may be part of a name.
_LOOSE_SEPARATOR = re.compile(r'[:,\t]|(?<=\d) +| +(?=\d+\b)')


def parse_class_table(text: str) -> dict[MaskKey, str]:
    """Return the name of each value or colour, in the order of the rows. Text that is no table gives nothing."""
    header: list[str] = []
    table: dict[MaskKey, str] = {}
    row_count = 0
    for line in text.splitlines():
        if line.startswith('# '):
            continue
        cells = _split_cells(line)
        if not cells:
            continue
        if not table and _parse_row(cells, header=[]) is None:
            header = cells  # a title may come first, so the last line before the rows counts
            continue
        row = _parse_row(cells, header)
        if row is None:
            return {}
        key, name = row
        table[key] = name
        row_count += 1

    # Every row needs its own name: "class 1" and "class 2" in a plain list of names are no table.
    names_are_distinct = len(set(table.values())) == row_count
    keys_are_of_one_kind = len({type(key) for key in table}) == 1
    if row_count > 1 and names_are_distinct and keys_are_of_one_kind:
        return table
    return {}


def _split_cells(line: str) -> list[str]:
    """Cut a line at its most frequent delimiter, and drop the empty cells."""
    delimiter = max(',;|', key=line.count)
    if delimiter in line and ':' not in line:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = _LOOSE_SEPARATOR.split(line)
    return [cell.strip() for cell in cells if cell.strip()]


def _parse_row(cells: list[str], header: list[str]) -> tuple[MaskKey, str] | None:
    """Return a row's value or colour and its name, or ``None`` if the row lacks either."""
    numbers = []
    hex_colours = []
    names = []
    for cell in cells:
        if _WHOLE_NUMBER.fullmatch(cell):
            numbers.append(int(float(cell)))
        elif _HEX_COLOUR.fullmatch(cell):
            hex_colours.append(cell)
        else:
            names.append(cell)
    if not names:
        return None
    name = nfc(names[0])

    if hex_colours:
        return tuple(bytes.fromhex(hex_colours[0][1:])), name
    channel_order = [cell[0].lower() for cell in header if _CHANNEL_NAME.fullmatch(cell)]
    if len(numbers) >= 3 and sorted(channel_order) == ['b', 'g', 'r']:
        channels = dict(zip(channel_order, numbers[-3:], strict=True))
        return (channels['r'], channels['g'], channels['b']), name
    if len(numbers) in (3, 4):  # a colour, perhaps after an index
        return tuple(numbers[-3:]), name
    if len(numbers) == 1:
        return numbers[0], name
    return None
