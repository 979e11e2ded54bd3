"""Finds the folder of images that belongs to some labels. If several folders fit equally, the user has to choose.

:func:`paired_layout` serves the formats that have one label file for each image. :func:`image_folder` serves those in
which one file labels many images.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import abridged
from ..file_index import name_parts, untagged
from .dataset_files import DatasetFiles, DataSource, Layout, stem_of
from .path_words import path_key

_IMAGE_TAG = re.compile(r'[_.-](leftImg8bit|images?|img|sat|rgb|orig(inal)?)$|^(images?|img)(?=[_.\d-])', re.IGNORECASE)
_MANY_GROUPS = 50  # with this many groups of images, file names alone no longer tell them apart
_MAX_GROUPS_PER_STEM = 20
_SAMPLED_NAMES = 200

_PathPattern = tuple[str | None, ...]  # the parts of a path, with None for the one that may be anything


class Files(NamedTuple):
    """A group of files: those in one folder that share a tag, such as the suffix ``_mask`` or the prefix ``mask*``.

    With an empty tag, the group is the whole folder.
    """

    folder: Path
    tag: str = ''


class _Pair(NamedTuple):
    """A group of images and the group of their label files."""

    images: Files
    labels: Files
    with_subfolders: bool = False


def tag_of(stem: str, pattern: re.Pattern[str]) -> str:
    """Return the tag that a pattern finds in a stem: a suffix, a prefix followed by ``*``, or an empty string."""
    match = pattern.search(stem)
    if not match:
        return ''
    if match.start() == 0:
        return f'{match[0]}*'
    return match[0]


def by_folder(data_files: DatasetFiles, files: Iterable[Path]) -> dict[Files, set[str]]:
    """Group label files by folder, and return the stems of the images that each group labels."""
    groups: dict[Files, set[str]] = defaultdict(set)
    for path in files:
        stem = stem_of(path)
        if stem not in data_files.folders_of:
            stem = name_parts(path.stem)[-1]  # the label file may keep its image's suffix, as in p.jpg.txt
        groups[Files(path.parent)].add(stem)
    return groups


def paired_layout(
    data_files: DatasetFiles,
    name: str,
    groups: Mapping[Files, set[str]],
    key: str = 'labels',
    masks: Collection[Path] = (),
) -> Layout | None:
    """Pair each group of label files with its images.

    Args:
        data_files: The data folder's files.
        name: The name of the label format.
        groups: For each group of label files, the stems of the images that it labels.
        key: The key of the label folder in the dataset's ``data_prefix``.
        masks: The label files that are image files too. They are never taken for the labelled images.

    Returns:
        A layout with one source of data for each pair, or ``None`` if no labels have images.
    """
    pairs = _merge_subfolders(data_files, _find_pairs(data_files, groups, masks), masks)
    if not pairs:
        return None
    pairs_per_label_group = Counter(pair.labels for pair in pairs)
    pairs_per_image_group = Counter(pair.images for pair in pairs)

    parts = []
    for images, labels, with_subfolders in pairs:
        arguments: dict[str, Any] = {
            'data_prefix': {'img': data_files.relative(images.folder), key: data_files.relative(labels.folder)}
        }
        if labels.tag:
            arguments['mask_tag'] = labels.tag
        if images.tag:
            arguments['image_tag'] = images.tag
        if not with_subfolders:
            arguments['flat'] = True
        if pairs_per_label_group[labels] > 1:  # some of these labels have their images in another folder
            arguments['skip_missing'] = True
        if pairs_per_image_group[images] > 1:  # some of these images have their labels in another folder
            arguments['skip_unlabelled'] = True
        parts.append(DataSource(data_files.split_of(images.folder, labels.folder), arguments))
    return Layout(name, parts)


class _ImageGroups:
    """All groups of images, indexed so that the search stays fast when many folders repeat the same file names.

    Attributes:
        stems: The normalised stems of each group's images, without the group's tag.
    """

    def __init__(self, data_files: DatasetFiles, masks: Collection[Path]) -> None:
        self._data_files = data_files
        self.stems: dict[Files, set[str]] = defaultdict(set)
        for path in data_files.photos:
            if path in masks:
                continue
            # What looks like a tag may be part of the name, so a tagged image is in the untagged group too.
            self._add(path, tag='')
            tag = tag_of(path.stem, _IMAGE_TAG)
            if tag:
                self._add(path, tag)

        self._by_folder: dict[Path, list[Files]] = defaultdict(list)
        self._by_path_key: dict[tuple[str, ...], list[Files]] = defaultdict(list)
        self._by_pattern: dict[_PathPattern, list[Files]] = defaultdict(list)
        self._by_stem: dict[str, list[Files]] = defaultdict(list)
        for group, stems in self.stems.items():
            self._by_folder[group.folder].append(group)
            self._by_path_key[path_key(self._relative_parts(group.folder))].append(group)
            for pattern in self._patterns(group.folder):
                self._by_pattern[pattern].append(group)
            for stem in stems:
                self._by_stem[stem].append(group)

    def _add(self, path: Path, tag: str) -> None:
        stem = name_parts(untagged(path.stem, tag), suffixes=())[-1]
        self.stems[Files(path.parent, tag)].add(stem)

    def _relative_parts(self, folder: Path) -> tuple[str, ...]:
        return folder.parts[len(self._data_files.root.parts) :]

    def _patterns(self, folder: Path) -> list[_PathPattern]:
        parts = self._relative_parts(folder)
        return [(*parts[:index], None, *parts[index + 1 :]) for index in range(len(parts))]

    def _with_similar_path(self, folder: Path) -> list[Files]:
        """Return the groups whose path differs from this folder's in at most one name."""
        groups = []
        for pattern in self._patterns(folder):
            groups += self._by_pattern.get(pattern, [])
        return groups

    def candidates_by_path(self, label_folder: Path) -> list[list[Files]]:
        """Return the groups that the folder structure suggests, in tiers from the most to the least likely.

        The label folder itself comes first. Then come the folders whose path differs only in its words for "images"
        and "labels", as ``images/train`` does from ``labels/train``.
        """
        same_folder = self._by_folder.get(label_folder, [])
        same_key = self._by_path_key.get(path_key(self._relative_parts(label_folder)), [])
        if len(same_key) <= 1:
            return [same_folder, same_key]
        similar = set(self._with_similar_path(label_folder))
        closest = [group for group in same_key if group in similar]
        return [same_folder, closest, same_key]

    def candidates_by_name(self, label_folder: Path, stems: set[str], taken: Collection[Path]) -> list[list[Files]]:
        """Return the groups that have a similar path or some of these stems, in tiers: the labels' split first.

        Folders that are ``taken``, or that belong to another split, are left out.
        """
        similar = self._with_similar_path(label_folder)
        candidates = set(similar)
        # Among many folders with the same file names, only a similar path can identify the right one.
        if len(similar) < 2 or len(self.stems) < _MANY_GROUPS:
            for stem in stems:
                candidates.update(self._by_stem.get(stem, [])[:_MAX_GROUPS_PER_STEM])

        available = [group for group in candidates if group.folder not in taken]
        split = self._data_files.split_of(label_folder)
        if not split:
            return [available]
        same_split = [group for group in available if self._data_files.split_of(group.folder) == split]
        no_split = [group for group in available if self._data_files.split_of(group.folder) is None]
        return [same_split, same_split + no_split]

    def choose(self, labels: Files, stems: set[str], tiers: Iterable[list[Files]]) -> dict[Files, set[str]]:
        """Pick the first tier that holds images for at least half of the stems.

        Returns:
            The groups of that tier that hold any of the images, each with the stems that it holds.
        """
        for tier in tiers:
            matches: dict[Files, set[str]] = {}
            for group in sorted(tier):  # a folder's untagged group sorts before its tagged ones, and replaces them
                shared = stems & self.stems[group]
                if shared and Files(group.folder) not in matches:
                    matches[group] = shared

            groups_per_stem: Counter[str] = Counter()
            for shared in matches.values():
                groups_per_stem.update(shared)
            if not groups_per_stem or 2 * len(groups_per_stem) < len(stems):
                continue

            ambiguous = {stem for stem, count in groups_per_stem.items() if count > 1}
            if ambiguous:
                rivals = [self._data_files.relative(group.folder) for group in matches if matches[group] & ambiguous]
                raise self._data_files.ambiguity_error(
                    f'the labels in {self._data_files.relative(labels.folder)} match the images in '
                    f'each of {abridged(rivals, 5)}',
                    'Choose with --images FOLDER',
                )
            return matches
        return {}


