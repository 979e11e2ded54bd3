"""Finds the list files that name each split's images, such as ``train.txt``. A faulty list stops ``init``."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import abridged, counted
from ..discovery.dataset_files import LIST_SUFFIXES, DatasetFiles, Layout
from ..discovery.path_words import split_in, words
from ..file_index import FileIndex
from .read_lists import read_image_list

_Lines = dict[str, Path | None]  # each line of a list file, with its image if it has one


@dataclass
class SplitLists:
    """The list files that define a dataset's splits.

    Attributes:
        files: The list files of each split.
        images: The labelled images that they name, for each split.
        tail: How many parts at the end of a listed path count, or ``None`` for all.
    """

    files: dict[str, list[Path]] = field(default_factory=dict)
    images: dict[str, set[Path]] = field(default_factory=dict)
    tail: int | None = None


def find_split_lists(data_files: DatasetFiles, layout: Layout, labelled: Collection[Path]) -> SplitLists:
    """Find and read the list files. Small faults in them are added to the layout's notes.

    Args:
        data_files: The data folder's files.
        layout: The sources of data.
        labelled: The images that have labels.

    Raises:
        UserError: If over a tenth of a list's images cannot be found, or it is not clear which lists to use.
    """
    if data_files.options.lists == []:
        return SplitLists()
    named = _named_lists(data_files)
    paths_by_split = _group_by_split(data_files, named) if named else _search_for_lists(data_files, layout)
    all_paths = []
    for paths in paths_by_split.values():
        all_paths += paths
    if not all_paths:
        return SplitLists()

    lines_of, tail = _read_lists(all_paths, FileIndex(data_files.root, labelled))
    all_images = FileIndex(data_files.root, data_files.images)
    lists = SplitLists(tail=tail)
    for split, paths in paths_by_split.items():
        usable = {}
        for path in paths:
            lines = _without_header(path, lines_of[path])
            matches_nothing = not any(lines.values())
            if not lines or (matches_nothing and not named and not _names_only_a_split(path)):
                continue  # an empty file, or probably no list at all
            if split == 'test' and matches_nothing:
                among_all_images = read_image_list(path, all_images, tail)
                if all(among_all_images[line] for line in lines):
                    continue  # a test split whose labels are not published
            _report_missing(data_files, layout, path, lines)
            usable[path] = frozenset(image for image in lines.values() if image)
        if not named:
            _check_no_overlap(data_files, split, usable)
        if usable:
            lists.files[split] = list(usable)
            lists.images[split] = set().union(*usable.values())
    return lists


def _named_lists(data_files: DatasetFiles) -> list[Path]:
    """Return the list files that ``--lists`` names, or else those that a manifest names."""
    from_user = [path for path in data_files.options.lists or () if path.suffix.lower() in LIST_SUFFIXES]
    return from_user or [path for path in data_files.declared if path.is_file()]


def _search_for_lists(data_files: DatasetFiles, layout: Layout) -> dict[str, list[Path]]:
    """Return by split the files that look like list files, unless the folders already give train and val."""
    if {'train', 'val'} <= {part.split for part in layout.parts}:
        return {}
    paths = [path for path in data_files.files(LIST_SUFFIXES) if split_in(path.stem)]
    paths = [path for path in paths if not data_files.labels_one_image(path)]
    if any(part.split and part.arguments.get('ann_file', '').lower().endswith('.csv') for part in layout.parts):
        # train.csv holds the labels, and a test.csv without labels names other images, often by the same names.
        paths = [path for path in paths if path.suffix.lower() != '.csv']
    # Pascal VOC has a folder of lists for each task, and in it lists for each class, such as cat_train.txt.
    paths = [path for path in paths if path.parent.name == layout.list_folder] or paths
    paths = [path for path in paths if _names_only_a_split(path)] or paths

    paths_by_split = _group_by_split(data_files, paths)
    train_only = [path for path in paths_by_split.get('train', ()) if 'trainval' not in path.stem.lower()]
    if train_only:
        paths_by_split['train'] = train_only
    return paths_by_split


def _names_only_a_split(path: Path) -> bool:
    """Return whether a file is named like ``train.txt`` or ``val_list2.txt``, and not like ``cat_train.txt``."""
    meaningful = [word for word in words(path.stem) if word not in ('list', 'set') and not word.isdecimal()]
    return len(meaningful) == 1


def _group_by_split(data_files: DatasetFiles, paths: list[Path]) -> dict[str, list[Path]]:
    paths_by_split = defaultdict(list)
    for path in paths:
        split = data_files.named_split(path)
        if not split:
            raise data_files.ambiguity_error(
                f'the name of {data_files.relative(path)} does not say its split', 'Put train, val or test in the name'
            )
        paths_by_split[split].append(path)
    return paths_by_split


def _read_lists(paths: list[Path], index: FileIndex) -> tuple[dict[Path, _Lines], int | None]:
    """Read the lists with ever shorter endings of their paths, until some line names an image.

    The paths in a list may begin with the folders of another machine.

    Returns:
        The lines of each list, and how many parts of their paths were used.
    """
    for tail in (None, 3, 2, 1):
        lines_of = {path: read_image_list(path, index, tail) for path in paths}
        if any(any(lines.values()) for lines in lines_of.values()):
            break
    return lines_of, tail


def _without_header(path: Path, lines: _Lines) -> _Lines:
    """Drop the first line of a CSV file if it names no image."""
    rows = list(lines.items())
    if path.suffix.lower() == '.csv' and rows and rows[0][1] is None:
        return dict(rows[1:])
    return lines


def _report_missing(data_files: DatasetFiles, layout: Layout, path: Path, lines: _Lines) -> None:
    """Add a note about the lines that name no labelled image, or raise if they are over a tenth of the list."""
    missing = [line for line, image in lines.items() if image is None]
    name = data_files.relative(path)
    if 10 * len(missing) > len(lines):
        raise data_files.ambiguity_error(
            f'{name} lists {len(lines):,} images, of which {len(missing):,} are missing or have no label: '
            f'{abridged(map(repr, missing))}',
            'Correct the list, name the right lists with --lists FILE ..., or ignore all lists with --lists none',
        )
    if missing:
        layout.notes.append(
            f'{name} lists {counted(len(missing), "image")} whose file or label is missing: {abridged(missing)}.'
        )


def _check_no_overlap(data_files: DatasetFiles, split: str, images_of: Mapping[Path, frozenset[Path]]) -> None:
    """Raise if lists of one split overlap without being equal. They are alternatives then, such as folds."""
    distinct_lists = set(images_of.values())
    all_images = frozenset().union(*distinct_lists)
    if sum(len(images) for images in distinct_lists) > len(all_images):
        names = abridged(map(data_files.relative, images_of), 5)
        raise data_files.ambiguity_error(f'{names} all list a {split} split', 'Choose with --lists FILE ...')
