"""Assigns each source of data to train, val or test.

List files decide first, then a manifest, then the names in the paths. If that gives no validation split, some of the
training images are held out.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import abridged
from ..datasets.folder import Item
from ..discovery.dataset_files import DatasetFiles, DataSource, Layout
from ..discovery.manifest import SPLITS
from .find_lists import SplitLists, find_split_lists
from .holdout import MIN_SEQUENCES, Labels, hold_out_groups, is_balanced, look_like_sequences

_AUGMENTED_FOLDER = re.compile(r'(?<![a-z])aug(ment[a-z]*)?(?![a-z])')


class Selection(NamedTuple):
    """Some or all of the images of one source of data.

    Attributes:
        source: The index of the source in ``Layout.parts``.
        arguments: The dataset arguments that select the images, such as ``lists`` or ``share``. Empty means all.
    """

    source: int
    arguments: dict[str, Any]


Assignment = dict[str, list[Selection]]  # by split
LabelReader = Callable[[int, Item], Labels]  # from a source's index and one of its records to the classes in the image


def dataset_location(arguments: dict[str, Any]) -> str:
    """Return the path that identifies a dataset in messages: its label file, or else its image folder."""
    return arguments.get('ann_file') or arguments.get('data_prefix', {}).get('img', '.')


def assign_splits(
    data_files: DatasetFiles, layout: Layout, items: Sequence[list[Item]], labels_in: LabelReader, val_fraction: float
) -> tuple[Assignment, str]:
    """Decide which images go to train, val and test. What the user should know is added to the layout's notes.

    Args:
        data_files: The data folder's files.
        layout: The sources of data.
        items: The image records of each source.
        labels_in: Returns the classes in one image.
        val_fraction: The share of the training images to hold out if there is no validation split.

    Returns:
        The selections of each split that has any, and a phrase that says where the splits came from.
    """
    _check_manifest_paths(data_files, layout)
    images = [_image_paths(source_items) for source_items in items]
    lists = find_split_lists(data_files, layout, set().union(*images))
    if lists.files:
        assignment = _assign_by_lists(data_files, layout, images, lists)
        origin = abridged(_list_names(data_files, lists, list(lists.files)), 6)
    else:
        assignment, origin = _assign_by_paths(data_files, layout)

    if not assignment['val']:
        _note_unread_split_file(data_files, layout)
        selections = _without_augmented_folders(layout, assignment['train'])
        assignment['train'], assignment['val'] = _hold_out(layout, selections, items, labels_in, val_fraction)
        draw = 'a draw that keeps related images together'
        origin = f'{origin} and {draw}' if origin else draw
    return {split: selections for split, selections in assignment.items() if selections}, origin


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


def _assign_by_paths(data_files: DatasetFiles, layout: Layout) -> tuple[Assignment, str]:
    """Assign whole sources by a manifest or by the names in their paths. Also return where the splits came from."""
    splits = [_split_of_source(data_files, part) for part in layout.parts]
    if 'train' in splits:
        unassigned = [_source_name(layout, source) for source, split in enumerate(splits) if not split]
        if unassigned:
            layout.notes.append(f'{abridged(unassigned)}: left out, because it belongs to no split.')
    elif None in splits:
        splits = [split or 'train' for split in splits]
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
    if not origin and len(set(splits)) > 1:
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


def _hold_out(
    layout: Layout, selections: list[Selection], items: Sequence[list[Item]], labels_in: LabelReader, fraction: float
) -> tuple[list[Selection], list[Selection]]:
    """Divide the training selections into those for training and those for validation."""
    layout.notes.append(f'There is no validation split, so about {fraction:.0%} of the training images are held out.')
    held = _sequences_to_hold_out(layout, selections, items, labels_in, fraction)
    if held:
        names = abridged(_source_name(layout, source) for source in sorted(held))
        layout.notes.append(f'{names}: held out whole, because the folders look like video sequences.')
        train = [selection for selection in selections if selection.source not in held]
        val = [selection for selection in selections if selection.source in held]
        return train, val

    cut = round(1 - fraction, 6)
    train = [Selection(source, dict(arguments, share=(0.0, cut), together=True)) for source, arguments in selections]
    val = [Selection(source, dict(arguments, share=(cut, 1.0), together=True)) for source, arguments in selections]
    return train, val


def _sequences_to_hold_out(
    layout: Layout, selections: list[Selection], items: Sequence[list[Item]], labels_in: LabelReader, fraction: float
) -> set[int]:
    """Return the sources to hold out whole. There are none unless all are sequences and the split is balanced."""
    if len(selections) < MIN_SEQUENCES or any(selection.arguments for selection in selections):
        return set()
    sources = [selection.source for selection in selections]
    folders = [_source_name(layout, source) for source in sources]
    files = []
    for source in sources:
        files.append([item['img_path'] for item in items[source]])
    if not look_like_sequences(folders, files):
        return set()

    sizes = {source: len(items[source]) for source in sources}
    labels: dict[int, set[Hashable]] = {source: set() for source in sources}
    for source in sources:
        for item in items[source]:
            labels[source].update(labels_in(source, item))
    held = hold_out_groups(sizes, labels, fraction)
    if not is_balanced(sizes, labels, held, fraction):
        return set()
    return held
