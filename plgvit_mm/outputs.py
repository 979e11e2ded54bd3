"""Chooses where a command writes, so that it loses no earlier result and never writes to an input.

Every command follows three rules:

- An output that the user did not name goes to a new place: ``predictions``, then ``predictions_2``, and so on.
- An output that exists is replaced only with ``--force``.
- An input is never replaced, even with ``--force``.

A folder that a command makes holds a marker file, by which other commands know that its images are not data.
"""

import itertools
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from .errors import UserError
from .files import writing_to

MARKER = '.plgvit-output'
_MARKER_TEXT = 'plgvit wrote this folder, and reads images from it only if you name it. Delete this file to end that.\n'

PathLike = str | os.PathLike[str]


def mark(folder: PathLike) -> None:
    """Create a folder if necessary, and mark it as an output of this package. Several processes may do so at once."""
    with writing_to(folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, MARKER).write_text(_MARKER_TEXT, encoding='utf-8')


def is_marked(folder: PathLike) -> bool:
    """Return whether a folder is marked as an output of this package."""
    return os.path.isfile(os.path.join(folder, MARKER))


def check_not_inputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise a ``UserError`` if one of the outputs is an input, or is a folder that holds one. Links are followed."""
    existing = {_identity(output): output for output in outputs if os.path.exists(output)}
    if not existing:
        return
    visited = set()
    for source in inputs:
        if not os.path.exists(source):
            continue
        real_path = Path(source).resolve()
        real_parent = Path(source).absolute().parent.resolve()  # another folder, if the input is a link
        for path in (real_path, *real_path.parents, real_parent, *real_parent.parents):
            if path in visited:
                continue
            visited.add(path)
            output = existing.get(_identity(path))
            if output is not None:
                raise UserError(f'{output}: writing here would replace the input {source}. Choose another output.')


def output_file(
    named: PathLike | None, default: PathLike, force: bool = False, inputs: Iterable[PathLike] = ()
) -> Path:
    """Return the path of a file that may be written. Nothing is created.

    Args:
        named: The path that the user gave, if any.
        default: The path to use otherwise. If it exists, it gets a number, or with ``force`` it is replaced.
        force: Whether an existing file may be replaced.
        inputs: The files that the command reads.
    """
    if not named and not force:
        default = Path(default)
        paths = _numbered(default.parent, default.stem, default.suffix)
        return next(path for path in paths if not os.path.lexists(path))

    path = Path(named or default)
    check_not_inputs([path], inputs)
    if path.is_dir():
        raise UserError(f'{path}: this is a folder. Give the name of a file.')
    if os.path.lexists(path) and not force:
        raise _exists_error(path)
    return path


class OutputFolder:
    """The folder for a command's results. Making this object checks the folder, and :meth:`create` changes the disk.

    So a command can refuse a bad folder at once, and still leave nothing behind if its model does not load.

    Args:
        named: The folder that the user gave, if any. It may hold other files, which are left alone.
        default: The folder to use otherwise. If it exists, it gets a number, or with ``force`` it is used again.
        entries: The names of what the command writes into the folder. The name of a subfolder ends in ``/``.
        force: Whether existing entries may be replaced.
        inputs: The files that the command reads.

    Example:
        >>> folder = OutputFolder(out_dir, 'predictions', ['counts.csv', 'pictures/'], force, inputs=photos)
        >>> model = load(checkpoint)
        >>> path = folder.create()
    """

    def __init__(
        self,
        named: PathLike | None,
        default: PathLike,
        entries: Collection[str],
        force: bool = False,
        inputs: Iterable[PathLike] = (),
    ) -> None:
        self._path = Path(named or default)
        self._is_numbered = not named and not force
        self._entries = entries
        if not self._is_numbered:
            self._check(force, inputs)

    def create(self) -> Path:
        """Make the folder, remove the entries that ``force`` replaces, and return the folder's path."""
        with writing_to(self._path):
            if self._is_numbered:
                return _new_numbered_folder(self._path)
            if not self._path.exists() or not any(self._path.iterdir()):
                mark(self._path)
            for path in self._existing_entries():
                _remove(path)
            if not is_marked(self._path):
                # The user's own folder must stay usable as data, so only our subfolders are marked.
                for name in self._entries:
                    if name.endswith('/'):
                        mark(self._path / name)
        return self._path

    def _existing_entries(self) -> list[Path]:
        return [self._path / name for name in self._entries if os.path.lexists(self._path / name)]

    def _check(self, force: bool, inputs: Iterable[PathLike]) -> None:
        if os.path.lexists(self._path) and not self._path.is_dir():
            raise UserError(f'{self._path}: this is a file. Give the name of a folder.')
        existing = self._existing_entries()
        check_not_inputs(existing, inputs)
        for path in existing:
            if path.is_dir() and not is_marked(path) and not is_marked(self._path):
                raise UserError(
                    f'{path}: this folder may hold your own files, so it will not be replaced. '
                    'Move it away, or choose another output.'
                )
        if existing and not force:
            raise _exists_error(existing[0])


def _exists_error(path: Path) -> UserError:
    return UserError(f'{path}: it exists already. Choose another output, or replace it with --force.')


def _identity(path: PathLike) -> tuple[int, int]:
    """Return what all names of one file share, whatever their links or their case."""
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _numbered(parent: Path, stem: str, suffix: str = '') -> Iterator[Path]:
    yield parent / f'{stem}{suffix}'
    for number in itertools.count(2):
        yield parent / f'{stem}_{number}{suffix}'


def _new_numbered_folder(default: Path) -> Path:
    """Create the first numbered folder that does not exist. Two commands that start together get different ones."""
    default.parent.mkdir(parents=True, exist_ok=True)
    candidates = _numbered(default.parent, default.name)
    while True:
        folder = next(candidates)
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        mark(folder)
        return folder


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