def _find_pairs(
    data_files: DatasetFiles, label_groups: Mapping[Files, set[str]], masks: Collection[Path]
) -> list[_Pair]:
    """Pair labels with images by the folder structure, and then pair the labels that are left by file names."""
    image_groups = _ImageGroups(data_files, masks)
    by_path = {}
    taken: set[Path] = set()
    for labels, stems in label_groups.items():
        by_path[labels] = image_groups.choose(labels, stems, image_groups.candidates_by_path(labels.folder))
        taken.update(images.folder for images in by_path[labels])

    pairs = []
    for labels, stems in label_groups.items():
        matched = list(by_path[labels])
        unmatched = stems.difference(*by_path[labels].values())
        if 10 * len(unmatched) > len(stems):  # a few labels without an image are normal
            tiers = image_groups.candidates_by_name(labels.folder, unmatched, taken)
            matched.extend(image_groups.choose(labels, unmatched, tiers))
        pairs += [_Pair(images, labels) for images in matched]

    _check_labelled_once(data_files, pairs, label_groups, image_groups)
    return pairs


def _check_labelled_once(
    data_files: DatasetFiles, pairs: list[_Pair], label_groups: Mapping[Files, set[str]], image_groups: _ImageGroups
) -> None:
    """Raise if two groups of label files label the same image."""
    pairs_by_folder = defaultdict(list)
    for pair in pairs:
        pairs_by_folder[pair.images.folder].append(pair)
    for folder, folder_pairs in pairs_by_folder.items():
        labelled: list[str] = []
        for pair in folder_pairs:
            labelled.extend(label_groups[pair.labels] & image_groups.stems[pair.images])
        if len(set(labelled)) < len(labelled):
            rivals = [_as_wildcard(data_files, pair.labels) for pair in folder_pairs]
            raise data_files.ambiguity_error(
                f'{abridged(rivals, 5)} all label the images in {data_files.relative(folder)}',
                'Choose with --labels FOLDER',
            )


