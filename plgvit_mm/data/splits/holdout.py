"""Holds out validation images so that related images stay together and every class is in both splits.

A config without an index stores only the fraction, and the draw is repeated whenever its dataset is loaded. So any
change to these rules, including the keys that are hashed, would silently move images between such a config's splits.
"""

import hashlib
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from ..file_index import name_parts

Group = TypeVar('Group', bound=Hashable)  # identifies some images that must stay in the same split
Labels = Collection[Hashable]  # the classes that occur in an image or a group

MIN_SEQUENCES = 5  # whole sequences are held out only if there are at least this many
_MAX_CANDIDATES = 50  # groups that are compared when one is needed to bring a class into validation

# What augmentation tools add to a file name: Roboflow's hash, a prefix such as aug_3_, or suffixes such as _flip.
_COPY_MARK = re.compile(
    r'(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-f]+$|^aug(mented)?[_-](\d+[_-](?=.))?|'
    r'([_ -]+(aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rot(ated?)?|noisy?|blur(red)?|bright|copy|crop|tile|patch)'
    r'([_ -]?\d+){0,2})+$'
)
# The frame number after a video's name, as in clip_frame_12 and clip_mp4-12.
_FRAME_NUMBER = re.compile(r'(?<=.)([_-]frame[_-]?|[_.](mp4|avi|mov|mkv)[_-])\d+$')


def held_out(paths: Sequence[str], labels: Sequence[Labels], fraction: float, root: str) -> set[int]:
    """Choose the images to hold out for validation.

    Whole video sequences are held out if that gives a balanced split. Otherwise augmented copies of a photo stay in
    the same split, unless all images are copies of one photo. Identical files always stay in the same split.

    Args:
        paths: The image files.
        labels: The classes in each image.
        fraction: The share of the images to hold out.
        root: The data folder. Paths count from it, so that moving the folder does not change the split.

    Returns:
        The indices of the images to hold out.
    """
    originals = _first_identical_files(paths)
    file_keys = [name_parts(os.path.relpath(originals[path], root)) for path in paths]
    photo_keys = photo_keys_of(file_keys)
    sequence_keys = sequence_keys_of(photo_keys)

    indices: set[int] = set()
    if len(set(sequence_keys)) >= MIN_SEQUENCES:
        indices = _hold_out_by_key(sequence_keys, labels, fraction, only_if_balanced=True)
    if not indices:
        indices = _hold_out_by_key(photo_keys, labels, fraction)
    if not indices:
        indices = _hold_out_by_key(file_keys, labels, fraction)
    return indices


def _first_identical_files(paths: Sequence[str]) -> dict[str, str]:
    """Map each file to the first one with the same bytes. Only files of equal size are read."""
    by_size = defaultdict(list)
    for path in paths:
        size = os.path.getsize(path) if os.path.isfile(path) else path  # a missing file equals no other
        by_size[size].append(path)

    originals = {path: path for path in paths}
    first_with_digest: dict[bytes, str] = {}
    for same_size in by_size.values():
        if len(same_size) == 1:
            continue
        for path in same_size:
            digest = hashlib.sha256(Path(path).read_bytes()).digest()
            originals[path] = first_with_digest.setdefault(digest, path)
    return originals


def _remove_from_name(pattern: re.Pattern[str], parts: tuple[str, ...]) -> tuple[str, ...]:
    return (*parts[:-1], pattern.sub('', parts[-1]))


