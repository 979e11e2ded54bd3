"""Writes the notes with which ``init`` tells the user about doubtful labels and about files that it leaves out."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from ...errors import abridged
from ..datasets.folder import Item
from ..images import UNREAD_SUFFIXES
from .dataset_files import DatasetFiles
from .stats import DatasetStats


def add_counted_note(stats: DatasetStats, description: str, examples: Sequence[str]) -> None:
    """Add a note of the form "3 <description>: a, b, c.", unless there are no examples."""
    if examples:
        distinct = dict.fromkeys(examples)
        stats.notes.append(f'{len(examples):,} {description}: {abridged(distinct)}.')


def note_similar_class_names(stats: DatasetStats) -> None:
    """Note the class names that differ only in letter case, spaces, a full stop or Unicode form."""
    spellings = defaultdict(list)
    for name in stats.classes:
        normalised = unicodedata.normalize('NFKC', name).casefold()
        without_spaces = ''.join(normalised.split()).rstrip('.')
        spellings[without_spaces].append(repr(name))
    similar = [' and '.join(names) for names in spellings.values() if len(names) > 1]
    add_counted_note(stats, 'class names are spelled in several ways, and each spelling is a separate class', similar)


def note_crowds(data_files: DatasetFiles, stats: DatasetStats, items: list[Item], can_use_crowds: bool) -> None:
    """Note how many objects are ignored as crowds, or raise if all of them are.

    Args:
        data_files: The data folder's files.
        stats: Receives the note.
        items: The image records of all splits.
        can_use_crowds: Whether the note should mention ``--use-crowds``.
    """
    instances = []
    for item in items:
        instances.extend(item.get('instances', ()))
    crowd_count = sum(instance['ignore_flag'] for instance in instances)
    if not crowd_count:
        return

    problem = 'objects are crowds (iscrowd 1) or difficult, which are neither learned nor scored'
    remedy = 'Some tools mark every painted mask as a crowd. --use-crowds treats them as ordinary objects'
    if crowd_count == len(instances):
        raise data_files.ambiguity_error(f'all {crowd_count:,} {problem}', remedy)
    note = f'{crowd_count:,} of the {len(instances):,} {problem}.'
    if can_use_crowds:
        note += f' {remedy}.'
    stats.notes.append(note)


def note_remarks(stats: DatasetStats, items: list[Item]) -> None:
    """Note what the label readers remarked on, such as reversed corners, and the images that count as background."""
    images_by_remark = defaultdict(list)
    for item in items:
        for remark in item.get('remarks', ()):
            images_by_remark[remark].append(Path(item['img_path']).name)
    for remark, names in images_by_remark.items():
        add_counted_note(stats, remark, names)

    background = [Path(item['img_path']).name for item in items if item.get('background')]
    add_counted_note(stats, 'images have no label file, and are trained on as background', background)


def note_unused_files(
    data_files: DatasetFiles,
    stats: DatasetStats,
    all_items: list[Item],
    used_items: list[Item],
    unlabelled: Collection[Path],
) -> None:
    """Count the image files that no split uses, and note why each is left out.

    Args:
        data_files: The data folder's files.
        stats: Receives the count and the notes.
        all_items: Every image record that was read.
        used_items: The records that are in some split.
        unlabelled: The images that a dataset left out because they have no label file.
    """
    read_files = _files_of(all_items)
    used_files = _files_of(used_items)
    unused = [path for path in data_files.images if str(path) not in used_files]
    unsupported = [data_files.relative(path) for path in data_files.files(UNREAD_SUFFIXES)]
    stats.unused = len(unused) + len(unsupported)

    without_label = []
    without_split = []
    unrelated_folders = []
    for path in unused:
        if path in unlabelled:
            without_label.append(data_files.relative(path))
        if str(path) in read_files:
            without_split.append(data_files.relative(path))
        elif path not in unlabelled:
            unrelated_folders.append(f'{data_files.relative(path.parent)}/')

    add_counted_note(stats, 'files of a type that cannot be read are left out', unsupported)
    add_counted_note(stats, 'images have no label, and are left out', without_label)
    add_counted_note(stats, 'labelled files are in no split, and are left out', without_split)
    add_counted_note(stats, 'image files that no label refers to are left out, in', unrelated_folders)


def _files_of(items: list[Item]) -> set[str]:
    """Return the images, masks and label files that the records refer to."""
    files = set()
    for item in items:
        for key in ('img_path', 'seg_map_path', 'label_path'):
            if key in item:
                files.add(item[key])
    return files
