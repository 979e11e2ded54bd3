"""Reads every labelled image of a folder that no config records, for a model whose classes are already fixed."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ...errors import UserError, abridged
from ..discovery.archives import is_archive, unpack
from ..discovery.class_names import name_lists
from ..discovery.dataset_files import DatasetFiles, DiscoveryOptions
from ..discovery.notes import note_remarks
from ..discovery.scan import scan_folder
from ..mask_files import IGNORED
from .folders import name_numbered_classes, record_of


@dataclass(frozen=True)
class NewFolder:
    """The result of :func:`read_new_folder`.

    Attributes:
        dataset: The config of a dataset with all labelled images. It lacks only a ``pipeline``.
        missing_classes: The folder's classes that the model does not have. Their labels are left out.
        notes: Sentences for the user about how the folder was read.
    """

    dataset: dict[str, Any]
    missing_classes: list[str]
    notes: list[str]


def read_new_folder(
    folder: str | os.PathLike[str],
    task: str,
    classes: Sequence[str],
    mask_values: Sequence[int] = (),
    options: DiscoveryOptions | None = None,
    labels: Sequence[Path] = (),
) -> NewFolder:
    """Find the labels of a folder in any format, and match their classes with a model's by name.

    Args:
        folder: The folder or ZIP file with the images and their labels. Its splits, if it has any, are all used.
        task: The name of the model's task.
        classes: The model's class names.
        mask_values: A segmenter's pixel value for each class. It is used if nothing in the folder names the values.
        options: How to read the folder, if that is ambiguous.
        labels: The files and folders in which to look for labels. Empty means everywhere.
    """
    root = Path(os.path.abspath(os.path.expanduser(folder)))
    if is_archive(root):
        root = unpack(root, root.parent)
    if not root.is_dir():
        raise UserError(f'{folder}: not a folder. Give the folder that holds the images and their labels.')
    data_files = DatasetFiles(root, labels, options)
    options = data_files.options
    if mask_values and options.ignore_value is None and not options.classes and not name_lists(data_files):
        # The model knows its values, so there is nothing to ask. Any other value is a class that it lacks.
        ignored = [] if IGNORED in mask_values else [IGNORED]
        data_files.options = replace(options, ignore_value=ignored)
    scan = scan_folder(data_files, task)
    name_numbered_classes(scan, classes, mask_values)
    note_remarks(scan.stats, scan.all_items())

    known = set(classes)
    missing_classes = [name for name in scan.stats.classes if name not in known]
    if len(missing_classes) == len(scan.stats.classes):
        raise UserError(
            f'{folder}: the model has none of its classes, and classes are matched by name.\n'
            f'  In the labels: {abridged(map(repr, missing_classes), 30)}\n'
            f'  In the model: {abridged(map(repr, classes), 30)}'
        )

    metainfo: dict[str, Any] = dict(classes=tuple(classes))
    if mask_values:
        metainfo['mask_values'] = tuple(mask_values)
    record = record_of(scan)
    dataset = dict(
        type='WholeFolderDataset',
        data_root=str(root),
        folder=dict(asdict(record), root=str(root), options={}, name_files={}, image_folders=[]),
        metainfo=metainfo,
        skip_classes=tuple(missing_classes),
        test_mode=True,
    )
    if task == 'instances':
        dataset['with_mask'] = True
    return NewFolder(dataset, missing_classes, scan.stats.notes)