def _as_wildcard(data_files: DatasetFiles, group: Files) -> str:
    """Describe a group for a message, as in ``masks/*_gt``."""
    pattern = group.tag if '*' in group.tag else f'*{group.tag}'
    return f'{data_files.relative(group.folder)}/{pattern}'


def _merge_subfolders(data_files: DatasetFiles, pairs: list[_Pair], masks: Collection[Path]) -> list[_Pair]:
    """Replace pairs such as ``images/a, labels/a`` and ``images/b, labels/b`` with the one pair ``images, labels``.

    They are merged only if the parent folder holds no other images.
    """
    image_folders_below: Counter[Path] = Counter()
    for folder in {path.parent for path in data_files.photos if path not in masks}:
        image_folders_below.update(data_files.upwards(folder))

    children_of = defaultdict(list)
    for pair in pairs:
        images = pair.images.folder
        labels = pair.labels.folder
        while (
            images.name == labels.name
            and data_files.root not in (images, labels)
            and not data_files.named_split(images)
        ):
            images = images.parent
            labels = labels.parent
        parent = _Pair(Files(images, pair.images.tag), Files(labels, pair.labels.tag), with_subfolders=True)
        children_of[parent].append(pair)

    merged = []
    for parent, children in children_of.items():
        paired_folders = {child.images.folder for child in children}
        if len(paired_folders) == image_folders_below[parent.images.folder]:
            merged.append(parent)
        else:
            merged += children
    return sorted(merged)


