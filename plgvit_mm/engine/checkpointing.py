"""The part of our Runner that starts from a checkpoint, resumes and saves."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmengine.runner import EpochBasedTrainLoop, Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model

from ..checkpoints import fitting
from ..checkpoints.files import FORMAT
from ..checkpoints.saving import latest_checkpoint, restore_histories, saving_safely
from ..errors import UserError, blame
from ..log import say
from ..models import PLGViT, TimmFeatureExtractor
from ..shipped import is_shipped_weights
from . import rates, work_folder
from .batch import BatchPlan
from .clock import TimeBudgetHook
from .config import pretrained_cfg
from .recipe import recipe_of

_SCHEDULE = ('optimiser', 'LR curve', 'length', 'batch')  # of a recipe


class CheckpointingRunner(Runner):
    """Loads only what fits, and saves plain data.

    Attributes:
        plan: How a training batch is split.
        budget: What keeps the run within its ``time_budget``, if it has one.
        start_weights: The file that training first started from, or ``None``. It survives resuming.
        score_thr: The threshold that the latest validation chose for a detector.
        resumed_from: The checkpoint that this run goes on from.
    """

    plan: BatchPlan
    budget: TimeBudgetHook | None = None
    start_weights: str | None = None
    score_thr: float | None = None
    resumed_from: str | None = None
    _read: dict[str, Any] | None = None  # the checkpoint to resume or to test, until it is loaded
    _fine_tuning = False
    _load_from: str | None
    _resume: bool

    def _checkpoint_to_resume(self) -> str | None:
        if not self._resume:
            return None
        if self._load_from and not is_shipped_weights(self._load_from):  # those only ever start a run
            return self._load_from
        return latest_checkpoint(self.work_dir)

    def _choose_start(self) -> None:
        """Read the checkpoint to resume before the samplers are built, so that they get its seed."""
        anew = self.cfg.get('restart') and not self._resume
        if anew and (moved := work_folder.restart(self.work_dir, self.log_dir, self.cfg.filename or '')):
            say(f'The earlier run is now in {moved}.')
        source = self._checkpoint_to_resume()
        work_folder.check_unused(self.work_dir, source)
        if source is None:
            if self._resume:
                self.logger.warning(f'There is nothing to resume in {self.work_dir}. Starting a new run.')
                self._resume = False
            if is_shipped_weights(self._load_from) and pretrained_cfg(self.cfg):
                self.logger.warning(
                    f"load_from ({self._load_from}) overwrites the weights of the backbone's init_cfg. "
                    'To start from those, set load_from=None.'
                )
            self._fine_tuning = True
            self.start_weights = self._load_from or (pretrained_cfg(self.cfg) or {}).get('checkpoint')
            return
        self._load_from = self.resumed_from = source
        self._read = checkpoint = fitting.read_model_checkpoint(source)
        if not {'optimizer', 'message_hub'} <= set(checkpoint):
            raise UserError(
                f'{source}: cannot resume: it has no optimiser state. Resume from an epoch or iteration '
                'checkpoint, or start from these weights with --from FILE.'
            )
        self.start_weights = checkpoint['meta'].get('plgvit', {}).get('start_weights')
        if checkpoint['meta'].get('seed') is not None:
            self.set_randomness(**{**self._randomness_cfg, 'seed': checkpoint['meta']['seed']})

    def _init_model_weights(self) -> None:
        if self._read is not None:
            return  # every weight is about to be replaced, and the pretrained file may be gone
        with blame(f'{self.cfg.filename or "config"}: initial weights'):
            super()._init_model_weights()
        backbone, init_cfg = getattr(fitting.bare(self.model), 'backbone', None), pretrained_cfg(self.cfg)
        if isinstance(backbone, (PLGViT, TimmFeatureExtractor)):
            return  # these check their weights as they load them
        if backbone and init_cfg and Path(init_cfg['checkpoint']).is_file():
            fitting.check_foreign_backbone(backbone, init_cfg['checkpoint'])

    def resume(
        self, filename: str, resume_optimizer: bool = True, resume_param_scheduler: bool = True, **kw: Any
    ) -> None:
        self._read = self._read or fitting.read_model_checkpoint(filename)
        restore_histories(self._read)
        saved, new = self._read['meta'].get('plgvit', {}), {**recipe_of(self.cfg), 'batch': self.plan.total}
        old = (saved.get('run') or {}).get('recipe', new)
        changes, loop = [key for key in _SCHEDULE if old[key] != new[key]], self.train_loop
        if new['length'] > old['length'] and not self.budget:
            rates.check_longer(self, old['length'], new['length'])
        with rates.following_config(self) if changes else nullcontext():
            with blame(f'{filename}: cannot resume with this config'):
                super().resume(filename, resume_optimizer, resume_param_scheduler and not changes, **kw)
            loop.batches_done = saved.get('batches_done', 0) * old['batch'] // new['batch']
            if 'batch' in changes and isinstance(loop, EpochBasedTrainLoop):
                loop._iter = loop.epoch * len(loop.dataloader) + loop.batches_done
        say(f'Resuming at step {self.iter:,}, from {filename}.')
        if 'batch' in changes:
            self.logger.warning(f'The batch changes from {old["batch"]} images to {new["batch"]}.')
        if changes:
            self.logger.warning(
                f"The config's {' and '.join(changes)} differ(s) from the saved run's, and the config decides: "
                f'the learning rate goes on from {self.optim_wrapper.param_groups[-1]["lr"]:.3g}.'
            )

    def load_checkpoint(self, filename: str, map_location: Any = 'cpu', strict: bool = False, **kwargs: Any) -> Any:
        checkpoint, self._read = self._read or fitting.read_model_checkpoint(filename), None
        model = fitting.bare(self.model)
        if self._fine_tuning:
            fitting.check_backbone(model, checkpoint['state_dict'], filename)
            classes = getattr(self.train_dataloader.dataset, 'metainfo', {}).get('classes')
            say(fitting.fit_for_fine_tuning(model, checkpoint, classes, filename))
        else:
            fitting.check_whole(model, checkpoint['state_dict'], filename)
            fitting.check_class_order(checkpoint, (self.visualizer.dataset_meta or {}).get('classes'), filename)
            self.score_thr = checkpoint['meta'].get('plgvit', {}).get('score_thr')
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        _load_checkpoint_to_model(model, checkpoint, strict, **kwargs)
        self._has_loaded = True
        self.logger.info(f'Load checkpoint from {filename}')
        return checkpoint

    def save_checkpoint(self, *args: Any, meta: dict[str, Any] | None = None, **kwargs: Any) -> None:
        ours = dict(
            format=FORMAT,
            start_weights=self.start_weights,
            total_batch_size=self.plan.total,
            batches_done=getattr(self.train_loop, 'batches_done', 0),
            score_thr=self.score_thr,
        )
        with saving_safely():
            super().save_checkpoint(*args, meta={**(meta or {}), 'plgvit': ours}, **kwargs)
