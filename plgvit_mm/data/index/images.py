"""Describes the images that are in a data folder now: their paths, their hashes and the hashes of their labels."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..datasets.folder import Item
from ..splits.assignment import dataset_location
from .hashes import file_hash, file_stamp, short_hash
from .records import Entry, State


@dataclass(slots=True, eq=False)
class FoundImage:
    """A labelled image on the disk. The attributes that it shares with :class:`Entry` have the same meaning.

    Attributes:
        source: The index of its source of labels in the data folder.
        item: Its dataset's record.
    """

    folder: int
    source: int
    item: Item
    path: str
    hash: str
    stamp: str
    label_source: str
    label_hash: str
    mask_stamp: str

    def entry(self, split: str | None, state: State) -> Entry:
        """Return the record that an index keeps of this image."""
        labels = (self.label_source, self.label_hash)
        return Entry(self.folder, self.path, self.hash, split, state, *labels, self.stamp, self.mask_stamp)


class ImageDescriber:
    """Hashes images and their labels. A file is read only if it differs from what an index has recorded.

    Args:
        entries: The records of an index, if there is one.
    """

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._hash_of_stamp: dict[tuple[str, str], str] = {}  # by a file's path and its stamp
        for entry in entries:
            self._hash_of_stamp[entry.path, entry.stamp] = entry.hash
            if entry.mask_stamp:
                self._hash_of_stamp[entry.label_source, entry.mask_stamp] = entry.label_hash

    def describe(
        self, root: Path, folder: int, source: int, arguments: dict[str, Any], items: list[Item], classes: Sequence[str]
    ) -> list[FoundImage]:
        """Describe the images of one source of labels. An image whose file is missing is skipped.

        Args:
            root: The data folder.
            folder: Its index among the data folders.
            source: The index of the source in that folder.
            arguments: The source's dataset arguments.
            items: The source's records, from its dataset's ``read`` or ``load_data_list``.
            classes: The class name of each label in those records.
        """
        prefix = os.path.join(root, '')
        default_label_source = dataset_location(arguments)
        images = []
        for item in items:
            label_file = item.get('seg_map_path') or item.get('label_path')
            label_source = default_label_source
            if item.get('background'):
                label_source = ''
            elif label_file:
                label_source = _relative(label_file, prefix)

            path = _relative(item['img_path'], prefix)
            try:
                image_hash, stamp = self._hash_and_stamp(item['img_path'], path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            if 'seg_map_path' in item:
                label_hash, mask_stamp = self._hash_and_stamp(item['seg_map_path'], label_source)
            else:
                label_hash = _label_hash(item, classes)
                mask_stamp = ''
            images.append(
                FoundImage(folder, source, item, path, image_hash, stamp, label_source, label_hash, mask_stamp)
            )
        return images

    def _hash_and_stamp(self, file: str, relative_path: str) -> tuple[str, str]:
        stamp = file_stamp(file)
        key = (relative_path, stamp)
        if key not in self._hash_of_stamp:
            self._hash_of_stamp[key] = file_hash(file)
        return self._hash_of_stamp[key], stamp


def _relative(path: str, root_prefix: str) -> str:
    """Return a path from the data folder, with forward slashes. ``Path.relative_to`` is slow for 100,000 files."""
    relative = os.path.normpath(path).removeprefix(root_prefix)
    return relative.replace(os.sep, '/')


def class_names_in(item: Item, classes: Sequence[str]) -> list[str]:
    """Return an image's class, or the class of each of its objects. ``classes`` names the labels in its record."""
    if 'instances' in item:
        return [_class_name(instance, classes) for instance in item['instances']]
    if 'gt_label' in item:
        return [classes[item['gt_label']]]
    return [item['group']]


def _label_hash(item: Item, classes: Sequence[str]) -> str:
    """Hash an image's class or its boxes. Exporting the same labels in another order or format gives the same hash."""
    if 'instances' not in item:
        return short_hash(ascii(class_names_in(item, classes)).encode())

    objects = []
    for instance in (*item['instances'], *item.get('left_out', ())):
        corners = [round(value) for value in instance['bbox']]
        objects.append((_class_name(instance, classes), corners))
    if not objects:
        return ''
    return short_hash(ascii(sorted(objects)).encode())


def _class_name(instance: Mapping[str, Any], classes: Sequence[str]) -> str:
    if 'bbox_label' in instance:
        return classes[instance['bbox_label']]
    return instance['category']
