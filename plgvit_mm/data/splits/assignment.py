"""Assigns each source of data to train, val or test.

List files decide first, then a manifest, then the names in the paths. If that gives no validation split, ``draw.py``
holds out some of the training images.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import abridged
from ..datasets.folder import Item
from ..discovery.dataset_files import LIST_SUFFIXES, DatasetFiles, DataSource, Layout
from ..discovery.manifest import SPLITS
from ..discovery.path_words import split_in
from .find_lists import SplitLists, find_split_lists
from .holdout import MIN_SEQUENCES, look_like_sequences

_AUGMENTED_FOLDER = re.compile(r'(?<![a-z])aug(ment[a-z]*)?(?![a-z])')


class Selection(NamedTuple):
    """Some or all of the images of one source of data.

    Attributes:
        source: The index of the source in ``Layout.parts``.
        arguments: The dataset arguments that select the images, such as ``lists``. Empty means all.
    """

    source: int
    arguments: dict[str, Any]


Assignment = dict[str, list[Selection]]  # by split


@dataclass
class SplitPlan:
    """The splits that a data folder itself gives to its images.

    Attributes:
        assignment: The selections of each split that has any.
        origin: A phrase that says where the splits came from.
        needs_draw: Whether the folder has no validation split, so that some training images must be held out.
        sources_are_sequences: Whether each source looks like one video.
        split_of: The split of each image, by its source and its ``img_path``. An image that is in none is absent.
    """

    assignment: Assignment
    origin: str
    needs_draw: bool = False
    sources_are_sequences: bool = False
    split_of: dict[tuple[int, str], str] = field(default_factory=dict)


def dataset_location(arguments: dict[str, Any]) -> str:
    """Return the path that identifies a dataset in messages: its label file, or else its image folder."""
    return arguments.get('ann_file') or arguments.get('data_prefix', {}).get('img', '.')


def assign_splits(
    data_files: DatasetFiles, layout: Layout, items: Sequence[list[Item]], is_alone: bool = True
) -> SplitPlan:
    """Find out which sources are for train, val and test. What the user should know is added to the layout's notes.

    Args:
        data_files: The data folder's files.
        layout: The sources of data.
        items: The image records of each source.
        is_alone: Whether this is the only data folder. One of several needs no training images, and may be named
            after its split.
    """
    _check_manifest_paths(data_files, layout)
    lists = SplitLists()
    if data_files.files(LIST_SUFFIXES):
        images = [_image_paths(source_items) for source_items in items]
        lists = find_split_lists(data_files, layout, set().union(*images))
    if lists.files:
        assignment = _assign_by_lists(data_files, layout, images, lists)
        origin = abridged(_list_names(data_files, lists, list(lists.files)), 6)
    else:
        assignment, origin = _assign_by_paths(data_files, layout, is_alone)

    plan = SplitPlan(assignment, origin)
    if assignment['train'] and not assignment['val']:
        _note_unread_split_file(data_files, layout)
        assignment['train'] = _without_augmented_folders(layout, assignment['train'])
        plan.needs_draw = True
        plan.sources_are_sequences = _sources_look_like_sequences(layout, assignment['train'], items)
    plan.assignment = {split: selections for split, selections in assignment.items() if selections}
    return plan


def _image_paths(items: list[Item]) -> set[Path]:
    return {Path(item['img_path']) for item in items}


def _source_name(layout: Layout, source: int) -> str:
    return dataset_location(layout.parts[source].arguments)


def _check_manifest_paths(data_files: DatasetFiles, layout: Layout) -> None:
    """Report the paths that a manifest names but that do not exist. Raise if the user's split would be lost."""
    if data_files.options.lists is not None:
        return
    splits_in_paths = {part.split for part in layout.parts}
    for manifest in data_files.manifests:
        for split, spellings in manifest.missing.items():
            problem = f'{data_files.relative(manifest.path)} names {abridged(spellings)} for {split}, which is not here'
            split_is_lost = split != 'test' and split not in splits_in_paths
            # The split's images may still be here: in a source without a split, or wherever a missing list pointed.
            images_may_exist = None in splits_in_paths or any(spelling.endswith('.txt') for spelling in spellings)
            if split_is_lost and images_may_exist:
                raise data_files.ambiguity_error(
                    problem, 'Correct that path, or give --lists none to have a new split made'
                )
            layout.notes.append(f'{problem}.')


def _list_names(data_files: DatasetFiles, lists: SplitLists, splits: Sequence[str]) -> tuple[str, ...]:
    """Return the list files of these splits, as paths from the data folder."""
    names = []
    for split in splits:
        names += [data_files.relative(path) for path in lists.files.get(split, ())]
    return tuple(names)


