"""Keeps the page's photos and results in a private temporary folder, and deletes them again."""

import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .limits import MAX_IDLE_SECONDS

_GRADIO_FOLDER_VARIABLE = 'GRADIO_TEMP_DIR'
_SECONDS_BETWEEN_SWEEPS = 60


class Storage:
    """The server's folder. Gradio puts uploads in it, and each open page has a subfolder.

    Attributes:
        root: The folder, with its symbolic links resolved.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def _folder_of(self, session: str) -> Path:
        return self.root / f'page-{hashlib.sha256(session.encode()).hexdigest()}'  # the client chooses `session`

    def new_folder(self, session: str) -> Path:
        """Make an empty folder for one page. No other client can guess its name."""
        parent = self._folder_of(session)
        parent.mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=parent))

    def move_upload(self, upload: Path, target: Path) -> None:
        """Move a file that Gradio has stored. The client names it, so any path outside the storage is left alone."""
        if upload.resolve().is_relative_to(self.root) and upload.is_file():
            upload.rename(target)

    def delete_session(self, session: str) -> None:
        """Delete all the files of one page."""
        shutil.rmtree(self._folder_of(session), ignore_errors=True)

    def delete_idle(self) -> None:
        """Delete what has not been used for a long time, such as the start of an upload that broke off."""
        for path in self.root.iterdir():
            with suppress(OSError):  # a request may be moving it or reading it just now
                if time.time() - path.stat().st_mtime < MAX_IDLE_SECONDS:
                    continue
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


@contextmanager
def _as_gradio_folder(folder: Path) -> Iterator[None]:
    """Make Gradio use a folder. By default, it shares one with all other Gradio apps, and serves their files too."""
    previous = os.environ.get(_GRADIO_FOLDER_VARIABLE)
    os.environ[_GRADIO_FOLDER_VARIABLE] = str(folder)
    try:
        yield
    finally:
        if previous is None:
            del os.environ[_GRADIO_FOLDER_VARIABLE]
        else:
            os.environ[_GRADIO_FOLDER_VARIABLE] = previous


def _sweep(storage: Storage, stopped: threading.Event) -> None:
    while not stopped.wait(_SECONDS_BETWEEN_SWEEPS):
        storage.delete_idle()


@contextmanager
def temporary_storage() -> Iterator[Storage]:
    """Return a context with a new storage. Idle files are deleted while it lasts, and all files at its end."""
    with tempfile.TemporaryDirectory(prefix='plgvit-serve-', ignore_cleanup_errors=True) as folder:
        storage = Storage(Path(folder))
        stopped = threading.Event()
        threading.Thread(target=_sweep, args=(storage, stopped), daemon=True).start()
        try:
            with _as_gradio_folder(storage.root):
                yield storage
        finally:
            stopped.set()
