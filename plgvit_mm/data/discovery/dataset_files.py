"""Lists the files in a data folder, and defines the records that describe how a label format reads them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...errors import UserError
from ...outputs import is_marked
from ..file_index import name_parts
from ..images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, files_below
from .manifest import Manifest, read_manifest
from .path_words import split_in

LIST_SUFFIXES = ('.txt', '.csv', '.lst', '.list')
_YAML_SUFFIXES = ('.yaml', '.yml')
_LABEL_SUFFIXES = ('.json', '.xml', '.names', '.labels', *_YAML_SUFFIXES, '.tsv', *LIST_SUFFIXES)
# These files are never read. They are listed so that a message can name them.
ARCHIVE_SUFFIXES = ('.zip', '.tar', '.tgz', '.gz', '.7z', '.rar')
UNREAD_LABEL_SUFFIXES = (
    '.xlsx',
    '.xls',
    '.ods',
    '.jsonl',
    '.ndjson',
    '.tfrecord',
    '.record',
    '.parquet',
    '.mat',
    '.geojson',
)

_FOUR_NUMBERS = re.compile(rb'([-+.\de]+[ \t]+){3}[-+.\d]')
_FEW_FILES = 10


@dataclass(frozen=True)
class DataSource:
    """One source of data: some images with their labels, which one dataset object reads.

    Attributes:
        split: The split that its paths name, if any.
        arguments: The dataset's keyword arguments. Paths are relative to the data folder.
    """

    split: str | None
    arguments: dict[str, Any]


@dataclass
class Layout:
    """Describes how one label format reads a data folder.

    Attributes:
        format: The format's name.
        parts: The sources of data.
        notes: Sentences for the user, which ``init`` prints.
        classes: The class names, if a file other than the labels gives them.
        classes_from: Where the class names came from, for the summary.
        list_folder: The name of the folder to prefer if several folders hold list files, as in Pascal VOC.
        splits_from: Where the sources' splits came from, for the summary.
    """

    format: str
    parts: list[DataSource]
    notes: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    classes_from: str = 'the labels'
    list_folder: str = 'Main'
    splits_from: str = 'the names of the files and folders'


@dataclass(frozen=True)
class DiscoveryOptions:
    """The flags of ``init`` that say how to read an ambiguous folder.

    Attributes:
        format: The label format.
        images: The folders to take images from. Empty means all.
        lists: The list files or manifests that give the splits. ``None`` means look for them, and empty means use none.
        classes: The names for YOLO's class numbers or for mask values.
        ignore_value: The mask values that mean "unlabelled". ``None`` means infer them.
        columns: Whether YOLO lines with more than four numbers are ``'boxes'`` or ``'polygons'``.
        mask_by: Whether a palette mask's ``'colour'`` or its ``'index'`` gives the class.
        mask_cut: The brightness from which a pixel of a soft-edged mask is foreground.
        use_crowds: Whether crowds and difficult objects count as ordinary objects.
    """

    format: str | None = None
    images: Sequence[Path] = ()
    lists: Sequence[Path] | None = None
    classes: Sequence[str] = ()
    ignore_value: Collection[int] | None = None
    columns: str | None = None
    mask_by: str | None = None
    mask_cut: int | None = None
    use_crowds: bool = False


class DatasetFiles:
    """The image and label files below a data folder, and what their paths say about splits.

    Args:
        root: The data folder, as an absolute path.
        labels: The files and folders in which to look for labels. Empty means everywhere.
        options: The user's options.

    Attributes:
        images: All image files, including masks.
        photos: The image files that ``--images`` allows.
        folders_of: For each normalised stem, the folders in which one of ``photos`` has that stem.
    """

    def __init__(self, root: Path, labels: Sequence[Path] = (), options: DiscoveryOptions | None = None) -> None:
        self.root = root
        self.labels = labels
        self.options = options or DiscoveryOptions()

        self._files_by_suffix: dict[str, list[Path]] = defaultdict(list)
        for path in _list_files(root, named=[*labels, *self.options.images]):
            self._files_by_suffix[path.suffix.lower()].append(path)

        self.images = self.files(IMAGE_SUFFIXES)
        self.photos = _restrict(self.images, self.options.images)
        self.folders_of: dict[str, list[Path]] = defaultdict(list)
        for path in self.photos:
            self.folders_of[stem_of(path)].append(path.parent)

    @cached_property
    def manifests(self) -> list[Manifest]:
        """The manifests that ``--lists`` names, or else all. Those nearest to the root come first."""
        yaml_files = self.files(_YAML_SUFFIXES)
        named_by_user = [path for path in self.options.lists or () if path in yaml_files]
        manifests = []
        for path in named_by_user or yaml_files:
            manifest = read_manifest(path, self.root)
            if manifest:
                manifests.append(manifest)
        return sorted(manifests, key=lambda manifest: (len(manifest.path.parts), manifest.path.stem != 'data'))

    @cached_property
    def spelled(self) -> set[Path]:
        """The paths of ``photos``, with each file name normalised but its suffix kept."""
        return {path.parent / name_parts(path.name, suffixes=())[-1] for path in self.photos}

    @cached_property
    def declared(self) -> dict[Path, str]:
        """The split of each folder and list file that a manifest names.

        If one manifest names a path for two splits, the earlier of train, val and test wins.
        """
        if self.options.lists == []:
            return {}
        splits: dict[Path, str] = {}
        declared_in: dict[Path, Path] = {}
        for manifest in self.manifests:
            for split, paths in manifest.split_paths.items():
                for path in paths:
                    if path not in splits:
                        splits[path] = split
                        declared_in[path] = manifest.path
                    elif path not in manifest.split_paths.get(splits[path], ()):
                        raise self.ambiguity_error(
                            f'{self.relative(declared_in[path])} and {self.relative(manifest.path)} '
                            f'put {self.relative(path)} in different splits',
                            'Choose one with --lists FILE',
                        )
        return splits

    def files(self, suffixes: Collection[str]) -> list[Path]:
        """Return the files that have one of these lower-case suffixes, sorted."""
        paths = []
        for suffix in suffixes:
            paths += self._files_by_suffix[suffix]
        return sorted(paths, key=str)

    def label_files(self, suffixes: Collection[str]) -> list[Path]:
        """Return the files that have one of these suffixes and that ``--labels`` allows."""
        return _restrict(self.files(suffixes), self.labels)

    def has_image(self, label: Path) -> bool:
        """Return whether an image has this file's name. ``p.jpg`` counts for both ``p.txt`` and ``p.jpg.txt``."""
        return stem_of(label) in self.folders_of or name_parts(label.stem)[-1] in self.folders_of

    def labels_one_image(self, path: Path) -> bool:
        """Return whether a file holds the labels of the image of its name, and is not about many images.

        A shared name does not settle that: a stray ``test.jpg`` may lie beside ``test.json`` or the list ``test.txt``.
        """
        if not self.has_image(path):
            return False
        if path.suffix.lower() == '.txt':
            start = peek(path, 400).strip()
            return not start or _FOUR_NUMBERS.search(start) is not None
        return self._files_named_like_images[path.suffix.lower()] > _FEW_FILES

    @cached_property
    def _files_named_like_images(self) -> Counter[str]:
        """How many of the label files have the name of an image, for each suffix."""
        return Counter(path.suffix.lower() for path in self.files(_LABEL_SUFFIXES) if self.has_image(path))

    def relative(self, path: Path) -> str:
        """Return a path relative to the root, with forward slashes."""
        return path.relative_to(self.root).as_posix()

    def upwards(self, path: Path) -> list[Path]:
        """Return the path and then each of its parents, ending with the root."""
        depth = len(path.parts) - len(self.root.parts)
        return [path, *path.parents][: depth + 1]

    def named_split(self, path: Path) -> str | None:
        """Return the split that a manifest or its name gives to this file or folder. Its parents do not count."""
        if path in self.declared:
            return self.declared[path]
        if path == self.root:
            return None
        return split_in(path.name)

    def split_of(self, *paths: Path) -> str | None:
        """Return the split of the first path that has one, by itself or through its nearest parent.

        What a manifest says about any of the paths comes before what their names say.
        """
        candidates = []
        for path in paths:
            candidates += self.upwards(path)
        for path in candidates:
            if path in self.declared:
                return self.declared[path]
        for path in candidates:
            split = self.named_split(path)
            if split:
                return split
        return None

    def ambiguity_error(self, what: str, remedy: str) -> UserError:
        """Build the error for a folder that cannot be read without the user's help.

        Args:
            what: The problem, with no full stop.
            remedy: What the user can do about it, with no full stop.
        """
        return UserError(f'{self.root}: {what}. {remedy}.')


