"""A work folder belongs to one run, and to one process at a time."""

import errno
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from mmengine.dist import broadcast_object_list, is_main_process

from ..checkpoints.saving import POINTER
from ..errors import UserError, abridged

_NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # how NFS and Lustre say that they have none
_CHECKPOINTS = ('epoch_*.pth', 'iter_*.pth', 'best.pth', 'best_*.pth', 'interrupted.pth')
_RECORDS = (POINTER, 'results.jsonl', 'report.html', 'report.json', '[0-9]' * 8 + '_' + '[0-9]' * 6)


def _found(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _set_aside(folder: Path, log_dir: Path, config: Path) -> Path:
    target = next(path for n in itertools.count(1) if not (path := folder / f'earlier_{n}').exists())
    target.mkdir()
    for path in {*_found(folder, _CHECKPOINTS + _RECORDS)} - {log_dir}:
        path.rename(target / path.name)
    if config.is_file():
        (target / config.name).write_bytes(config.read_bytes())
    return target


def check_unused(work_dir: str, resumed: str | None) -> None:
    """``resumed`` is the checkpoint that the new run goes on from."""
    saved = _found(Path(work_dir), _CHECKPOINTS)
    if saved and not (resumed and Path(resumed).resolve().parent == Path(work_dir).resolve()):
        raise UserError(
            f'{work_dir}: it holds an earlier run ({abridged(path.name for path in saved)}), which this one would '
            'overwrite. Continue that run with --resume, move it into a subfolder with --restart, '
            'or give another --work-dir.'
        )


@contextmanager
def locked(work_dir: str) -> Iterator[None]:
    """The system frees the lock when its process ends, however that happens."""
    lock, held = FileLock(Path(work_dir, '.lock'), timeout=0), [False]
    try:
        if is_main_process():
            lock.acquire()
    except Timeout:
        held = [True]
    except NotImplementedError:
        pass  # a network file system without locks
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    broadcast_object_list(held)
    if held[0]:
        raise UserError(f'{work_dir}: another run is using this folder. Wait for it, or give another --work-dir.')
    try:
        yield
    finally:
        lock.release()


def restart(work_dir: str, log_dir: str, config: str) -> Path | None:
    """Move the folder's run, if it has one, into a subfolder, and return that."""
    folder, moved = Path(work_dir), list[Path | None]([None])
    if is_main_process() and _found(folder, _CHECKPOINTS):
        moved = [_set_aside(folder, Path(log_dir), folder / Path(config).name)]
    broadcast_object_list(moved)
    return moved[0]
