"""Keeps a work folder to one run, and to one process at a time."""

import errno
import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from mmengine.config import Config
from mmengine.dist import is_main_process

from ..checkpoints.saving import BEST, POINTER
from ..errors import ResumableError, UserError, abridged
from ..evaluation.results_file import RESULTS
from ..files import escape_templates, write_text
from ..outputs import mark
from .distributed import broadcast_from_main

_NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # how NFS and Lustre say that they have none
_LOG_FOLDER = '[0-9]' * 8 + '_' + '[0-9]' * 6  # MMEngine names it by the date and the time
_CHECKPOINT_PATTERNS = ('epoch_*.pth', 'iter_*.pth', BEST, 'best_*.pth', 'interrupted.pth')
_RECORD_PATTERNS = (POINTER, RESULTS, 'report.html', 'report.json', _LOG_FOLDER)
_FLAGS_OF_ONE_COMMAND = ('restart', 'verbose')  # config keys that a later run of the copy must not inherit


def _glob(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    """List the paths in a folder that match any of the patterns."""
    paths: set[Path] = set()
    for pattern in patterns:
        paths.update(folder.glob(pattern))
    return sorted(paths)


def mark_if_ours(work_dir: str) -> None:
    """Mark a work folder, so that its pictures are never taken for data. The user's own folder is left alone."""
    folder = Path(work_dir)
    is_new = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if is_new or folder.parent.name == 'work_dirs':
        mark(folder)


def report_failed_log_writes(logger: logging.Logger) -> None:
    """Make a full disk stop the run with a message. The logging module would print a traceback for every line."""
    for handler in logger.handlers:
        if isinstance(handler, logging.FileHandler):
            handler.handleError = partial(_stop_for_log_file, logger, handler)  # type: ignore[method-assign]


def _stop_for_log_file(logger: logging.Logger, handler: logging.FileHandler, record: logging.LogRecord) -> None:
    error = sys.exc_info()[1]
    if not isinstance(error, OSError):
        logging.FileHandler.handleError(handler, record)
        return
    logger.removeHandler(handler)
    raise ResumableError(f'{handler.baseFilename}: cannot write: {error.strerror}.') from error


def check_unused(work_dir: str, resumed_from: str | None) -> None:
    """Refuse a work folder that holds checkpoints, unless the run resumes from a checkpoint in that folder."""
    if resumed_from and Path(resumed_from).resolve().parent == Path(work_dir).resolve():
        return
    names = [path.name for path in _glob(Path(work_dir), _CHECKPOINT_PATTERNS)]
    if names:
        raise UserError(
            f'{work_dir}: it holds an earlier run ({abridged(names)}), which this one would overwrite. '
            'Continue that run with --resume, move it into a subfolder with --restart, or give another --work-dir.'
        )


def _is_held_elsewhere(lock: FileLock) -> bool:
    """Try to take the lock, and return whether another process has it. Without locks, a run goes ahead unprotected."""
    try:
        lock.acquire()
    except Timeout:
        return True
    except NotImplementedError:
        pass  # a network file system without locks
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    return False


@contextmanager
def locked(work_dir: str) -> Iterator[None]:
    """Lock a work folder inside this context. The system frees the lock when its process ends, however that happens."""
    lock = FileLock(Path(work_dir, '.lock'), timeout=0)
    is_in_use = False
    if is_main_process():
        is_in_use = _is_held_elsewhere(lock)
    if broadcast_from_main(is_in_use):
        raise UserError(f'{work_dir}: another run is using this folder. Wait for it, or give another --work-dir.')
    try:
        yield
    finally:
        lock.release()


def move_run_aside(work_dir: str, log_dir: str, config_copy: Path) -> Path | None:
    """Move the run in a work folder into a new subfolder, ``earlier_N``.

    Args:
        work_dir: The work folder.
        log_dir: The log folder of the new run, which stays where it is.
        config_copy: The earlier run's copy of its config.

    Returns:
        The subfolder, or ``None`` if the work folder holds no checkpoints.
    """
    folder = Path(work_dir)
    subfolder = None
    if is_main_process() and _glob(folder, _CHECKPOINT_PATTERNS):
        subfolder = _make_numbered_subfolder(folder)
        for path in _glob(folder, _CHECKPOINT_PATTERNS + _RECORD_PATTERNS):
            if path != Path(log_dir):
                path.rename(subfolder / path.name)
        if config_copy.is_file():  # copied and not moved, because it may be the config that is being run
            shutil.copyfile(config_copy, subfolder / config_copy.name)
    return broadcast_from_main(subfolder)


def _make_numbered_subfolder(folder: Path) -> Path:
    number = 1
    while (folder / f'earlier_{number}').exists():
        number += 1
    subfolder = folder / f'earlier_{number}'
    subfolder.mkdir()
    return subfolder


def write_config_copy(cfg: Config, target: Path) -> None:
    """Write a complete Python config that repeats this run, also under upstream's ``train.py``."""
    if not is_main_process() or target.resolve() == Path(cfg.filename).resolve():
        return  # the config that is being run is never overwritten
    settings = {key: value for key, value in cfg.to_dict().items() if key not in _FLAGS_OF_ONE_COMMAND}
    settings['runner_type'] = 'PLGViTRunner'
    config_class = type(cfg)
    write_text(target, escape_templates(config_class(settings).pretty_text))
