"""Reading users' text files, and writing so that a kill or a full disk leaves the previous version whole."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from .errors import UserError

MAX_TEXT_BYTES = 4 * 2**30  # BDD100K's largest label file has 1.4 GiB


def read_text(path: str | Path) -> str:
    try:
        if Path(path).stat().st_size > MAX_TEXT_BYTES:
            raise UserError(f'{path}: larger than the limit of {MAX_TEXT_BYTES >> 30} GiB for a label file.')
        return Path(path).read_text(encoding='utf-8-sig')
    except OSError as error:
        raise UserError(f'{path}: cannot read: {error.strerror}.') from error
    except UnicodeDecodeError as error:
        raise UserError(f'{path}: not UTF-8 text (byte {error.start}). Save it as UTF-8.') from error


def read_json(path: str | Path, **kwargs: Any) -> Any:
    try:
        return json.loads(read_text(path), **kwargs)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f'{path}: not valid JSON: {error}.') from error


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file that takes the name ``path`` only once all of it is on the disk."""
    path = Path(path)
    partial = path.with_name(f'.{path.name}.partial')
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open('wb') as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f'{path}: cannot write: {error.strerror}. Earlier files are untouched.') from error
    finally:
        if partial.is_file():
            partial.unlink()


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())


def escape_templates(source: str) -> str:
    """Python source that MMEngine reads as written. It fills in ``{{ ... }}`` anywhere in a config, in strings too."""
    return source.replace('{{', r'{\x7b')


def cache_folder() -> Path:
    return Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache') / 'plgvit_mm'
