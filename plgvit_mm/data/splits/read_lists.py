"""Reads a list file, such as ``train.txt``, which names one image on each line."""

import csv
from pathlib import Path

from ...files import read_text
from ..file_index import FileIndex

_MAX_CSV_CHARACTERS = 4096  # of a line. No path is longer, and the csv module refuses a very long cell


def read_lines(path: str | Path) -> list[str]:
    """Return the lines of a text file that are not blank, stripped."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_image_list(path: str | Path, index: FileIndex, tail: int | None = None) -> dict[str, Path | None]:
    """Look up the image on each line of a list file.

    Args:
        path: The list file. A line may have more columns, separated by spaces or commas.
        index: The images to look in.
        tail: If given, only this many parts at the end of each listed path count.

    Returns:
        Each line with its image, or with ``None`` if the index has none for it.
    """
    return {line: _find_image(line, index, tail) for line in read_lines(path)}


def _find_image(line: str, index: FileIndex, tail: int | None) -> Path | None:
    """Try the whole line, then its first word, then its first three CSV cells."""
    first_word = line.split()[0]
    cells = next(csv.reader([line[:_MAX_CSV_CHARACTERS]]))
    for name in dict.fromkeys([line, first_word, *cells[:3]]):
        parts = name.strip().replace('\\', '/').split('/')
        if tail:
            parts = parts[-tail:]
        image = index.find('/'.join(parts))
        if image:
            return image
    return None
