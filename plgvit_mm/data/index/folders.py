"""Turns the scan of a data folder into its record, and keeps that record true when the folder is exported again."""

import os
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ...errors import abridged
from ..discovery.class_names import name_lists
from ..discovery.dataset_files import DatasetFiles, DiscoveryOptions
from ..discovery.scan import FolderScan, scan_folder
from ..formats import FORMATS
from .hashes import file_hash
from .records import DataFolder

_PATH_OPTIONS = ('labels', 'images', 'lists')
_UNNAMED = ('their numbers', 'their values')  # where the class names come from, if no file or flag gives any


def has_numbered_classes(format_name: str) -> bool:
    """Return whether a format's labels hold numbers or colours, to which another file or a flag gives names."""
    return 'classes' in FORMATS[format_name].options


def record_of(scan: FolderScan) -> DataFolder:
    """Return what an index keeps of a scanned folder."""
    data_files = scan.data_files
    return DataFolder(
        root=data_files.root,
        format=scan.layout.format,
        options=_stored_options(data_files),
        sources=[part.arguments for part in scan.layout.parts],
        classes=list(scan.stats.classes),
        mask_values=list(scan.stats.mask_values),
        ignore_values=list(scan.stats.ignore_values),
        name_files={data_files.relative(path): file_hash(path) for path in _name_files(scan)},
        image_folders=image_folders(data_files.root, data_files.images),
    )


def image_folders(root: Path, images: Sequence[Path]) -> list[str]:
    """Return the folders that hold these images, as sorted paths from ``root``."""
    folders = {os.path.dirname(path) for path in images}
    return sorted(Path(folder).relative_to(root).as_posix() for folder in folders)


def _name_files(scan: FolderScan) -> set[Path]:
    if not has_numbered_classes(scan.layout.format):
        return set()
    paths = set(name_lists(scan.data_files))
    table = scan.data_files.root / scan.layout.classes_from  # a table of colours is not among the lists of names
    if os.path.isfile(table):
        paths.add(table)
    return paths


def _stored_options(data_files: DatasetFiles) -> dict[str, Any]:
    """Return the options that the user gave, as JSON values with relative paths."""
    options: dict[str, Any] = {}
    if data_files.labels:
        options['labels'] = data_files.labels
    for option in fields(DiscoveryOptions):
        value = getattr(data_files.options, option.name)
        is_empty_default = option.default == () and not value
        if value != option.default and not is_empty_default:
            options[option.name] = value
    for name in _PATH_OPTIONS:
        if name in options:
            options[name] = [data_files.relative(path) for path in options[name]]
    return options


def files_of(root: Path, stored_options: dict[str, Any]) -> DatasetFiles:
    """List a folder's files, to be read with the options that an index has recorded."""
    options = dict(stored_options)
    for name in _PATH_OPTIONS:
        if name in options:
            options[name] = [root / path for path in options[name]]
    labels = options.pop('labels', ())
    return DatasetFiles(root, labels, DiscoveryOptions(**options))


def name_numbered_classes(scan: FolderScan, classes: Sequence[str], mask_values: Sequence[int]) -> None:
    """Give known names to a folder's class numbers or mask values, if nothing in the folder names them.

    Args:
        scan: The scanned folder, which is changed in place.
        classes: The class names, by number.
        mask_values: For semantic masks, the pixel value of each of those classes.
    """
    stats = scan.stats
    if stats.classes_from not in _UNNAMED:
        return
    name_of_number = dict(zip(mask_values or range(len(classes)), classes, strict=False))
    numbers = stats.mask_values or range(len(stats.classes))
    names = [name_of_number.get(number, str(number)) for number in numbers]
    if names == stats.classes or len(set(names)) < len(names):
        return
    renamed = dict(zip(stats.classes, names, strict=True))
    for item in scan.all_items():
        for instance in item.get('instances', ()):
            instance['category'] = renamed[instance['category']]
    stats.classes = names
    stats.notes[:] = [note for note in stats.notes if not note.startswith('No file names the classes')]
    pairs = abridged((f'{number} is {name!r}' for number, name in zip(numbers, names, strict=True)), 6)
    stats.notes.append(
        f'No file in {stats.root.name} names the classes, so {pairs}. If that is wrong, list them in a classes.txt.'
    )


def source_exists(folder: DataFolder, arguments: dict[str, Any]) -> bool:
    """Return whether the label file and the folders of one source of labels are still there."""
    names = [arguments.get('ann_file', ''), *arguments.get('data_prefix', {}).values()]
    return all((folder.root / name).exists() for name in names)


def with_current_names(folder: DataFolder) -> DataFolder:
    """Return a folder's record, after scanning the folder again if a file that names its classes has changed.

    An export in another class order has other numbers in its labels, and only that file tells what they mean.
    """
    for name, recorded_hash in folder.name_files.items():
        path = folder.root / name
        if not path.is_file() or file_hash(path) != recorded_hash:
            return with_current_sources(folder)
    return folder


def with_current_sources(folder: DataFolder) -> DataFolder:
    """Return a folder's record with the classes and the sources of labels that a new scan finds."""
    return replace(record_of(scan_again(folder)), image_folders=folder.image_folders)


def scan_again(folder: DataFolder) -> FolderScan:
    """Scan a recorded folder in the same format, and with the same options."""
    scan = scan_folder(files_of(folder.root, dict(folder.options, format=folder.format)))
    name_numbered_classes(scan, folder.classes, folder.mask_values)
    return scan
