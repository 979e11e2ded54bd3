"""Finds the files that name the classes, for the formats whose labels hold only numbers or colours."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...errors import UserError, abridged
from ...files import read_text
from ..file_index import nfc
from .class_tables import parse_class_table
from .dataset_files import DatasetFiles

NAME_FILES = ('classes.txt', 'class_names.txt', 'labels.txt', 'names.txt')
_TABLE_NAME = re.compile(r'class|label|colou?r|palette', re.IGNORECASE)
_MAX_TABLE_BYTES = 10**5


def name_lists(data_files: DatasetFiles) -> dict[Path, list[str]]:
    """Return the class names in each ``data.yaml``, ``classes.txt``, ``*.names`` or similar file.

    A name's index is its class number. A number that is not used has an empty name, such as a blank line.
    """
    lists = {manifest.path: manifest.names for manifest in data_files.manifests}
    for path in data_files.files(('.txt', '.names', '.labels')):
        if path.name.lower() in NAME_FILES or path.suffix != '.txt':
            lines = read_text(path).rstrip().splitlines()
            lists[path] = [nfc(line.strip()) for line in lines]
    return {path: names for path, names in lists.items() if any(names)}


def agreed(data_files: DatasetFiles, lists: Mapping[Path, list[str]]) -> tuple[list[str], str]:
    """Return the class names that several files share, and the first file's path. Raise if the files disagree.

    Both results are empty if there is no file.
    """
    if not lists:
        return [], ''
    path = _first_if_all_agree(data_files, lists)
    return lists[path], data_files.relative(path)


def listed_names(data_files: DatasetFiles) -> tuple[list[str], str]:
    """Return the class names that the whole folder uses, and the path of the file that lists them."""
    return agreed(data_files, name_lists(data_files))


def label_map(data_files: DatasetFiles, notes: list[str]) -> tuple[dict[Any, str], str]:
    """Find a table of classes, such as ``_classes.csv`` or ``labelmap.txt``.

    Args:
        data_files: The data folder's files.
        notes: Receives a note for each CSV file that is named like a table but cannot be used.

    Returns:
        The class name of each mask value or (red, green, blue) colour, and the table's path. Both are empty if there
        is no table.
    """
    tables = {}
    for path in data_files.files(('.csv', '.txt')):
        if not _TABLE_NAME.search(path.stem) or data_files.labels_one_image(path):
            continue
        if path.stat().st_size > _MAX_TABLE_BYTES:
            continue
        is_csv = path.suffix.lower() == '.csv'
        try:
            text = read_text(path)
        except UserError:
            if is_csv or path.name.lower() in NAME_FILES:
                raise
            continue  # any other text file may be unrelated
        table = parse_class_table(text)
        if table:
            tables[path] = table
        elif is_csv:
            notes.append(
                f'{data_files.relative(path)} is not used: each row needs its own name, and a value or a colour.'
            )
    if not tables:
        return {}, ''
    path = _first_if_all_agree(data_files, tables)
    return tables[path], data_files.relative(path)


def _first_if_all_agree(data_files: DatasetFiles, contents: Mapping[Path, object]) -> Path:
    first = next(iter(contents))
    if any(content != contents[first] for content in contents.values()):
        files = abridged(map(data_files.relative, contents))
        raise data_files.ambiguity_error(
            f'{files} name the classes differently', 'Give the names with --classes NAME ...'
        )
    return first
