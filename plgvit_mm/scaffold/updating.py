"""Brings a config's index up to date with its data folders. Every recorded image keeps its split."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmengine.config import Config

from ..config.loading import SPLITS, datasets_of, load_config
from ..data.discovery.dataset_files import DatasetFiles
from ..data.discovery.scan import FolderScan, scan_folder
from ..data.discovery.stats import DatasetStats
from ..data.formats import FORMATS
from ..data.index.building import BuiltIndex
from ..data.index.folders import files_of, name_numbered_classes
from ..data.index.recording import extend_mask_values, record_dataset
from ..data.index.records import INDEX_SUFFIX, NO_FOLDER, DataFolder, Index, read_index, renamed_classes, write_index
from ..errors import UserError, abridged, counted
from ..files import atomic_write
from ..outputs import output_file
from ..tasks import task_for
from .editing import ConfigEditor
from .first_index import index_of_config
from .summary import describe_data, row

# Lists a folder's files, to be read with the flags that the user has given.
FolderLister = Callable[[Path], DatasetFiles]


@dataclass(frozen=True)
class Updated:
    """The result of ``init`` with ``update``. It can be used as the config's path, and printing it shows the summary.

    Attributes:
        config: The path of the config.
        index: The path of its index.
        found: The statistics of the dataset.
        added: The number of new images in each split that got any.
        gone: The paths of the recorded images that are no longer there.
        new_classes: The classes that were added to the config.
    """

    config: Path
    index: Path
    found: DatasetStats
    added: dict[str, int]
    gone: list[str]
    new_classes: list[str]

    def __fspath__(self) -> str:
        return str(self.config)

    def __str__(self) -> str:
        added = ', '.join(f'{count:,} {split}' for split, count in self.added.items())
        gone = f'{counted(len(self.gone), "image")}: {abridged(self.gone)}' if self.gone else 'none'
        changes = [
            'Changes (every image that was recorded before keeps its split)',
            row('New images', added or 'none'),
            row('Gone', gone),
            row('New classes', abridged(map(repr, self.new_classes), 12) or 'none'),
        ]
        paragraphs = [*describe_data(self.found), changes, [f'Note: {note}' for note in self.found.notes]]
        paragraphs.append([f'Updated {self.index.name}. Next, run: plgvit check {shlex.quote(str(self.config))}'])
        return '\n\n'.join('\n'.join(lines) for lines in paragraphs if lines)


def update_config(
    config: Path, roots: Sequence[Path], list_folder: FolderLister | None, val_fraction: float | None
) -> Updated:
    """Scan a config's data folders again, add further ones, and write the index and any new classes.

    Args:
        config: The config. If it has no index, it gets one with the splits that it has now.
        roots: The folders to add.
        list_folder: If the user gave flags on how to read a folder, applies them. They are for ``roots``, or for the
            recorded folders if there are none.
        val_fraction: A new share of images to hold out, if the user gave one.
    """
    cfg = load_config(config)
    editor = ConfigEditor(config)
    original_source = editor.source
    index_path = _index_path_of(cfg)
    if index_path:
        earlier = read_index(index_path)
    else:
        earlier = index_of_config(cfg)
        index_path = output_file(None, config.with_suffix(INDEX_SUFFIX))
        splits = [split for split in SPLITS if cfg.get(f'{split}_dataloader')]
        editor.use_index(index_path.name, splits, [FORMATS[earlier.folders[0].format].dataset])

    notes = _drop_missing_folders(earlier, roots)
    scans = _scan_folders(cfg, earlier, roots, list_folder)
    recorded = record_dataset(scans, val_fraction, earlier)
    recorded.stats.notes += notes
    new_classes = _add_new_classes(cfg, editor, earlier, recorded.built.index)

    # The config comes first: with the earlier index it would only have some classes too many.
    if editor.source != original_source:
        if not index_path.exists():
            write_index(index_path, recorded.built.index)
        with atomic_write(config.resolve()) as stream:
            stream.write(editor.source)
    write_index(index_path, recorded.built.index)
    gone = [entry.path for entry in recorded.built.gone]
    return Updated(config, index_path, recorded.stats, _added_counts(recorded.built), gone, new_classes)


def _index_path_of(cfg: Config) -> Path | None:
    for dataset in datasets_of(cfg, 'train'):
        if dataset.get('type') == 'IndexedDataset':
            return Path(dataset['index'])
    return None


def _drop_missing_folders(index: Index, new_roots: Sequence[Path]) -> list[str]:
    """Remove the folders that are no longer there, and return a note for each. Their images keep their records."""
    missing = [folder.root for folder in index.folders if not folder.root.is_dir()]
    if missing and not new_roots:
        raise UserError(
            f'{missing[0]}: the data folder was not found. Put it there, or give the folders to use from now on, as in '
            '`plgvit init --update CONFIG FOLDER`.'
        )
    number_of = {}
    remaining: list[DataFolder] = []
    for number, folder in enumerate(index.folders):
        if folder.root not in missing:
            number_of[number] = len(remaining)
            remaining.append(folder)
    index.folders = remaining
    index.entries = [entry._replace(folder=number_of.get(entry.folder, NO_FOLDER)) for entry in index.entries]
    return [f'{root} is no longer there, and is no longer used.' for root in missing]


def _scan_folders(
    cfg: Config, earlier: Index, new_roots: Sequence[Path], list_folder: FolderLister | None
) -> list[FolderScan]:
    """Scan the recorded folders, and then the new ones. Class numbers without names mean what they meant before."""
    task = task_for(cfg).name
    classes = cfg.metainfo['classes']
    renamed = renamed_classes(earlier.classes, classes, ())
    scans = []
    for folder in earlier.folders:
        if list_folder and (folder.root in new_roots or not new_roots):
            scan = scan_folder(list_folder(folder.root), task)
        else:
            scan = _scan_recorded_folder(folder, task)
        name_numbered_classes(scan, [renamed.get(name, name) for name in folder.classes], folder.mask_values)
        scans.append(scan)

    for root in new_roots:
        if any(_covers(scan, root) for scan in scans):
            continue
        scan = scan_folder(list_folder(root) if list_folder else DatasetFiles(root), task)
        name_numbered_classes(scan, classes, cfg.metainfo.get('mask_values', ()))
        scans.append(scan)
    return scans


def _covers(scan: FolderScan, root: Path) -> bool:
    """Return whether a scan has already read the labelled images of a folder."""
    if not root.is_relative_to(scan.data_files.root):
        return False
    prefix = os.path.join(root, '')
    return any(item['img_path'].startswith(prefix) for item in scan.all_items())


def _scan_recorded_folder(folder: DataFolder, task: str) -> FolderScan:
    """Scan a folder in its recorded format, or else in the one that it has been exported to since."""
    data_files = files_of(folder.root, folder.options)
    if FORMATS[folder.format].find(data_files) is not None:
        data_files.options = replace(data_files.options, format=folder.format)
    return scan_folder(data_files, task)


def _add_new_classes(cfg: Config, editor: ConfigEditor, earlier: Index, index: Index) -> list[str]:
    """Append the new classes to the config's, and return them. A class that the user has removed stays out."""
    classes = list(cfg.metainfo['classes'])
    skipped = set()
    for dataset in datasets_of(cfg, 'train'):
        skipped.update(dataset.get('skip_classes', ()))
    known = {*classes, *earlier.classes, *skipped}
    new_classes = [name for name in index.classes if name not in known]

    # The index keeps its class order, because a class that the user renames in the config is found by its position.
    renamed = renamed_classes(earlier.classes, classes, skipped)
    in_labels = set(index.classes)
    kept_order = [name if name in in_labels else renamed.get(name, name) for name in earlier.classes]
    index.classes = list(dict.fromkeys([*kept_order, *index.classes]))

    if not new_classes:
        return []
    metainfo: dict[str, object] = dict(classes=(*classes, *new_classes))
    if cfg.metainfo.get('mask_values'):
        metainfo['mask_values'] = tuple(
            extend_mask_values(cfg.metainfo['mask_values'], len(classes) + len(new_classes))
        )
    if not editor.set_metainfo(metainfo):
        raise UserError(
            f'{cfg.filename}: the labels have the new classes {abridged(map(repr, new_classes), 12)}, but this file '
            'does not list the classes itself. Run --update on the config that `plgvit init` wrote.'
        )
    return new_classes


def _added_counts(built: BuiltIndex) -> dict[str, int]:
    return {split: len(built.added[split]) for split in SPLITS if built.added[split]}
