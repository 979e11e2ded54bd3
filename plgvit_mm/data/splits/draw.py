"""Gives a split to each new image of a recorded dataset. Images that have a split keep it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ..file_index import name_parts
from .holdout import MIN_SEQUENCES, Labels, hold_out_groups, is_balanced, photo_keys_of, sequence_keys_of


@dataclass(slots=True, eq=False)
class Candidate:
    """An image that takes part in a draw.

    Attributes:
        folder: The index of its data folder.
        path: Its path from that folder.
        hash: The hash of its file.
        labels: The classes in it.
        split: Its split, or ``None`` until it is drawn.
        source: The index of its source of labels in the data folder.
        source_is_sequence: Whether that source looks like one video.
    """

    folder: int
    path: str
    hash: str
    labels: Labels
    split: str | None = None
    source: int = 0
    source_is_sequence: bool = False


def draw_splits(candidates: Sequence[Candidate], fraction: float) -> None:
    """Set the split of each candidate that has none, so that about ``fraction`` of all are for validation.

    A copy of a photo, or a frame of a video, goes where the others are. New videos are held out whole if that gives a
    balanced split. Every class ends up in both splits if that is possible.
    """
    first_with_hash: dict[str, Candidate] = {}
    file_keys = []
    for candidate in candidates:
        original = first_with_hash.setdefault(candidate.hash, candidate)
        folder = (f'/{original.folder}',) if original.folder else ()
        file_keys.append((*folder, *name_parts(original.path)))
    photo_keys = photo_keys_of(file_keys)
    sequence_keys: list[Hashable] = []
    for candidate, key in zip(candidates, sequence_keys_of(photo_keys), strict=True):
        original = first_with_hash[candidate.hash]
        sequence_keys.append((original.folder, original.source) if original.source_is_sequence else key)

    if any(candidate.split for candidate in candidates):
        _join_relatives(candidates, photo_keys)
        _join_relatives(candidates, sequence_keys)

    held: set[Candidate] = set()
    if MIN_SEQUENCES <= len(set(sequence_keys)) < len(set(photo_keys)):
        held, balanced = _hold_out(candidates, sequence_keys, fraction)
        if not balanced:
            held = set()
    # Sources may differ as classes do, so validation gets some of each, unless there are too many for its size.
    source_count = len({(candidate.folder, candidate.source) for candidate in candidates})
    from_each_source = 1 < source_count <= fraction * len(candidates)
    for keys in (photo_keys, file_keys):
        if not held:
            held, _ = _hold_out(candidates, keys, fraction, from_each_source)
    for candidate in candidates:
        if candidate.split is None:
            candidate.split = 'val' if candidate in held else 'train'


def _join_relatives(candidates: Sequence[Candidate], keys: Sequence[Hashable]) -> None:
    """Give each new image the split of the images that have its key, if they are all in one split."""
    splits_of_key = defaultdict(set)
    for candidate, key in zip(candidates, keys, strict=True):
        if candidate.split:
            splits_of_key[key].add(candidate.split)
    for candidate, key in zip(candidates, keys, strict=True):
        if candidate.split is None and len(splits_of_key[key]) == 1:
            [candidate.split] = splits_of_key[key]


def _hold_out(
    candidates: Sequence[Candidate], keys: Sequence[Hashable], fraction: float, from_each_source: bool = False
) -> tuple[set[Candidate], bool]:
    """Return the images for validation, with those that are there already, and whether that split is balanced."""
    members: dict[Hashable, list[Candidate]] = defaultdict(list)
    decided: dict[Hashable, bool] = {}
    for candidate, key in zip(candidates, keys, strict=True):
        if candidate.split is None:
            members[key].append(candidate)
        elif candidate.split != 'test':
            group: Hashable = (candidate.split, key)
            members[group].append(candidate)
            decided[group] = candidate.split == 'val'

    sizes = {group: len(images) for group, images in members.items()}
    labels: dict[Hashable, set[Hashable]] = {group: set() for group in members}
    for group, images in members.items():
        for image in images:
            labels[group].update(image.labels)
            if from_each_source:
                labels[group].add((image.folder, image.source))
    held_groups = hold_out_groups(sizes, labels, fraction, decided)

    held = set()
    for group in held_groups:
        held.update(members[group])
    return held, bool(held) and is_balanced(sizes, labels, held_groups, fraction)
