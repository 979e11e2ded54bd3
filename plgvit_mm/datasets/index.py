"""Finding the file that a label file names, though case, accents' encoding, slashes or leading folders differ."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from ..errors import UserError, some
from .images import IMAGE_SUFFIXES


def composed(text: str) -> str:
    """macOS stores an accent in a file's name apart from its letter."""
    return unicodedata.normalize('NFC', text)


def name_parts(name: str | Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> tuple[str, ...]:
    """A path's parts in one spelling, without its suffix if that is among ``suffixes``."""
    text = composed(str(name)).casefold().replace('\\', '/')
    stem, suffix = os.path.splitext(text)
    return tuple(part for part in (stem if suffix in suffixes else text).split('/') if part not in ('', '.')) or ('',)


class FileIndex:
    """Some files below a folder, by their paths from it, less the suffix and a ``tag`` such as ``_mask``."""

    def __init__(self, folder: str | Path, files: Iterable[Path], tag: str = '') -> None:
        self.folder = Path(folder)
        self.names = {
            path: str(path.relative_to(folder))[: -len(tag + path.suffix)] for path in files if has_tag(path, tag)
        }
        self._by_stem: dict[str, list[tuple[tuple[str, ...], Path]]] = defaultdict(list)
        for path, name in self.names.items():
            parts = name_parts(name, ())
            self._by_stem[parts[-1]].append((parts, path))

    def find(self, name: str, suffixes: Collection[str] = IMAGE_SUFFIXES) -> Path | None:
        """The file whose path ends in ``name``, or with which ``name`` ends. The closest spelling wins."""
        wanted, ranked = name_parts(name, suffixes), defaultdict(list)
        for parts, path in self._by_stem.get(wanted[-1], ()):
            shared = min(len(parts), len(wanted))
            if parts[-shared:] == wanted[-shared:]:
                spelling = name.endswith((path.name, self.names[path])), name.lower().endswith(path.suffix.lower())
                ranked[shared, parts == wanted, spelling].append(path)
        best = ranked[max(ranked)] if ranked else [None]
        if len(best) > 1:
            raise UserError(f'{self.folder}: {name!r} could be any of {some(best)}. Rename all but one.')
        return best[0]


def has_tag(path: Path, tag: str) -> bool:
    return path.stem.casefold().endswith(tag.casefold())
