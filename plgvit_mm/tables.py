"""Formats tables for the terminal."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_NO_WRAPPING = 10_000  # a console width that no table reaches


def format_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table as plain text. The first column is aligned left, and the others right."""
    table = Table(box=None, pad_edge=False)
    # A Text is printed as it is. In a str, rich would read the brackets of a file name as markup.
    table.add_column(Text(headers[0]))
    for header in headers[1:]:
        table.add_column(Text(header), justify='right')
    for row in rows:
        table.add_row(*[Text(cell) for cell in row])

    output = io.StringIO()
    Console(file=output, width=_NO_WRAPPING, color_system=None, force_jupyter=False).print(table)
    return '\n'.join(line.rstrip() for line in output.getvalue().splitlines())
