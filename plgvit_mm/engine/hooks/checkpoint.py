"""The checkpoint hook that our Runner uses in place of MMEngine's."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmengine.dist import barrier, is_main_process
from mmengine.fileio import BaseStorageBackend, LocalBackend
from mmengine.hooks import CheckpointHook

from ...checkpoints.files import read_checkpoint
from ...checkpoints.saving import BEST, copy_checkpoint, set_latest_checkpoint
from ...checkpoints.sharing import write_shared_copy
from ...errors import ResumableError, UserError, abridged

if TYPE_CHECKING:
    from ..runner import PLGViTRunner


class _DeferredRemoval:
    """A file backend that only notes the paths that it is told to remove, and passes on all other calls."""

    def __init__(self, backend: BaseStorageBackend) -> None:
        self.backend = backend
        self.paths: list[str] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)

    def remove(self, path: str) -> None:
        self.paths.append(path)


class SafeCheckpointHook(CheckpointHook):
    """Removes an old checkpoint only after the new one is whole. MMEngine's hook removes it first.

    It also keeps ``best.pth``, a copy of the best checkpoint for sharing. It takes the arguments of MMEngine's hook,
    whose ``key_indicators`` are the names of the scores in ``save_best``.
    """

    file_backend: BaseStorageBackend
    best_ckpt_path: str | None
    _has_saved_since_validation = False

    def before_train(self, runner: 'PLGViTRunner') -> None:
        unknown_arguments = sorted(set(self.args) - {'meta'})
        if unknown_arguments:
            raise UserError(f'default_hooks.checkpoint takes no {abridged(unknown_arguments)}.')
        resumed_info = dict(runner.message_hub.runtime_info)  # MMEngine's method may drop the best paths from it
        super().before_train(runner)
        is_resumed = runner.iter > 0
        if is_resumed and self.save_best is not None and isinstance(self.file_backend, LocalBackend):
            for score_name in self.key_indicators:
                recorded_path = resumed_info.get(self._hub_key('best_ckpt', score_name))
                self._restore_best(runner, score_name, recorded_path)

    def after_val_epoch(self, runner: 'PLGViTRunner', metrics: dict[str, float]) -> None:
        """Save the best checkpoint, and save the current step again if validation has chosen a score threshold."""
        self._has_saved_since_validation = False
        super().after_val_epoch(runner, metrics)
        # A step is saved before it is validated, so its file lacks the threshold.
        step = runner.epoch if self.by_epoch else runner.iter
        is_saved_step = self.last_ckpt == self._path_of_step(step)
        if is_saved_step and runner.score_thr and not self._has_saved_since_validation:
            self._save_checkpoint_with_step(runner, step, dict(epoch=runner.epoch, iter=runner.iter))

    def _path_of_step(self, step: int) -> str:
        return self.file_backend.join_path(self.out_dir, self.filename_tmpl.format(step))

    def _save_checkpoint_with_step(self, runner: 'PLGViTRunner', step: int, meta: dict[str, Any]) -> None:
        """Save the checkpoint of an epoch or an iteration, point to it, and then remove the oldest one."""
        self._has_saved_since_validation = True
        expired_paths = []
        if self.max_keep_ckpts > 0 and step not in self.keep_ckpt_ids:
            if len(self.keep_ckpt_ids) == self.max_keep_ckpts:
                expired_paths.append(self._path_of_step(self.keep_ckpt_ids.popleft()))
            self.keep_ckpt_ids.append(step)
            runner.message_hub.update_info('keep_ckpt_ids', list(self.keep_ckpt_ids))

        self.last_ckpt = self._path_of_step(step)
        runner.message_hub.update_info('last_ckpt', self.last_ckpt)
        runner.save_checkpoint(
            self.out_dir,
            self.filename_tmpl.format(step),
            self.file_client_args,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
            by_epoch=self.by_epoch,
            backend_args=self.backend_args,
            **self.args,
        )
        set_latest_checkpoint(runner.work_dir, self.last_ckpt)
        self._remove(expired_paths)

    def _save_best_checkpoint(self, runner: 'PLGViTRunner', metrics: dict[str, float]) -> None:
        """Save a checkpoint for each score that has improved, and then remove the checkpoints that it beats."""
        if not self.save_best:
            return
        for score_name in self.key_indicators:
            if score_name != 'auto' and score_name not in metrics:
                raise ResumableError(
                    f'default_hooks.checkpoint.save_best is {score_name!r}, but the scores are {abridged(metrics, 20)}.'
                )

        old_best_paths = self._best_paths()
        deferred = _DeferredRemoval(self.file_backend)
        self.file_backend = deferred
        try:
            super()._save_best_checkpoint(runner, metrics)
        finally:
            self.file_backend = deferred.backend

        best_paths = self._best_paths()
        candidates = deferred.paths
        if best_paths != old_best_paths and isinstance(self.file_backend, LocalBackend):
            if best_paths[0] and best_paths[0] != old_best_paths[0]:
                write_shared_copy(best_paths[0], Path(self.out_dir, BEST))
            for score_name in self.key_indicators:
                candidates += self._best_files(score_name)
        self._remove([path for path in candidates if path not in best_paths])

    def _remove(self, paths: list[str]) -> None:
        for path in paths:
            if is_main_process() and self.file_backend.isfile(path):
                self.file_backend.remove(path)

    def _watches_several_scores(self) -> bool:
        return len(self.key_indicators) > 1

    def _hub_key(self, name: str, score_name: str) -> str:
        """Return the key in MMEngine's message hub for the ``best_ckpt`` or the ``best_score`` of a score."""
        return f'{name}_{score_name}' if self._watches_several_scores() else name

    def _best_paths(self) -> list[str | None]:
        """List the path of the best checkpoint for each watched score."""
        if self._watches_several_scores():
            return [self.best_ckpt_path_dict[score_name] for score_name in self.key_indicators]
        return [self.best_ckpt_path]

    def _best_files(self, score_name: str) -> list[str]:
        """List the files in the output folder that were saved as the best for a score."""
        score_pattern = '.*' if score_name == 'auto' else re.escape(score_name.replace('/', '_'))
        step_pattern = re.escape(self.filename_tmpl).replace(r'\{\}', r'\d+')
        pattern = re.compile(f'best_{score_pattern}_{step_pattern}')
        return [str(path) for path in Path(self.out_dir).glob('best_*') if pattern.fullmatch(path.name)]

    def _restore_best(self, runner: 'PLGViTRunner', score_name: str, recorded_path: str | None) -> None:
        """Make a resumed run continue from the best file in its own folder.

        The file that the resumed checkpoint records may be in another folder, or a later one may have beaten it.
        """
        if is_main_process() and not self._best_files(score_name) and recorded_path and Path(recorded_path).is_file():
            copy_checkpoint(recorded_path, Path(self.out_dir, Path(recorded_path).name))
        barrier()

        path_key = self._hub_key('best_ckpt', score_name)
        score_key = self._hub_key('best_score', score_name)
        scores = {}
        for path in self._best_files(score_name):
            runtime_info = read_checkpoint(path)['message_hub']['runtime_info']
            if score_key in runtime_info:
                scores[path] = runtime_info[score_key]

        runner.message_hub.pop_info(path_key)
        runner.message_hub.pop_info(score_key)
        best_path = None
        if scores:
            rule = self.rules[self.key_indicators.index(score_name)]
            choose = min if rule == 'less' else max
            best_path = choose(scores, key=lambda path: scores[path])
            runner.message_hub.update_info(path_key, best_path)
            runner.message_hub.update_info(score_key, scores[best_path])
            if score_name == self.key_indicators[0]:
                write_shared_copy(best_path, Path(self.out_dir, BEST))

        if self._watches_several_scores():
            self.best_ckpt_path_dict[score_name] = best_path
        else:
            self.best_ckpt_path = best_path
