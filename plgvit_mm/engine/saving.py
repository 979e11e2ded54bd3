"""Saving so that a kill or a full disk, at any moment, leaves the last good checkpoint and its pointer whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mmengine.runner.runner as upstream
from mmengine.dist import is_main_process
from mmengine.fileio import LocalBackend, get_file_backend
from mmengine.hooks import CheckpointHook
from mmengine.logging import HistoryBuffer
from mmengine.runner import Runner

from ..checkpoints import plain, write_checkpoint
from ..errors import UserError, some
from ..files import write_text

POINTER = 'last_checkpoint'
_HISTORY = 1000  # logged values kept of each scalar: enough for any smoothing window


def latest_checkpoint(work_dir: str) -> str | None:
    pointer = Path(work_dir, POINTER)
    if not pointer.is_file():
        return None
    named = pointer.read_text().strip()
    beside = Path(work_dir, Path(named).name)  # the folder may have been moved or copied since
    return str(beside) if beside.is_file() else named or str(pointer)


def point_to(work_dir: str, checkpoint: str) -> None:
    if is_main_process():
        write_text(Path(work_dir, POINTER), checkpoint)


def _as_data(checkpoint: dict[str, Any]) -> dict[str, Any]:
    scalars = checkpoint['message_hub']['log_scalars']
    for name, history in scalars.items():
        scalars[name] = [column[-_HISTORY:] for column in history.data]
    return {key: value if key == 'state_dict' else plain(value) for key, value in checkpoint.items()}


def restore_histories(checkpoint: dict[str, Any]) -> None:
    scalars = checkpoint['message_hub']['log_scalars']
    for name, history in scalars.items():
        scalars[name] = HistoryBuffer(*history) if isinstance(history, list) else history


@contextmanager
def saving_safely() -> Iterator[None]:
    """Make ``Runner.save_checkpoint`` write plain data, atomically. It has no other seam for that."""
    in_place = upstream.save_checkpoint

    def save(checkpoint: dict[str, Any], filename: str, **kwargs: Any) -> None:
        if broken := [key for key, value in checkpoint['state_dict'].items() if value.isnan().any()]:
            raise UserError(f'{filename} was not saved: {some(broken)} became NaN. Lower the learning rate.')
        if isinstance(get_file_backend(filename), LocalBackend):
            write_checkpoint(_as_data(checkpoint), filename)
        else:
            in_place(_as_data(checkpoint), filename, **kwargs)

    upstream.save_checkpoint = save
    try:
        yield
    finally:
        upstream.save_checkpoint = in_place


class _DeferredRemoval:
    """A file backend that only notes what it is told to remove."""

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.paths: list[str] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)

    def remove(self, path: str) -> None:
        self.paths.append(path)


class SafeCheckpointHook(CheckpointHook):
    """Removes an old checkpoint only after the new one is whole. MMEngine's hook does that first."""

    file_backend: Any

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        expired = []
        if self.max_keep_ckpts > 0 and step not in self.keep_ckpt_ids:
            expired = [self.keep_ckpt_ids.popleft()] if len(self.keep_ckpt_ids) == self.max_keep_ckpts else []
            self.keep_ckpt_ids.append(step)
            runner.message_hub.update_info('keep_ckpt_ids', list(self.keep_ckpt_ids))
        name = self.filename_tmpl.format(step)
        self.last_ckpt = self.file_backend.join_path(self.out_dir, name)
        runner.message_hub.update_info('last_ckpt', self.last_ckpt)
        runner.save_checkpoint(
            self.out_dir,
            name,
            self.file_client_args,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
            by_epoch=self.by_epoch,
            backend_args=self.backend_args,
            **self.args,
        )
        point_to(runner.work_dir, self.last_ckpt)
        self._remove([self.file_backend.join_path(self.out_dir, self.filename_tmpl.format(old)) for old in expired])

    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, float]) -> None:
        self.file_backend = deferred = _DeferredRemoval(self.file_backend)
        try:
            super()._save_best_checkpoint(runner, metrics)
        finally:
            self.file_backend = deferred.backend
        if deferred.paths:
            best = self.best_ckpt_path_dict.values() if len(self.key_indicators) > 1 else [self.best_ckpt_path]
            self._remove([path for path in deferred.paths if path not in best])

    def _remove(self, paths: list[str]) -> None:
        for path in paths:
            if is_main_process() and self.file_backend.isfile(path):
                self.file_backend.remove(path)
