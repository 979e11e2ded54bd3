"""Reading users' text files, and writing files so that a kill or a full disk leaves the previous version intact."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from .errors import UserError

MAX_TEXT_BYTES = 4 * 2**30  # BDD100K's largest label file has 1.4 GiB


def read_text(path: str | Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark. Any failure is a :class:`UserError` that names it."""
    try:
        if Path(path).stat().st_size > MAX_TEXT_BYTES:
            raise UserError(f'{path}: larger than the limit of {MAX_TEXT_BYTES // 2**30} GiB for a label file.')
        return Path(path).read_text(encoding='utf-8-sig')
    except OSError as error:
        raise UserError(f'{path}: cannot read: {error.strerror}.') from error
    except UnicodeDecodeError as error:
        raise UserError(f'{path}: not UTF-8 text (byte {error.start}). Save it as UTF-8.') from error


def read_json(path: str | Path, **kwargs: Any) -> Any:
    """Read a JSON file as :func:`read_text` does. The keyword arguments go to ``json.loads``."""
    text = read_text(path)
    try:
        return json.loads(text, **kwargs)
    except (ValueError, RecursionError) as error:
        raise UserError(f'{path}: not valid JSON: {error}.') from error


class WriteError(UserError):
    """An output that cannot be written. It is no fault of one input, so it ends a whole run."""


@contextmanager
def writing_to(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into a :class:`WriteError` that names the file or folder."""
    try:
        yield
    except OSError as error:
        raise WriteError(f'{path}: cannot write: {error.strerror or error}.') from error


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Give the path of a temporary file to write, and rename that file to ``path`` once all of it is on the disk."""
    path = Path(path)
    temporary = path.with_name(f'.{path.name}.partial')
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open('r+b') as stream:
            os.fsync(stream.fileno())
        temporary.replace(path)
    except OSError as error:
        raise WriteError(f'{path}: cannot write: {error.strerror or error}. Earlier files are untouched.') from error
    finally:
        if os.path.isfile(temporary):
            temporary.unlink()


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, and rename it to ``path`` once all of it is on the disk."""
    with atomic_path(path) as temporary, temporary.open('wb') as stream:
        yield stream


def write_text(path: str | Path, text: str) -> None:
    """Write a UTF-8 file atomically."""
    with atomic_write(path) as stream:
        stream.write(text.encode())


def escape_templates(source: str) -> str:
    """Escape ``{{`` in the strings of a config's source, since MMEngine would fill in ``{{ ... }}`` even there."""
    return source.replace('{{', r'{\x7b')


def cache_folder() -> Path:
    """Return the user's cache folder for this package, which is ``~/.cache/plgvit_mm`` by default on Linux."""
    import platformdirs  # not at the top, since `plgvit --help` imports this module

    return platformdirs.user_cache_path('plgvit_mm', appauthor=False)
