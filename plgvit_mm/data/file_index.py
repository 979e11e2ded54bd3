"""Finds the file that a label file refers to, even if the two spell its path differently.

The spellings may differ in letter case, in the encoding of accents, in slashes, and in leading folders.

A *tag* is a prefix or suffix that all files of one kind add to a shared name. The tag ``'_mask'`` is the suffix in
``p1_mask.png``. A tag that ends in ``*`` is a prefix: ``'mask*'`` describes ``mask001.png``. An empty tag fits all.
"""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from ..errors import UserError, abridged
from .images import IMAGE_SUFFIXES


def nfc(text: str) -> str:
    """Return the text in Unicode form NFC. macOS stores an accent in a file name apart from its letter."""
    return unicodedata.normalize('NFC', text)


def name_parts(name: str | Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> tuple[str, ...]:
    """Split a path into parts that can be compared: lower case, in form NFC, and with either kind of slash.

    Args:
        name: The path.
        suffixes: The file suffix is removed if it is one of these.

    Returns:
        At least one part. An empty path gives ``('',)``.
    """
    text = nfc(str(name)).casefold().replace('\\', '/')
    if suffixes:
        stem, suffix = os.path.splitext(text)
        if suffix in suffixes:
            text = stem
    parts = text.split('/')
    if '' in parts or '.' in parts:
        parts = [part for part in parts if part not in ('', '.')]
    return tuple(parts) or ('',)


def has_tag(path: Path, tag: str) -> bool:
    """Return whether the file's stem has the tag, in any letter case."""
    stem = path.stem.casefold()
    tag = tag.casefold()
    if tag.endswith('*'):
        return stem.startswith(tag[:-1])
    return stem.endswith(tag)


def untagged(stem: str, tag: str) -> str:
    """Remove the tag from a stem that has it."""
    if tag.endswith('*'):
        return stem[len(tag) - 1 :]
    return stem[: len(stem) - len(tag)]


class FileIndex:
    """Looks up files below a folder by name.

    Args:
        folder: The folder that the files are in, at any depth.
        files: The files to index. Those without the tag are skipped.
        tag: A prefix or suffix that is not part of a file's name in the index.

    Attributes:
        names: For each file, its path from ``folder``, without the file suffix and the tag.
    """

    def __init__(self, folder: str | Path, files: Iterable[Path], tag: str = '') -> None:
        self.folder = Path(folder)
        depth = len(self.folder.parts)
        self.names: dict[Path, str] = {}
        for path in files:
            if has_tag(path, tag):
                subfolders = path.parts[depth:-1]
                self.names[path] = '/'.join([*subfolders, untagged(path.stem, tag)])

        self._by_whole_name: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path, name in self.names.items():
            parts = name_parts(name, suffixes=())
            self._by_whole_name[parts].append(path)
            for start in range(1, len(parts)):
                self._by_ending[parts[start:]].append(path)

    def find(self, name: str, suffixes: Collection[str] = IMAGE_SUFFIXES) -> Path | None:
        """Return the file that ``name`` refers to, or ``None``.

        Of several candidates, the one with exactly that spelling wins, and then the one with that file suffix.

        Args:
            name: A path. It may have more or fewer leading folders than the file.
            suffixes: The file suffixes that ``name`` may end in.

        Raises:
            UserError: If several files match equally well.
        """
        by_rank: dict[tuple[bool, bool], list[Path]] = defaultdict(list)
        for path in self._candidates(name_parts(name, suffixes)):
            same_spelling = name.endswith((path.name, self.names[path]))
            same_suffix = name.lower().endswith(path.suffix.lower())
            by_rank[same_spelling, same_suffix].append(path)
        if not by_rank:
            return None
        best = by_rank[max(by_rank)]
        if len(best) > 1:
            raise UserError(f'{self.folder}: {name!r} could be any of {abridged(best)}. Rename all but one.')
        return best[0]

    def _candidates(self, parts: tuple[str, ...]) -> list[Path]:
        if parts in self._by_whole_name:
            return self._by_whole_name[parts]
        if parts in self._by_ending:  # the name lacks some leading folders
            return self._by_ending[parts]
        for start in range(1, len(parts)):  # the name has extra leading folders
            if parts[start:] in self._by_whole_name:
                return self._by_whole_name[parts[start:]]
        return []