def _list_files(root: Path, named: Sequence[Path]) -> list[Path]:
    """List the files of a data folder. Our own output folders are skipped, unless the user has named them."""
    suffixes = {*IMAGE_SUFFIXES, *UNREAD_SUFFIXES, *_LABEL_SUFFIXES, *UNREAD_LABEL_SUFFIXES, *ARCHIVE_SUFFIXES}
    paths = files_below(root, suffixes)
    for path in named:
        below_root = [folder for folder in (path, *path.parents) if root in folder.parents]
        if any(is_marked(folder) for folder in below_root):
            paths += files_below(path if path.is_dir() else path.parent, suffixes)
    # A broken link among the images is kept, so that the checks can name it.
    return [path for path in dict.fromkeys(paths) if path.suffix.lower() in IMAGE_SUFFIXES or os.path.isfile(path)]


def _restrict(files: list[Path], allowed: Sequence[Path]) -> list[Path]:
    """Keep the files that are among the allowed paths or inside them. If none is given, keep all."""
    if not allowed:
        return files
    return [path for path in files if any(map(path.is_relative_to, allowed))]


def stem_of(path: Path) -> str:
    """Return a file's stem, normalised so that it can be compared with others."""
    return name_parts(path.stem, suffixes=())[-1]


def peek(path: Path, size: int = 4096) -> bytes:
    """Return the first ``size`` bytes of a file."""
    with path.open('rb') as stream:
        return stream.read(size)
