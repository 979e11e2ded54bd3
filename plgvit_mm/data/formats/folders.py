"""Labels for classification: one folder per class."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import permutations
from pathlib import Path

import numpy as np
from mmengine.registry import DATASETS

from ...errors import UserError, abridged, class_mismatch
from ..datasets.folder import FolderDataset, Item
from ..discovery.dataset_files import DatasetFiles, DataSource, Layout, stem_of
from ..discovery.path_words import IMAGE_WORD, is_only, split_in, words
from ..discovery.unread_labels import mentions_images
from ..file_index import nfc
from ..images import files_below
from ..mask_files import looks_like_mask
from .base import Format

# A folder that holds one recording or one upload rather than one class, such as `batch_3` or `2024-05-01`.
_BATCH_NAME = re.compile(
    r'(batch|group|part|set|fold|seq(uence)?|vid(eo)?|cam(era)?|day|run|clip|session|upload)\W?_?\d+'
    r'|\d{4}\W?\d\d\W?\d\d'
)


@DATASETS.register_module()
class ClassFolderDataset(FolderDataset):
    """A dataset in which each folder in ``data_prefix['img']`` is named after the class of its images.

    A split does not need to have every class.
    """

    def read(self) -> list[Item]:
        """List the images. The ``group`` of each is its class name."""
        folder = self.data_prefix['img']
        items = []
        self.unlabelled = []
        for path in files_below(folder):
            parts = path.relative_to(folder).parts
            if len(parts) == 1:
                self.unlabelled.append(path)
            else:
                items.append(dict(img_path=str(path), group=nfc(parts[0])))
        return items

    def classes_in(self, items: list[Item]) -> list[str]:
        """Return the sorted class names of some items."""
        return sorted({item['group'] for item in items})

    def labels_in(self, item: Item) -> Collection[str]:
        """Return the one class name of an item."""
        return [item['group']]

    def load_data_list(self) -> list[Item]:
        """Return the images of this split, each with its ``gt_label``."""
        folder = Path(self.data_prefix['img'])
        items = self.read()
        labels = {nfc(name): label for label, name in enumerate(self._metainfo['classes'])}
        folder_names = self.classes_in(items)
        for name in folder_names:
            if name not in labels:
                raise UserError(f'{folder / name}: unknown class. {class_mismatch(labels, folder_names)}')
        items = self.take_share(items)
        if not items:
            raise UserError(f'{folder}: no usable image in this split.')
        return [dict(img_path=item['img_path'], gt_label=labels[item['group']]) for item in items]

    def get_cat_ids(self, idx: int) -> list[int]:
        """Return the label of one image in a list, as MMEngine's ``ClassBalancedDataset`` expects."""
        return [self.get_data_info(idx)['gt_label']]

    def get_gt_labels(self) -> np.ndarray:
        """Return the labels of all images, as MMPreTrain's datasets do."""
        return np.array([self.get_cat_ids(index)[0] for index in range(len(self))])


def _common_folder(files: Iterable[Path]) -> Path:
    """Return the deepest folder that contains all the files."""
    folders = {path.parent for path in files}
    return Path(os.path.commonpath(list(folders)))


def _images_by_subfolder(data_files: DatasetFiles, folder: Path) -> dict[Path, list[Path]]:
    """Return the images at any depth below each direct subfolder of ``folder``."""
    depth = len(folder.parts)
    images_by_name = defaultdict(list)
    for path in data_files.photos:
        if len(path.parts) > depth + 1 and path.parts[:depth] == folder.parts:
            images_by_name[path.parts[depth]].append(path)
    return {folder / name: images for name, images in images_by_name.items()}


def _pairing_key(image: Path) -> tuple[str, ...] | str:
    """Return what an image's name would share with its mask's: the numbers in it, or else the whole stem."""
    numbers = tuple(word for word in words(image.stem) if word.isdecimal())
    return numbers or stem_of(image)


def _masks_objection(images_by_folder: dict[Path, list[Path]]) -> str | None:
    """Return a reason if one folder seems to hold the masks of the photos in another."""
    if len(images_by_folder) > 4:
        return None
    keys = {}
    holds_masks = {}
    for folder, images in images_by_folder.items():
        keys[folder] = {_pairing_key(image) for image in images}
        holds_masks[folder] = all(looks_like_mask(image) for image in images[:3])
    for masks, photos in permutations(images_by_folder, 2):
        if not holds_masks[masks] or holds_masks[photos]:
            continue
        in_both = keys[masks] & keys[photos]
        in_either = keys[masks] | keys[photos]
        if len(in_both) >= 0.9 * len(in_either):
            return f'{masks.name} seems to hold the masks of {photos.name}'
    return None


