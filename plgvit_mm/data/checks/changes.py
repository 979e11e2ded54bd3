"""Reports how the data has changed since ``plgvit init`` recorded it, and says where a dataset's images are."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmengine.dataset import BaseDataset

from ...errors import abridged
from ..datasets.indexed import IndexedDataset
from ..images import files_below
from ..index.folders import image_folders
from ..index.matching import Changes
from .findings import Findings, Level

# A larger share of a split stops the run. Labels are also emptied on purpose, so more of that is tolerated.
_MAX_LOST_SHARE = 0.1
_MAX_EMPTIED_SHARE = 0.5
_UPDATE = '`plgvit init --update CONFIG`'


def check_changes(datasets: Iterable[BaseDataset], findings: Findings) -> None:
    """Report the images and labels that have gone, changed or appeared, in those datasets that have an index."""
    indexes_seen = set()
    for dataset in datasets:
        if not isinstance(dataset, IndexedDataset) or dataset.split == 'all':
            continue
        _report_split(dataset.split, dataset.changes, findings)
        if dataset.index_path not in indexes_seen:
            indexes_seen.add(dataset.index_path)
            _report_new_images(dataset, findings)


def _add_all(findings: Findings, level: Level, kind: str, paths: Sequence[object]) -> None:
    for path in paths:
        findings.add(level, kind, path)


def _report_split(split: str, changes: Changes, findings: Findings) -> None:
    lost_count = len(changes.gone) + len(changes.lost_label_file)
    level = Level.FATAL if lost_count > _MAX_LOST_SHARE * changes.recorded else Level.ERROR
    remedy = f'Restore them, or accept the loss with {_UPDATE}'
    _add_all(findings, level, f'Images of {split} that are gone, or whose labels are. {remedy}', changes.gone)
    _add_all(findings, level, f'Images of {split} whose label file is gone. {remedy}', changes.lost_label_file)

    level = Level.FATAL if len(changes.emptied) > _MAX_EMPTIED_SHARE * changes.recorded else Level.WARNING
    _add_all(findings, level, f'Images of {split} that have lost all their objects. {remedy}', changes.emptied)

    remedy = f'They are used as they are now. If that is intended, record it with {_UPDATE}'
    _add_all(findings, Level.WARNING, f'Images of {split} whose labels have changed. {remedy}', changes.relabelled)
    _add_all(findings, Level.WARNING, f'Images of {split} whose file has changed. {remedy}', changes.edited)


def _report_new_images(dataset: IndexedDataset, findings: Findings) -> None:
    remedy = f'They are not used until you run {_UPDATE}'
    _add_all(findings, Level.WARNING, f'New images. {remedy}', dataset.changes.appeared)

    reported = {os.path.dirname(path) for path in dataset.changes.appeared} | dataset.changes.known_folders
    for folder in dataset.folders:
        new_names = set(image_folders(folder.root, files_below(folder.root))) - set(folder.image_folders)
        paths = [folder.root / name for name in sorted(new_names) if str(folder.root / name) not in reported]
        _add_all(findings, Level.WARNING, f'New folders of images. {remedy}', paths)


def data_location(datasets: Iterable[BaseDataset]) -> str:
    """Return the absolute paths of the folders that some datasets read, as a phrase."""
    roots: list[Path] = []
    for dataset in datasets:
        if isinstance(dataset, IndexedDataset):
            roots += [folder.root for folder in dataset.folders]
        elif getattr(dataset, 'data_root', None) and '://' not in str(dataset.data_root):
            roots.append(Path(os.path.abspath(dataset.data_root)))
    return abridged(dict.fromkeys(roots), 5)
