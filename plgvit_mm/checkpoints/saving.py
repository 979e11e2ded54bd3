"""Saves checkpoints so that a kill or a full disk, at any moment, leaves the last good one and its pointer whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import mmengine.runner.runner as mmengine_runner
from mmengine.dist import is_main_process
from mmengine.fileio import LocalBackend, get_file_backend
from mmengine.logging import HistoryBuffer

from ..errors import UserError, abridged
from ..files import atomic_write, write_text
from .files import Checkpoint, plain, write_checkpoint

POINTER = 'last_checkpoint'  # a text file that holds the path of the latest checkpoint
BEST = 'best.pth'  # a copy for sharing of the best checkpoint, whose own name changes
_HISTORY_LENGTH = 1000  # the logged values that are kept of each scalar, which is enough for any smoothing window


def latest_checkpoint(work_dir: str) -> str | None:
    """Return the path of a work folder's latest checkpoint, or ``None`` if nothing has been saved there."""
    pointer = Path(work_dir, POINTER)
    if not pointer.is_file():
        return None
    recorded = pointer.read_text().strip()
    if not recorded:
        return str(pointer)  # loading it fails with an error that names the empty file
    in_this_folder = Path(work_dir, Path(recorded).name)  # the folder may have been moved or copied
    if in_this_folder.is_file():
        return str(in_this_folder)
    return recorded


def set_latest_checkpoint(work_dir: str, checkpoint: str) -> None:
    """Record the path of a work folder's latest checkpoint. Only the main process writes."""
    if is_main_process():
        write_text(Path(work_dir, POINTER), checkpoint)


def copy_checkpoint(source: str, target: Path) -> None:
    """Copy a file atomically. Only the main process writes."""
    if is_main_process():
        with open(source, 'rb') as original, atomic_write(target) as copy:
            shutil.copyfileobj(original, copy)


def _to_plain_checkpoint(checkpoint: Checkpoint) -> Checkpoint:
    """Replace MMEngine's objects in a checkpoint by built-in types, which PyTorch's safe loader reads."""
    scalars = checkpoint['message_hub']['log_scalars']
    for name, history in scalars.items():
        values, counts = history.data
        scalars[name] = [values[-_HISTORY_LENGTH:], counts[-_HISTORY_LENGTH:]]
    # The state dict stays as it is, because a copy would lose the versions of its layers.
    return {key: value if key == 'state_dict' else plain(value) for key, value in checkpoint.items()}


def restore_histories(checkpoint: Checkpoint) -> None:
    """Turn the saved lists of logged values back into the objects that MMEngine's message hub expects."""
    scalars = checkpoint['message_hub']['log_scalars']
    for name, history in scalars.items():
        if isinstance(history, list):
            scalars[name] = HistoryBuffer(*history)


@contextmanager
def saving_safely() -> Iterator[None]:
    """Make ``Runner.save_checkpoint`` refuse NaN weights, and write plain data atomically.

    That method offers no way to change how it writes, so the function that it calls is replaced in this context.
    """
    upstream_save = mmengine_runner.save_checkpoint

    def save(checkpoint: Checkpoint, filename: str, **kwargs: Any) -> None:
        nan_keys = [key for key, value in checkpoint['state_dict'].items() if value.isnan().any()]
        if nan_keys:
            raise UserError(f'{filename} was not saved: {abridged(nan_keys)} became NaN. Lower the learning rate.')
        checkpoint = _to_plain_checkpoint(checkpoint)
        if isinstance(get_file_backend(filename), LocalBackend):
            write_checkpoint(checkpoint, filename)
        else:
            upstream_save(checkpoint, filename, **kwargs)

    with mock.patch.object(mmengine_runner, 'save_checkpoint', save):
        yield
