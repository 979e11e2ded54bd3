"""Writing files so that a kill or a full disk leaves the previous version whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import UserError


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
