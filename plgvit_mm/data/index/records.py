"""What an index holds, and its file.

The file is JSON, with one line for each image so that version control shows what changed. Users store it, so the
names of its keys and columns must not change.
"""

import json
import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...errors import UserError
from ...files import read_json, write_text
from ..discovery.manifest import SPLITS
from ..formats import FORMATS

INDEX_SUFFIX = '.index'
NO_FOLDER = -1  # the folder of an image that is gone, together with its whole folder
_VERSION = 1

State = Literal['used', 'unused', 'gone']


@dataclass
class DataFolder:
    """Says how to read one data folder.

    Attributes:
        root: The folder, as an absolute path. The file holds it relative to the index.
        format: The name of its label format.
        options: The flags of ``init`` with which it was read, so that it can be read in the same way again.
        sources: The dataset arguments of each source of labels, with paths relative to ``root``.
        classes: The class names that its labels use.
        mask_values: For semantic masks, the pixel value of each class.
        ignore_values: For semantic masks, the pixel values that mean "unlabelled".
        name_files: The hash of each file that gives names to class numbers, such as ``data.yaml``.
        image_folders: Every subfolder that held images, whether they are used or not.
    """

    root: Path
    format: str
    options: dict[str, Any]
    sources: list[dict[str, Any]]
    classes: list[str]
    mask_values: list[int] = field(default_factory=list)
    ignore_values: list[int] = field(default_factory=list)
    name_files: dict[str, str] = field(default_factory=dict)
    image_folders: list[str] = field(default_factory=list)


class Entry(NamedTuple):
    """The record of one image.

    Attributes:
        folder: The index of its data folder in ``Index.folders``.
        path: Its path from that folder.
        hash: The hash of its file.
        split: ``'train'``, ``'val'`` or ``'test'``, or ``None`` if it has never been in a split.
        state: Whether it is used. An image that is gone keeps its split, in case it comes back.
        label_source: The file or folder that its labels come from, as a path from the data folder.
        label_hash: The hash of its labels, with classes by name. It is empty if the image has no objects.
        stamp: The stamp of its file. As long as that is the same, the file need not be hashed again.
        mask_stamp: The stamp of its semantic mask, if it has one.
    """

    folder: int
    path: str
    hash: str
    split: str | None
    state: State
    label_source: str = ''
    label_hash: str = ''
    stamp: str = ''
    mask_stamp: str = ''


@dataclass
class Index:
    """A recorded dataset.

    Attributes:
        folders: The data folders.
        classes: The class names of all folders, in the order in which they were first seen.
        val_fraction: The share of the images that is held out, in folders that have no validation split.
        entries: A record for each image.
    """

    folders: list[DataFolder]
    classes: list[str]
    val_fraction: float
    entries: list[Entry]

    def split_sizes(self) -> Counter[str]:
        """Count the images that each split uses, in the order train, val, test."""
        counts = Counter(entry.split for entry in self.entries if entry.state == 'used')
        return Counter({split: counts[split] for split in SPLITS if counts[split]})


def renamed_classes(recorded: Sequence[str], configured: Sequence[str], skipped: Collection[str]) -> dict[str, str]:
    """Return the new name of each recorded class that a config has replaced with another, at the same position."""
    kept_names = {*configured, *skipped}
    recorded_names = set(recorded)
    renamed = {}
    for old_name, new_name in zip(recorded, configured, strict=False):
        if old_name not in kept_names and new_name not in recorded_names:
            renamed[old_name] = new_name
    return renamed


def write_index(path: Path, index: Index) -> None:
    """Write an index atomically."""
    header = dict(
        version=_VERSION,
        classes=index.classes,
        val_fraction=index.val_fraction,
        folders=[dict(asdict(folder), root=_stored_root(folder.root, path)) for folder in index.folders],
        columns=Entry._fields,
    )
    lines = [f'{json.dumps(key)}: {json.dumps(value)},' for key, value in header.items()]
    rows = ',\n'.join(map(json.dumps, index.entries))
    write_text(path, '\n'.join(['{', *lines, '"images": [', rows, ']', '}', '']))


def _stored_root(root: Path, index_path: Path) -> str:
    """Return a data folder's path from the index. A folder on another disk or mount point keeps its absolute path."""
    index_folder = Path(os.path.abspath(index_path)).parent
    if root.is_relative_to(index_folder):
        return root.relative_to(index_folder).as_posix()
    index_folder = index_folder.resolve()  # `..` leads to the parent of the real folder, and not of a link to it
    if root.parts[:2] != index_folder.parts[:2]:
        return root.as_posix()
    return Path(os.path.relpath(root, index_folder)).as_posix()


def check_index_exists(path: str | Path) -> None:
    """Raise a ``UserError`` that says how to go on if an index is missing."""
    if not os.path.isfile(path):
        raise UserError(
            f"{path}: the index of the config's data is missing. `plgvit init` wrote it beside the config, and the "
            'two belong together. Copy it there, or give the config that lies beside it. To score a model on any '
            'labelled folder, run `plgvit test MODEL FOLDER`.'
        )


def read_index(path: str | Path) -> Index:
    """Read an index. Any failure is a ``UserError`` that names the file."""
    check_index_exists(path)
    content = read_json(path)
    try:
        if content['version'] > _VERSION:
            raise UserError(f'{path}: written by a newer plgvit-mm. Upgrade to open it.')
        return _parse_index(content, Path(os.path.abspath(path)).parent)
    except (KeyError, TypeError) as error:
        raise UserError(
            f'{path}: the index is damaged ({error}). Restore it, or write a new one with `plgvit init --force`.'
        ) from error


def _parse_index(content: dict[str, Any], index_folder: Path) -> Index:
    folders = []
    for stored in content['folders']:
        start = index_folder.resolve() if stored['root'].startswith('..') else index_folder
        root = Path(os.path.normpath(start / stored['root']))
        fields: dict[str, Any] = dict(stored, root=root)
        folder = DataFolder(**fields)
        if folder.format not in FORMATS:
            raise KeyError(folder.format)
        folders.append(folder)
    entries = [Entry(*row) for row in content['images']]
    for entry in entries:
        if entry.split not in (*SPLITS, None) or not NO_FOLDER <= entry.folder < len(folders):
            raise KeyError(entry.path)
    return Index(folders, content['classes'], content['val_fraction'], entries)
