"""The datasets that read one split of an index, or a whole folder that no index records."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from ...errors import UserError
from ..discovery.manifest import SPLITS
from ..discovery.scan import plan_splits
from ..index.building import build_index
from ..index.folders import record_of, scan_again, with_current_names, with_current_sources
from ..index.images import FoundImage, ImageDescriber
from ..index.matching import Changes, Matches, has_lost_its_label_file, match_images
from ..index.records import DataFolder, Index, read_index, renamed_classes
from .by_name import ByNameDataset


@DATASETS.register_module()
class WholeFolderDataset(ByNameDataset):
    """Every labelled image of one folder, whatever its split.

    Args:
        folder: The fields of the folder's :class:`DataFolder`.
        **kwargs: The arguments of :class:`ByNameDataset`.
    """

    def __init__(self, folder: Mapping[str, Any], **kwargs: Any) -> None:
        fields: dict[str, Any] = dict(folder, root=Path(folder['root']))
        self._folder = DataFolder(**fields)
        super().__init__(**kwargs)

    def select_images(self) -> list[FoundImage]:
        """Return each labelled image once."""
        return match_images([], self.read_folders([self._folder], ImageDescriber())).new


@DATASETS.register_module()
class IndexedDataset(ByNameDataset):
    """One split of the index that ``plgvit init`` writes. The labels are read from the user's own files.

    An image is known by its content, so it stays in its split under any name. An image that the index does not have is
    not used until ``plgvit init --update`` gives it a split.

    Args:
        index: The path of the index.
        split: ``'train'``, ``'val'`` or ``'test'``. If there are no test images, ``'test'`` gives those of ``'val'``.
        **kwargs: The arguments of :class:`ByNameDataset`. ``data_root`` replaces the recorded data folder.

    Attributes:
        split: The split that is really read, or ``'all'`` if ``data_root`` holds other images and has no splits.
        changes: How the split differs from the index.
    """

    def __init__(self, index: str, split: str, **kwargs: Any) -> None:
        if split not in SPLITS:
            raise UserError(f"IndexedDataset's split must be 'train', 'val' or 'test', not {split!r}.")
        self.index_path = Path(index)
        self.split = split
        self.changes = Changes()
        self._recorded_classes: list[str] = []
        super().__init__(**kwargs)

    def renamed_classes(self) -> dict[str, str]:
        """Return the new name of each recorded class that the config has replaced, at the same position."""
        return renamed_classes(self._recorded_classes, self._metainfo['classes'], self.skip_classes)

    def select_images(self) -> list[FoundImage]:
        """Return the images that the index has in this split and that are still there."""
        index = read_index(self.index_path)
        self._recorded_classes = index.classes
        folders = [with_current_names(folder) for folder in locate_folders(index, self.index_path, self.data_root)]
        describer = ImageDescriber(index.entries)
        try:
            images = self.read_folders(folders, describer)
        except UserError:
            # New images may have brought a new class. If a label file is faulty, the scan reports that again.
            folders = [with_current_sources(folder) for folder in folders]
            images = self.read_folders(folders, describer)
        if self.data_root and _is_other_data(index, images):
            return self._select_from_other_data(folders[0], index.val_fraction)
        return self._select_split(index, match_images(index.entries, images))

    def _select_split(self, index: Index, matches: Matches) -> list[FoundImage]:
        sizes = index.split_sizes()
        if self.split == 'test' and not sizes['test']:
            self.split = 'val'

        changes = Changes(recorded=sizes[self.split])
        changes.appeared = [image.item['img_path'] for image in matches.new]
        changes.known_folders = {os.path.dirname(image.item['img_path']) for image in matches.entry_of}
        for entry in matches.gone:
            if entry.split == self.split:
                changes.gone.append(str(self.folders[entry.folder].root / entry.path))
        selected = []
        for image, entry in matches.entry_of.items():
            if entry.state == 'used' and entry.split == self.split:
                changes.compare(image, entry)
                if not has_lost_its_label_file(image, entry):
                    selected.append(image)
        self.changes = changes

        if not selected:
            example = next(iter(changes.gone + changes.lost_label_file), self.folders[0].root)
            raise UserError(
                f'{self.index_path}: all {changes.recorded:,} images of the {self.split} split, or their labels, are '
                f'gone, such as {example}. Restore them. If you have moved them or exported them again, run '
                '`plgvit init --update CONFIG`.'
            )
        return sorted(selected, key=lambda image: (image.folder, image.source, image.path))

    def _select_from_other_data(self, folder: DataFolder, val_fraction: float) -> list[FoundImage]:
        """Read a ``data_root`` that has none of the recorded images. It keeps its own splits, if it has any."""
        scan = scan_again(folder)
        images = self.read_folders([record_of(scan)], ImageDescriber())
        [plan] = plan_splits([scan])
        if not plan.needs_draw:
            index = build_index([scan], [plan], val_fraction).index
            return self._select_split(index, match_images(index.entries, images))
        if self.split == 'train':
            raise UserError(
                f'{folder.root}: it has none of the images that {self.index_path} records, and no validation split. '
                'Write a config for it with `plgvit init`, or add it with `plgvit init --update CONFIG FOLDER`.'
            )
        self.split = 'all'
        return match_images([], images).new


def locate_folders(index: Index, index_path: Path, data_root: str | None) -> list[DataFolder]:
    """Return an index's folders, moved to ``data_root`` if that is given. Raise a ``UserError`` if one is missing."""
    folders = index.folders
    if data_root:
        if len(folders) > 1:
            raise UserError(
                f'--data-root {data_root}: {index_path} records {len(folders)} folders, so it is not clear which has '
                'moved. Give the new place with `plgvit init --update CONFIG FOLDER`.'
            )
        folders = [replace(folders[0], root=Path(os.path.abspath(data_root)))]
    for folder in folders:
        if not folder.root.is_dir():
            raise UserError(
                f'{folder.root}: the data folder was not found. Put it there, give its place with --data-root DIR, or '
                'record its new place with `plgvit init --update CONFIG DIR`.'
            )
    return folders


def _is_other_data(index: Index, images: list[FoundImage]) -> bool:
    """Return whether these are other images than the recorded ones. A resized copy has the same paths, and is not."""
    if {entry.hash for entry in index.entries} & {image.hash for image in images}:
        return False
    recorded_paths = {entry.path for entry in index.entries if entry.state != 'gone'}
    return recorded_paths != {image.path for image in images}
