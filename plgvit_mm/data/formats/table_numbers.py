"""Reads the numbers of a CSV file, which a spreadsheet may write as 1234.5, 1,234.5, 1.234,5 or 1 234,5."""

import re
import unicodedata
from collections.abc import Iterable

from ..datasets.boxes import BadRecord, parse_number

_AMBIGUOUS = re.compile(r'-?[1-9]\d{0,2}[.,]\d{3}')  # 1,048 and 1.048
_LAST_MARK = re.compile(r'.*([.,])\d+')
_WITH_THOUSANDS = re.compile(r'-?[1-9]\d{0,2}(?P<mark>[., ])\d{3}(?:[.,]\d+)?')


def _plain(cell: str) -> str:
    """Replace full-width digits and no-break spaces with ordinary ones."""
    return unicodedata.normalize('NFKC', cell)


def decimal_mark_of(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that some numbers use, or ``None`` if their marks may all separate thousands."""
    all_have_a_point = True
    for cell in map(_plain, cells):
        last_mark = _LAST_MARK.fullmatch(cell)
        if last_mark and not _AMBIGUOUS.fullmatch(cell):
            return last_mark[1]
        if '.' not in cell:
            all_have_a_point = False
    return '.' if all_have_a_point else None  # A program may write every number with three decimals.


def read_coordinate(cell: str, decimal_mark: str | None) -> float:
    """Convert a cell to a number, or raise a ``BadRecord``. ``decimal_mark`` comes from :func:`decimal_mark_of`."""
    text = _plain(cell)
    if decimal_mark is None and _AMBIGUOUS.fullmatch(text):
        raise BadRecord(f'{cell!r} may have decimals or a thousands separator. Save the numbers without separators')
    with_thousands = _WITH_THOUSANDS.fullmatch(text)
    if with_thousands and with_thousands['mark'] != decimal_mark:
        text = text.replace(with_thousands['mark'], '', 1)
    if decimal_mark == ',':
        text = text.replace(',', '.')
    return parse_number(text, 'a coordinate')
