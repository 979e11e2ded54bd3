"""Builds an index from scanned folders. An image that an earlier index knows keeps its split."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..discovery.scan import FolderScan
from ..file_index import name_parts
from ..splits.assignment import SplitPlan
from ..splits.draw import Candidate, draw_splits
from ..splits.holdout import Labels
from .folders import record_of
from .images import FoundImage, ImageDescriber
from .matching import has_lost_its_label_file, match_images
from .records import Entry, Index

DEFAULT_VAL_FRACTION = 0.2
# If one image is given several splits, the first of these wins, so that it is dropped from training.
_PRECEDENCE = ('val', 'test', 'train')
# Roboflow encodes each image again for every export, and names it like photo_jpg.rf.0123abcd.jpg.
_ROBOFLOW_MARK = re.compile(r'(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-f]+$')


@dataclass
class BuiltIndex:
    """An index, and what happened while it was built. Each list holds images.

    Attributes:
        index: The index.
        used: The images of each split.
        added: The used images that the earlier index did not have, by split.
        gone: The records of the earlier index whose images are no longer there.
        overlapping: Images that were given for training and for another split, and are left out of training.
        kept: Images that their folder now puts in another split than the recorded one, which they keep.
        replaced: Images that a later folder has too, whose labels are used instead.
        lost_label_file: Images that had objects and now have no label file. They are left out.
    """

    index: Index
    used: dict[str, list[FoundImage]] = field(default_factory=lambda: defaultdict(list))
    added: dict[str, list[FoundImage]] = field(default_factory=lambda: defaultdict(list))
    gone: list[Entry] = field(default_factory=list)
    overlapping: list[FoundImage] = field(default_factory=list)
    kept: list[FoundImage] = field(default_factory=list)
    replaced: list[FoundImage] = field(default_factory=list)
    lost_label_file: list[FoundImage] = field(default_factory=list)


def build_index(
    scans: Sequence[FolderScan], plans: Sequence[SplitPlan], val_fraction: float, earlier: Sequence[Entry] = ()
) -> BuiltIndex:
    """Record the images of some folders, each with its split.

    Args:
        scans: The scanned folders. If several have the same image, the labels of the last one are used.
        plans: For each folder, the splits that its own lists or folder names give.
        val_fraction: The share of the images to hold out, in the folders that have no validation split.
        earlier: The records of the earlier index, with the folders numbered as in ``scans``.
    """
    return _IndexBuilder(scans, plans, val_fraction, earlier).build()


class _IndexBuilder:
    def __init__(
        self, scans: Sequence[FolderScan], plans: Sequence[SplitPlan], val_fraction: float, earlier: Sequence[Entry]
    ) -> None:
        self.scans = scans
        self.plans = plans
        self.earlier = earlier
        classes: dict[str, None] = {}
        for scan in scans:
            classes.update(dict.fromkeys(scan.stats.classes))
        self.result = BuiltIndex(Index([record_of(scan) for scan in scans], list(classes), val_fraction, []))
        self.split_of_hash = {entry.hash: entry.split for entry in earlier if entry.split}

    def build(self) -> BuiltIndex:
        images = self._describe_images()
        matches = match_images(self.earlier, images)
        self.result.gone = matches.gone
        for image, entry in matches.entry_of.items():
            if entry.split:
                self.split_of_hash.setdefault(image.hash, entry.split)  # an edited image keeps its split
        known_hashes = set(self.split_of_hash)

        planned = [image for image in images if self._given_split(image)]
        self._follow_roboflow_names(planned)
        self._take_given_splits(planned)
        self._draw_other_splits(planned)

        lost = {}
        for image, entry in matches.entry_of.items():
            if has_lost_its_label_file(image, entry):
                lost[image] = entry
        self._record(images, lost, known_hashes)
        self._remember_absent_images(images)
        return self.result

    def _describe_images(self) -> list[FoundImage]:
        """Describe each image file once. Of several sources for one file, that of the winning split is kept."""
        describer = ImageDescriber(self.earlier)
        chosen: dict[tuple[int, str], FoundImage] = {}
        for folder, scan in enumerate(self.scans):
            for source, part in enumerate(scan.layout.parts):
                root = scan.data_files.root
                items = scan.items[source]
                for image in describer.describe(root, folder, source, part.arguments, items, scan.stats.classes):
                    other = chosen.setdefault((folder, image.path), image)
                    if other is not image:
                        winner, loser = sorted([other, image], key=self._rank)
                        chosen[folder, image.path] = winner
                        if self._given_split(loser) == 'train' and self._given_split(winner) != 'train':
                            self.result.overlapping.append(loser)
        return list(chosen.values())

    def _given_split(self, image: FoundImage) -> str | None:
        """Return the split that the image's folder gives it. In a folder that needs a draw, that is ``'train'``."""
        return self.plans[image.folder].split_of.get((image.source, image.item['img_path']))

    def _is_drawn(self, image: FoundImage) -> bool:
        return self.plans[image.folder].needs_draw and self._given_split(image) == 'train'

    def _rank(self, image: FoundImage) -> int:
        return (*_PRECEDENCE, None).index(self._given_split(image))

    def _follow_roboflow_names(self, images: list[FoundImage]) -> None:
        """Give a photo that Roboflow has encoded again the split that it had before, under its own name."""
        splits_of_photo = defaultdict(set)
        marked = [image for image in images if '.rf.' in image.path and image.hash not in self.split_of_hash]
        if not marked:
            return
        for entry in self.earlier:
            if entry.split:
                splits_of_photo[_photo_name(entry.path)].add(entry.split)
        for image in marked:
            splits = splits_of_photo[_photo_name(image.path)]
            if len(splits) == 1:
                [self.split_of_hash[image.hash]] = splits

    def _take_given_splits(self, images: list[FoundImage]) -> None:
        given = [image for image in images if not self._is_drawn(image)]
        for image in sorted(given, key=self._rank):
            split = self._given_split(image)
            if split:
                self.split_of_hash.setdefault(image.hash, split)

    def _draw_other_splits(self, images: list[FoundImage]) -> None:
        drawn = [image for image in images if self._is_drawn(image)]
        if all(image.hash in self.split_of_hash for image in drawn):
            return
        candidates = []
        for image, labels in zip(drawn, self._labels_of(drawn), strict=True):
            split = self.split_of_hash.get(image.hash)
            is_sequence = self.plans[image.folder].sources_are_sequences
            candidates.append(Candidate(image.folder, image.path, image.hash, labels, split, image.source, is_sequence))
        draw_splits(candidates, self.result.index.val_fraction)
        for candidate in candidates:
            if candidate.split:
                self.split_of_hash.setdefault(candidate.hash, candidate.split)

    def _labels_of(self, images: list[FoundImage]) -> list[Labels]:
        """Return the classes in each image. Each dataset is asked once, as it may skip this for a large set."""
        images_of_source = defaultdict(list)
        for image in images:
            images_of_source[image.folder, image.source].append(image)
        labels: dict[FoundImage, Labels] = {}
        for (folder, source), of_source in images_of_source.items():
            dataset = self.scans[folder].datasets[source]
            source_labels = dataset._labels_to_balance([image.item for image in of_source])
            labels.update(zip(of_source, source_labels, strict=True))
        return [labels[image] for image in images]

    def _record(self, images: list[FoundImage], lost: dict[FoundImage, Entry], known_hashes: set[str]) -> None:
        """Add a record for each image. Of the copies of one image, only those that suit its split best are used."""
        best_fit: dict[str, tuple[bool, int, bool]] = {}
        for image in images:
            if self._given_split(image) and image not in lost:
                best_fit[image.hash] = max(self._fit(image), best_fit.get(image.hash, (False, 0, False)))

        result = self.result
        for image in images:
            split = self.split_of_hash.get(image.hash)
            given_split = self._given_split(image)
            entry = image.entry(split, 'unused')
            if image in lost:
                result.lost_label_file.append(image)
                entry = entry._replace(label_hash=lost[image].label_hash)  # so that it is still known to have objects
            elif not split or not given_split:
                pass
            elif self._fit(image) == best_fit[image.hash]:
                entry = image.entry(split, 'used')
                result.used[split].append(image)
                if image.hash not in known_hashes:
                    result.added[split].append(image)
                if split != given_split and not self._is_drawn(image):
                    result.kept.append(image)
            elif given_split == 'train' and split != 'train' and not self._is_drawn(image):
                result.overlapping.append(image)
            else:
                result.replaced.append(image)
            result.index.entries.append(entry)

    def _fit(self, image: FoundImage) -> tuple[bool, int, bool]:
        """Rank the copies of one image: by whether they have a label file, then by folder, and last by split."""
        is_in_its_split = self._given_split(image) == self.split_of_hash[image.hash]
        return bool(image.label_source), image.folder, is_in_its_split

    def _remember_absent_images(self, images: list[FoundImage]) -> None:
        """Keep the split of every image that was ever recorded, so that it cannot come back on the other side."""
        recorded = {image.hash for image in images}
        for entry in self.earlier:
            if entry.split and entry.hash not in recorded:
                self.result.index.entries.append(Entry(entry.folder, entry.path, entry.hash, entry.split, 'gone'))
                recorded.add(entry.hash)


def _photo_name(path: str) -> str:
    return _ROBOFLOW_MARK.sub('', name_parts(Path(path).name)[-1])