def _is_only_a_split(name: str) -> bool:
    """Return whether a name says nothing but a split, as ``test``, ``val2017`` and ``train_images`` do."""
    others = [word for word in words(name) if not split_in(word) and not word.isdecimal()]
    return bool(split_in(name)) and all(word in ('set', 'data') or IMAGE_WORD.fullmatch(word) for word in others)


def _are_split_folders(folders: Collection[Path]) -> bool:
    """Return whether some folders divide the images into splits. One folder ``train`` or ``valid`` may be a class."""
    plain_splits = {split_in(folder.name) for folder in folders if _is_only_a_split(folder.name)}
    all_splits = {split_in(folder.name) for folder in folders}
    return len(plain_splits) > 1 or (len(all_splits) > 1 and None not in all_splits)


def _holds_classes(folders: Collection[Path]) -> bool:
    """Return whether the subfolders of a split are classes. Those in ``test/test`` and ``test/images`` are not."""
    return any(not _is_only_a_split(folder.name) and not is_only(IMAGE_WORD, folder.name) for folder in folders)


def _names_objection(folders: Iterable[Path]) -> str | None:
    """Return a reason if the folders are named like image folders, splits or batches."""
    names = [folder.name for folder in folders]
    has_image_folder = any(is_only(IMAGE_WORD, name) for name in names)
    all_splits_or_batches = all(split_in(name) or _BATCH_NAME.fullmatch(name.lower()) for name in names)
    if has_image_folder or all_splits_or_batches:
        return f'{abridged(names)} do not look like class names'
    return None


def _split_objection(folders: Iterable[Path]) -> str | None:
    """Return a reason if a folder among the classes, such as ``test``, is probably a split."""
    for folder in folders:
        if _is_only_a_split(folder.name) and folder.name.lower() not in ('train', 'valid'):
            return f'{folder.name} looks like a split'
    return None


def _label_files_objection(data_files: DatasetFiles) -> str | None:
    """Return a reason if some files seem to hold labels in an unknown format."""
    files = data_files.files(('.json', '.xml', '.txt', '.csv'))
    if len(files) > max(10, len(data_files.images) / 4):
        return f'{len(files):,} files such as {data_files.relative(files[0])} may hold labels in an unsupported format'
    for path in files:
        if split_in(path.stem) and path.suffix.lower() == '.txt':  # the list of a split's images
            continue
        if data_files.has_image(path) or mentions_images(data_files, path):
            return f'{data_files.relative(path)} may hold labels in an unsupported format'
    return None


class ClassFolders(Format):
    """The format of one folder per class."""

    name = 'folders'
    title = 'one folder per class'
    dataset = 'ClassFolderDataset'
    tasks = ('classification',)
    weak = True
    sorts_classes = True
    least_classes = 2

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Find the class folders, which may lie inside one folder per split."""
        top = _common_folder(data_files.photos)
        subfolders = _images_by_subfolder(data_files, top)
        # A folder named `train` is a split only if its images are in subfolders. Otherwise it is a class.
        has_splits = any(
            data_files.named_split(folder) and images[0].parent != folder for folder, images in subfolders.items()
        )

        parts = []
        if has_splits:
            for split_folder, images in subfolders.items():
                # The classes may lie deeper, as in seg_train/seg_train/forest.
                folder = _common_folder(images)
                if len(_images_by_subfolder(data_files, folder)) <= 1:
                    folder = split_folder
                class_folders = _images_by_subfolder(data_files, folder)
                if _holds_classes(class_folders) and not _are_split_folders(class_folders):
                    parts.append(
                        DataSource(
                            data_files.named_split(split_folder),
                            dict(data_prefix=dict(img=data_files.relative(folder))),
                        )
                    )
        elif subfolders and not _are_split_folders(subfolders):
            parts.append(DataSource(None, dict(data_prefix=dict(img=data_files.relative(top)))))
        if not parts:
            return None
        return Layout(self.name, parts, classes_from="the folders' names")

    def objection(self, data_files: DatasetFiles, layout: Layout, task: str | None) -> str | None:
        """Object if the folders do not seem to be classes, with fewer doubts if the user asked for classification."""
        reason = None if task else _label_files_objection(data_files)
        for part in layout.parts:
            if reason:
                break
            images_by_folder = _images_by_subfolder(data_files, data_files.root / part.arguments['data_prefix']['img'])
            reason = _split_objection(images_by_folder)
            if not reason and not task:
                reason = _names_objection(images_by_folder) or _masks_objection(images_by_folder)
        if not reason:
            return None
        return f'Its folders are not used as classes, because {reason}. If they are classes, give --format folders'


FORMAT = ClassFolders()
