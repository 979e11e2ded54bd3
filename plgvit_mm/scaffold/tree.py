"""A data folder's files, and what their paths say about splits."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..datasets.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, files_below
from ..datasets.index import name_parts
from ..errors import UserError, blame
from ..files import read_text

_LABEL_SUFFIXES = ('.json', '.xml', '.txt', '.names', '.yaml', '.yml')
_SPLIT_WORDS = {
    **dict.fromkeys(('train', 'training', 'trainval'), 'train'),
    **dict.fromkeys(('val', 'valid', 'validation', 'eval'), 'val'),
    **dict.fromkeys(('test', 'testing'), 'test'),
}
_GLUED = re.compile('(annot(ation)?s?|labels?|masks?|images?|imgs?|set|data)$')


def split_in(name: str) -> str | None:
    """The split that one name speaks of, as ``train2017``, ``instances_val`` and ``testannot`` do."""
    words = re.findall('[a-z]+', re.sub('(?<=[a-z])(?=[A-Z])', ' ', name).lower())
    splits = {_SPLIT_WORDS.get(_GLUED.sub('', word)) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None


@dataclass(frozen=True)
class Part:
    """Images with their labels: the arguments of one dataset, with paths from the data folder."""

    split: str | None
    arguments: dict[str, Any]


@dataclass
class Layout:
    format: str
    parts: list[Part]
    notes: list[str] = field(default_factory=list)


class Tree:
    """The files below ``root``. ``labels`` names the files and folders in which labels may be looked for."""

    def __init__(self, root: Path, labels: Sequence[Path] = ()) -> None:
        self.root, self.labels = root, labels
        self._files = defaultdict(list)
        for path in files_below(root, {*IMAGE_SUFFIXES, *UNREAD_SUFFIXES, *_LABEL_SUFFIXES}):
            self._files[path.suffix.lower()].append(path)
        self.images = self.files(IMAGE_SUFFIXES)
        self.folders_of: dict[str, list[Path]] = defaultdict(list)  # by an image's stem
        for path in self.images:
            self.folders_of[stem_of(path)].append(path.parent)
        self.yaml_path, self.yaml = self._read_yaml()

    def _read_yaml(self) -> tuple[Path | None, dict[str, Any]]:
        """YOLO's description of a dataset."""
        for path in sorted(self.files(('.yaml', '.yml')), key=lambda path: (len(path.parts), path.stem != 'data')):
            if re.search(r'^names\s*:', text := read_text(path), re.MULTILINE):
                with blame(path):
                    return path, yaml.load(text, yaml.BaseLoader)  # every value as text: a class may be called "no"
        return None, {}

    def files(self, suffixes: Collection[str]) -> list[Path]:
        return sorted(path for suffix in suffixes for path in self._files[suffix])

    def label_files(self, suffixes: Collection[str]) -> list[Path]:
        return [path for path in self.files(suffixes) if any(map(path.is_relative_to, self.labels or [self.root]))]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def named_split(self, path: Path) -> str | None:
        """The split that this very file or folder stands for."""
        parts = name_parts(path.relative_to(self.root), ())
        for split in ('train', 'val', 'test'):
            given = self.yaml.get(split) or []
            for text in [given] if isinstance(given, str) else given:
                wanted = tuple(part for part in name_parts(str(text), ()) if part != '..')
                if wanted and parts[-len(wanted) :] == wanted:
                    return split
        return None if path == self.root else split_in(path.name)

    def split_of(self, *paths: Path) -> str | None:
        """The split of the first path that has one, by its own name or by its nearest folder's."""
        inside = (above for path in paths for above in (path, *path.parents) if above.is_relative_to(self.root))
        return next(filter(None, map(self.named_split, inside)), None)

    def affinity(self, labels: Path, images: Path) -> tuple[bool, int, int]:
        """How likely two places are to belong together, for when their files' names cannot tell."""
        ours, theirs = (path.relative_to(self.root).parts for path in (labels, images))
        return self.split_of(labels) == self.split_of(images), len(set(ours) & set(theirs)), -len(theirs)

    def unclear(self, what: str, remedy: str) -> UserError:
        return UserError(f'{self.root}: {what}. {remedy}.')


def stem_of(path: Path) -> str:
    return name_parts(path.stem, ())[-1]