def photo_keys_of(file_keys: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Return for the parts of each image's path a key that all augmented copies of its photo share."""
    return [_remove_from_name(_COPY_MARK, key) for key in file_keys]


def sequence_keys_of(photo_keys: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Return for each image a key that all frames of its video share."""
    file_names = {key[-1] for key in photo_keys}
    if len(file_names) < len(set(photo_keys)) / 2:  # the folders repeat the same names, so each folder is a video
        return [key[:-1] for key in photo_keys]
    return [_remove_from_name(_FRAME_NUMBER, key) for key in photo_keys]


def _hold_out_by_key(
    keys: list[tuple[str, ...]], labels: Sequence[Labels], fraction: float, only_if_balanced: bool = False
) -> set[int]:
    """Group the images by their keys, and return the indices of the images in the groups that are held out."""
    sizes = Counter(keys)
    group_labels: dict[tuple[str, ...], set[Hashable]] = defaultdict(set)
    for key, image_labels in zip(keys, labels, strict=True):
        group_labels[key].update(image_labels)
    held = hold_out_groups(sizes, group_labels, fraction)
    if only_if_balanced and not is_balanced(sizes, group_labels, held, fraction):
        return set()
    return {index for index, key in enumerate(keys) if key in held}


def hold_out_groups(
    sizes: Mapping[Group, int],
    labels: Mapping[Group, Labels],
    fraction: float,
    decided: Mapping[Group, bool] | None = None,
) -> set[Group]:
    """Choose groups that make up about ``fraction`` of the images, with every class in both splits if possible.

    Args:
        sizes: The number of images in each group.
        labels: The classes in each group.
        fraction: The share of the images to hold out.
        decided: For each group that already has a split, whether it is held out.

    Returns:
        The groups to hold out. The result is empty only if no group can be spared.
    """
    draw = _StratifiedDraw(sizes, labels, decided or {})
    draw.cover_every_class()
    draw.fill_up_to(max(1, round(fraction * sum(sizes.values()))))
    if not draw.held and len(draw.groups) > 1:
        undecided = [group for group in draw.groups if group not in (decided or {})]
        return set(undecided[:1])
    return draw.held


class _StratifiedDraw(Generic[Group]):
    """Moves groups from training to validation, one at a time.

    Attributes:
        groups: All groups, shuffled by their hashes so that the order is the same on every machine.
        held: The groups that are in validation so far.
    """

    def __init__(
        self, sizes: Mapping[Group, int], labels: Mapping[Group, Labels], decided: Mapping[Group, bool]
    ) -> None:
        self._decided = decided
        self._sizes = sizes
        self._labels = labels
        self.groups = sorted(sizes, key=lambda group: hashlib.sha256(ascii(group).encode()).digest())
        self.held: set[Group] = set()
        self._held_images = 0
        self._held_labels: set[Hashable] = set()

        self._groups_with: dict[Hashable, list[Group]] = defaultdict(list)
        for group in self.groups:
            for label in labels[group]:
                self._groups_with[label].append(group)
        self._training_groups_with = Counter({label: len(groups) for label, groups in self._groups_with.items()})
        self._rarest_first = sorted(self._groups_with, key=lambda label: (len(self._groups_with[label]), str(label)))
        for group, is_held in decided.items():
            if is_held:
                self._hold(group)

    def cover_every_class(self) -> None:
        """Hold out a group for each class that validation lacks, starting with the rarest class."""
        for label in self._rarest_first:
            if label in self._held_labels:
                continue
            undecided = [group for group in self._groups_with[label] if group not in self._decided]
            candidates = [group for group in undecided[:_MAX_CANDIDATES] if self._can_hold(group)]
            if candidates:
                self._hold(max(candidates, key=self._count_new_labels))

    def fill_up_to(self, image_count: int) -> None:
        """Hold out more groups, from all classes in proportion, while that brings the total closer to the count."""
        for group in self._stratified_order():
            comes_closer = self._held_images + self._sizes[group] / 2 <= image_count
            if comes_closer and self._can_hold(group):
                self._hold(group)

    def _stratified_order(self) -> list[Group]:
        """Order the groups so that any start of the order has about the same share of every stratum.

        A stratum is the groups that have the same rarest class. The groups without labels form one more.
        """
        rarity = {label: rank for rank, label in enumerate(self._rarest_first)}
        strata = defaultdict(list)
        for group in self.groups:
            rarest = min((rarity[label] for label in self._labels[group]), default=-1)
            strata[rarest].append(group)

        position = {}
        for stratum in strata.values():
            held_first = sorted(stratum, key=lambda group: group not in self.held)
            for rank, group in enumerate(held_first):
                position[group] = (rank + 0.5) / len(stratum)
        return sorted(self.groups, key=lambda group: position[group])

    def _count_new_labels(self, group: Group) -> int:
        return len(set(self._labels[group]) - self._held_labels)

    def _can_hold(self, group: Group) -> bool:
        """Return whether training would still have some images, and all of its classes, without this group."""
        if group in self.held or group in self._decided or len(self.held) + 1 >= len(self.groups):
            return False
        return all(self._training_groups_with[label] > 1 for label in self._labels[group])

    def _hold(self, group: Group) -> None:
        self.held.add(group)
        self._held_images += self._sizes[group]
        self._held_labels.update(self._labels[group])
        self._training_groups_with.subtract(self._labels[group])


def is_balanced(sizes: Mapping[Group, int], labels: Mapping[Group, Labels], held: set[Group], fraction: float) -> bool:
    """Return whether both splits have the same classes, and the held-out share is within a factor 2 of ``fraction``."""
    train_labels: set[Hashable] = set()
    val_labels: set[Hashable] = set()
    for group in sizes:
        if group in held:
            val_labels.update(labels[group])
        else:
            train_labels.update(labels[group])
    if train_labels != val_labels:
        return False
    held_share = sum(sizes[group] for group in held) / sum(sizes.values())
    return fraction / 2 <= held_share <= 2 * fraction


def look_like_sequences(folders: Collection[str], files: Sequence[Sequence[str]]) -> bool:
    """Return whether folders look like video sequences, rather than categories such as kinds of defect.

    They do if their names differ only in numbers, or if at least half of their files are numbered in even steps.

    Args:
        folders: The folders' paths.
        files: The image files of each folder.
    """
    names_without_numbers = {re.sub(r'\d+', '', folder) for folder in folders}
    if len(names_without_numbers) == 1:
        return True
    even_steps = sum(_count_even_steps(paths) for paths in files)
    file_count = sum(len(paths) for paths in files)
    return 2 * even_steps >= file_count


def _count_even_steps(paths: Sequence[str]) -> int:
    """Count how often the most common step occurs between the numbers of consecutive files."""
    frame_numbers = set()
    for path in paths:
        numbers = re.findall(r'\d+', Path(path).stem)
        if numbers:
            frame_numbers.add(int(numbers[-1]))
    steps = Counter(later - earlier for earlier, later in itertools.pairwise(sorted(frame_numbers)))
    return max(steps.values(), default=0)