def image_folder(data_files: DatasetFiles, path: Path, names: list[str], split: str | None) -> Path:
    """Find the folder of the images that one label file lists.

    Args:
        data_files: The data folder's files.
        path: The label file.
        names: The paths of the images, as the label file spells them.
        split: The label file's split, if it has one.

    Raises:
        UserError: If none of the images exists, or several folders match equally well.
    """
    sample = names[:: len(names) // _SAMPLED_NAMES + 1]
    for folder in (path.parent, path.parent / 'images'):
        if _holds_all(data_files, folder, sample):
            return folder

    candidate_sets = set()  # most names have the same candidates, which then need narrowing only once
    for name in names:
        candidates = _base_folders(data_files, name, same_suffix=True) or _base_folders(
            data_files, name, same_suffix=False
        )
        if candidates:
            candidate_sets.add(frozenset(candidates))
    if not candidate_sets:
        raise data_files.ambiguity_error(
            f'none of the images of {data_files.relative(path)} is here. The first is {names[0]!r}',
            'Give the folder that holds both the images and the labels',
        )

    chosen: list[Path] = []
    for candidate_set in candidate_sets:
        folders = _best_folders(data_files, list(candidate_set), path, split)
        if len(folders) > 1:
            rivals = sorted(data_files.relative(folder) for folder in folders)
            raise data_files.ambiguity_error(
                f'{data_files.relative(path)} matches the images in each of {abridged(rivals, 5)}',
                'Choose with --images FOLDER',
            )
        chosen += folders
    return Path(os.path.commonpath(chosen))


def _holds_all(data_files: DatasetFiles, folder: Path, names: list[str]) -> bool:
    """Return whether ``--images`` allows this folder, and every name leads from it to a file, exactly as spelled."""
    if data_files.options.images and not any(map(folder.is_relative_to, data_files.options.images)):
        return False
    paths = (folder / name for name in names)
    return all(os.path.isfile(path) and path.is_relative_to(data_files.root) for path in paths)


def _base_folders(data_files: DatasetFiles, name: str, same_suffix: bool) -> set[Path]:
    """Return the folders from which as much as possible of the path ``name`` leads to an image."""
    *subfolders, stem = name_parts(name)
    base_folders = set()
    for folder in data_files.folders_of.get(stem, ()):
        if same_suffix and folder / name_parts(name, suffixes=())[-1] not in data_files.spelled:
            continue
        for subfolder in reversed(subfolders):
            if folder == data_files.root or name_parts(folder.name, suffixes=()) != (subfolder,):
                break
            folder = folder.parent
        base_folders.add(folder)
    return base_folders


def _best_folders(data_files: DatasetFiles, folders: list[Path], label_file: Path, split: str | None) -> list[Path]:
    """Narrow down the folders that hold images of the same names. A rule that would leave no folder is skipped."""
    if split:  # different splits often number their images in the same way
        same_split = [folder for folder in folders if data_files.split_of(folder) == split]
        no_split = [folder for folder in folders if data_files.split_of(folder) is None]
        folders = same_split or no_split or folders

    # Prefer a folder whose path has no word that the label file's path lacks.
    label_words = set(path_key((*label_file.parent.relative_to(data_files.root).parts, label_file.stem)))
    related = [
        folder for folder in folders if label_words.issuperset(path_key(folder.relative_to(data_files.root).parts))
    ]
    return related or folders
