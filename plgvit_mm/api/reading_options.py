"""The options that say how to read an ambiguous folder of labelled images. ``init`` and ``test`` share them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from ..data.format_names import FormatName
from ..errors import UserError
from .options import File, Option
from .values import BOOLEAN, FILE, FOLDER, POSITIVE_INTEGER, Choice, FilePath, Integer, ListOf, Text

if TYPE_CHECKING:
    from ..data.discovery.dataset_files import DiscoveryOptions

READING = 'how to read the folder (the command asks for these when it needs them)'  # the title of the group in --help

_LABEL_PATHS = ListOf(FilePath('PATH'), 'a list of paths', may_be_empty=True)
_IMAGE_FOLDERS = ListOf(FOLDER, 'a list of folders', may_be_empty=True)
_LIST_FILES = ListOf(FILE, 'a list of files', takes_none=True)
_CLASS_NAMES = ListOf(Text(), "a list of names, such as ['cat', 'dog']", may_be_empty=True)
_MASK_VALUES = ListOf(
    Integer('a mask value from 0 to 65535, or none', 0, 65535), 'a list of mask values from 0 to 65535', takes_none=True
)

Format = Annotated[str | None, Option(Choice(get_args(FormatName)), 'the label format', group=READING)]
Labels = Annotated[Sequence[File], Option(_LABEL_PATHS, 'use only these label files or folders', group=READING)]
Images = Annotated[Sequence[File], Option(_IMAGE_FOLDERS, 'use only these image folders', group=READING)]
Lists = Annotated[
    Sequence[File] | None,
    Option(_LIST_FILES, "the files that list each split's images, or a data.yaml; none uses no list", group=READING),
]
Classes = Annotated[
    Sequence[str], Option(_CLASS_NAMES, 'the class names for YOLO labels or masks, in order', group=READING)
]
IgnoreValue = Annotated[
    Sequence[int] | None, Option(_MASK_VALUES, 'the mask values that mean "unlabelled", or none', group=READING)
]
Columns = Annotated[
    str | None,
    Option(Choice(['boxes', 'polygons']), 'how to read YOLO lines with more than four coordinates', group=READING),
]
MaskBy = Annotated[
    str | None,
    Option(Choice(['colour', 'index']), 'what gives the class of a pixel in a mask with a palette', group=READING),
]
MaskCut = Annotated[
    int | None,
    Option(POSITIVE_INTEGER, 'read masks as foreground and background, cut at this brightness', group=READING),
]
UseCrowds = Annotated[bool, Option(BOOLEAN, 'treat crowds and difficult objects as ordinary objects', group=READING)]


def discovery_arguments(root: Path, flags: Mapping[str, Any]) -> tuple[list[Path], 'DiscoveryOptions']:
    """Return the label paths and the other options for reading a folder.

    Args:
        root: The absolute path of the folder.
        flags: The value of each option of this module, by the name of its parameter.
    """
    from ..data.discovery.dataset_files import DiscoveryOptions

    options = dict(flags)
    labels = _paths_inside(root, '--labels', options.pop('labels'))
    options['images'] = _paths_inside(root, '--images', options['images'])
    if options['lists'] is not None:
        options['lists'] = _paths_inside(root, '--lists', options['lists'])
    return labels, DiscoveryOptions(**options)


def _paths_inside(root: Path, flag: str, names: Sequence[File]) -> list[Path]:
    return [_path_inside(root, flag, name) for name in names]


def _path_inside(root: Path, flag: str, name: File) -> Path:
    """Find a path in the data folder. It may be given relative to that folder, or to the current one."""
    for candidate in (root / name, name):
        path = Path(os.path.abspath(candidate))
        if path.exists() and path.is_relative_to(root):
            return path
    raise UserError(f'{flag} {name}: no such file or folder in {root}.')