def _list_arguments(lists: SplitLists, include: tuple[str, ...], exclude: tuple[str, ...]) -> dict[str, Any]:
    """Return the dataset arguments that select images by list files."""
    arguments: dict[str, Any] = {}
    if include:
        arguments['lists'] = include
    if exclude:
        arguments['except_lists'] = exclude
    if arguments and lists.tail:
        arguments['list_tail'] = lists.tail
    return arguments


def _assign_by_lists(
    data_files: DatasetFiles, layout: Layout, images: Sequence[set[Path]], lists: SplitLists
) -> Assignment:
    assignment: Assignment = {split: [] for split in SPLITS}
    for source, part in enumerate(layout.parts):
        listed_in = [split for split in lists.files if images[source] & lists.images[split]]
        unlisted = set(images[source])
        for split in listed_in:
            include = _list_names(data_files, lists, [split])
            exclude: tuple[str, ...] = ()
            if split == 'train' and any('trainval' in name.lower() for name in include):
                exclude = _list_names(data_files, lists, ['val', 'test'])  # trainval.txt has the validation images too
            assignment[split].append(Selection(source, _list_arguments(lists, include, exclude)))
            unlisted -= lists.images[split]

        # The images that no list names go to the source's split, unless that split has a list too.
        default_split = part.split or 'train'
        if unlisted and default_split not in lists.files:
            arguments = _list_arguments(lists, include=(), exclude=_list_names(data_files, lists, listed_in))
            assignment[default_split].append(Selection(source, arguments))
    return assignment


def _split_of_source(data_files: DatasetFiles, part: DataSource) -> str | None:
    """Return a source's split. If a manifest defines that split, a folder that it does not name is not part of it."""
    if 'ann_file' in part.arguments or part.split not in data_files.declared.values():
        return part.split
    folder = data_files.root / part.arguments.get('data_prefix', {}).get('img', '')
    if any(path in data_files.declared for path in data_files.upwards(folder)):
        return part.split
    return None


def _assign_by_paths(data_files: DatasetFiles, layout: Layout, is_alone: bool) -> tuple[Assignment, str]:
    """Assign whole sources by a manifest or by the names in their paths. Also return where the splits came from."""
    splits = [_split_of_source(data_files, part) for part in layout.parts]
    if 'train' in splits:
        unassigned = [_source_name(layout, source) for source, split in enumerate(splits) if not split]
        if unassigned:
            layout.notes.append(f'{abridged(unassigned)}: left out, because it belongs to no split.')
    elif None in splits:
        default_split = 'train'
        if not is_alone:
            default_split = split_in(data_files.root.name) or 'train'
        splits = [split or default_split for split in splits]
    elif not is_alone:
        pass  # another folder has the training images
    elif len(set(splits)) == 1:
        layout.notes.append(f'The only split, {splits[0]}, is used for training.')
        splits = ['train'] * len(splits)
    else:
        raise data_files.ambiguity_error(
            'it has validation and test labels, but none for training', 'Add a train split'
        )

    assignment: Assignment = {split: [] for split in SPLITS}
    for source, split in enumerate(splits):
        if split in assignment:
            assignment[split].append(Selection(source, {}))

    origin = abridged(data_files.relative(manifest.path) for manifest in data_files.manifests if manifest.split_paths)
    if not origin and set(splits) != {'train'}:
        origin = layout.splits_from
    return assignment, origin


def _note_unread_split_file(data_files: DatasetFiles, layout: Layout) -> None:
    """Tell the user if a file such as ``splits.json`` may define splits that are not used."""
    for path in data_files.files(('.json', '.yaml', '.yml')):
        if 'split' in path.stem.lower():
            layout.notes.append(
                f'{data_files.relative(path)} is not read. To use its splits, list the images in train.txt and val.txt.'
            )
            return


def _without_augmented_folders(layout: Layout, selections: list[Selection]) -> list[Selection]:
    """Drop the folders of augmented images, unless there are no others. They may copy any image that is held out."""
    originals = []
    augmented_names = []
    for selection in selections:
        name = _source_name(layout, selection.source)
        if _AUGMENTED_FOLDER.search(name.lower()):
            augmented_names.append(name)
        else:
            originals.append(selection)
    if not originals or not augmented_names:
        return selections
    layout.notes.append(
        f'{abridged(augmented_names)}: left out, because augmented copies of the validation images '
        'would make the score too high.'
    )
    return originals


def _sources_look_like_sequences(layout: Layout, selections: list[Selection], items: Sequence[list[Item]]) -> bool:
    """Return whether each source is one video, so that whole sources should be held out."""
    if len(selections) < MIN_SEQUENCES or any(selection.arguments for selection in selections):
        return False
    folders = []
    files = []
    for selection in selections:
        folders.append(_source_name(layout, selection.source))
        files.append([item['img_path'] for item in items[selection.source]])
    return look_like_sequences(folders, files)
