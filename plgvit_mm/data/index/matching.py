"""Finds out which image on the disk each record of an index stands for, and what has changed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from .images import FoundImage
from .records import Entry


@dataclass
class Matches:
    """The result of comparing the images on the disk with an index.

    Attributes:
        entry_of: The record of each image that has one.
        gone: The records of used images that are no longer there.
        new: The images that have no record.
    """

    entry_of: dict[FoundImage, Entry] = field(default_factory=dict)
    gone: list[Entry] = field(default_factory=list)
    new: list[FoundImage] = field(default_factory=list)


def match_images(entries: Sequence[Entry], images: Sequence[FoundImage]) -> Matches:
    """Pair images with records: by path and content, then by content alone, and last by path alone.

    So a renamed image is known by its content, and an edited one by its path. Each record is used at most once.
    """
    matches = Matches()
    unmatched = {(entry.folder, entry.path): entry for entry in entries if entry.state != 'gone'}

    moved_or_new = []
    for image in _one_for_each_file(unmatched, images):
        entry = unmatched.get((image.folder, image.path))
        if entry and entry.hash == image.hash:
            matches.entry_of[image] = unmatched.pop((image.folder, image.path))
        else:
            moved_or_new.append(image)

    unmatched_by_hash = defaultdict(list)
    for entry in sorted(unmatched.values(), key=lambda entry: entry.state == 'used'):  # pop() takes used ones first
        unmatched_by_hash[entry.hash].append(entry)
    edited_or_new = []
    for image in moved_or_new:
        if unmatched_by_hash[image.hash]:
            entry = unmatched_by_hash[image.hash].pop()
            matches.entry_of[image] = unmatched.pop((entry.folder, entry.path))
        else:
            edited_or_new.append(image)

    known_hashes = {entry.hash for entry in entries}
    for image in edited_or_new:
        place = (image.folder, image.path)
        if place in unmatched and image.hash not in known_hashes:  # a copy of another image is no edit of this one
            matches.entry_of[image] = unmatched.pop(place)
        else:
            matches.new.append(image)

    matches.gone = [entry for entry in unmatched.values() if entry.state == 'used']
    return matches


def _one_for_each_file(entries: dict[tuple[int, str], Entry], images: Sequence[FoundImage]) -> list[FoundImage]:
    """If several label files describe one image, keep the recorded one, or else the first."""
    chosen: dict[tuple[int, str], FoundImage] = {}
    for image in images:
        place = (image.folder, image.path)
        entry = entries.get(place)
        if place not in chosen or (entry and entry.label_source == image.label_source):
            chosen[place] = image
    return list(chosen.values())


def has_lost_its_label_file(image: FoundImage, entry: Entry) -> bool:
    """Return whether an image had objects and now has no label file, which would teach them as background."""
    return bool(entry.label_hash) and not image.label_source


@dataclass
class Changes:
    """How one split differs from its index. Each list holds the paths of images.

    Attributes:
        recorded: The number of images that the index has in the split.
        gone: Images whose file or labels are no longer there. They are left out.
        lost_label_file: Images that had objects, and now have no label file. They are left out.
        emptied: Images that had objects, and whose labels now hold none.
        relabelled: Images whose labels have changed in another way.
        edited: Images whose file has changed. They stay in the split.
        appeared: The labelled images that are in no split yet. This list is the same for every split.
        known_folders: The folders that hold recorded images now, of any split.
    """

    recorded: int = 0
    gone: list[str] = field(default_factory=list)
    lost_label_file: list[str] = field(default_factory=list)
    emptied: list[str] = field(default_factory=list)
    relabelled: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    appeared: list[str] = field(default_factory=list)
    known_folders: set[str] = field(default_factory=set)

    def compare(self, image: FoundImage, entry: Entry) -> None:
        """Add whatever differs between an image and its record."""
        path = image.item['img_path']
        if image.hash != entry.hash:
            self.edited.append(path)
        if has_lost_its_label_file(image, entry):
            self.lost_label_file.append(path)
        elif entry.label_hash and not image.label_hash:
            self.emptied.append(path)
        elif image.label_hash != entry.label_hash:
            self.relabelled.append(path)
