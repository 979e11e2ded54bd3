"""MMEngine's Runner, with a fixed total batch size, atomic checkpoints and resuming in mid-epoch."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import is_distributed, is_main_process
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch import nn
from torch.utils.data import DataLoader

from ..checkpoints import fitting
from ..checkpoints.saving import SafeCheckpointHook
from ..compat import cpu_distributed
from ..compat.cpu_amp import CpuAmpOptimWrapper
from ..compat.scoped import workarounds
from ..errors import ResumableError, UserError, blame
from ..files import escape_templates, write_text
from ..log import say
from ..tasks import TASKS
from . import terminal, work_folder
from .batch import check_pooled_batch_norm, plan_batch, step_in_passes
from .checkpointing import CheckpointingRunner
from .clock import DurationHook, TimeBudgetHook
from .device import check_gpu, describe
from .guards import FiniteLossHook, PrecisionHook
from .kernels import choose_kernels
from .layout import check_layout
from .loops import resuming_loop
from .observing import ObservingHook
from .optim import with_layer_decay
from .preflight import check_data
from .record import OwedValidationHook, RecordHook
from .rehearsal import largest_pass
from .stopping import SaveOnTermHook, save_interrupted
from .workers import prepare_workers


@RUNNERS.register_module()
class PLGViTRunner(CheckpointingRunner):
    """The Runner behind ``plgvit train`` and ``plgvit test``, and behind ``runner_type='PLGViTRunner'``.

    It never edits ``cfg``, so the copy in the work folder runs on another number of ranks as well.
    """

    _train_dataloader: Any
    _train_loop: Any
    model: Any
    _training = False
    _stop_hook: SaveOnTermHook

    def _blame(self, key: str) -> AbstractContextManager[None]:
        """Report an error within this context as a mistake in that key of the config."""
        return blame(f'{self.cfg.filename or "config"}: {key}')

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        check_gpu()
        if self.distributed and not is_distributed():
            cpu_distributed.check_launcher(self.launcher)
            if get_device() == 'cpu':
                cpu_distributed.init_gloo(self.launcher, env_cfg.get('dist_cfg', {}))
        super().setup_env(env_cfg)

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, **kwargs)
        terminal.quieten(logger, self.cfg.get('verbose', False))
        return logger

    def build_model(self, model: Any) -> nn.Module:
        with self._blame('model'):
            return super().build_model(model)

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> nn.Module:
        if self.distributed and get_device() == 'cpu' and not is_model_wrapper(model):
            return cpu_distributed.wrap_on_cpu(model, model_wrapper_cfg, self.cfg.get('find_unused_parameters', False))
        return super().wrap_model(model_wrapper_cfg, model)

    def register_hooks(self, default_hooks: dict[str, Any] | None = None, custom_hooks: Any = None) -> None:
        hooks = dict(default_hooks or {})
        checkpoint = hooks.get('checkpoint', dict(type='CheckpointHook', interval=1))
        if isinstance(checkpoint, dict) and checkpoint.get('type') == 'CheckpointHook':
            hooks['checkpoint'] = {**checkpoint, 'type': SafeCheckpointHook}
        with self._blame('hooks'):
            super().register_hooks(hooks, custom_hooks)

    def dump_config(self) -> None:
        """Copy the config to the work folder. An earlier run's copy stays until this run has claimed the folder."""
        if not self._copy_of_config().exists():
            self._dump_config()

    def _copy_of_config(self) -> Path:
        return Path(self.work_dir, Path(self.cfg.filename or 'unnamed').name)

    def _dump_config(self) -> None:
        target = self._copy_of_config()
        if target.suffix in ('.json', '.yaml', '.yml'):
            super().dump_config()
            return
        if target.suffix != '.py' or not is_main_process():
            return
        if target.resolve() == Path(self.cfg.filename).resolve():  # it is the config that is being run
            return
        settings = {key: value for key, value in self.cfg.to_dict().items() if key not in ('restart', 'verbose')}
        settings['runner_type'] = 'PLGViTRunner'
        config_class = type(self.cfg)
        write_text(target, escape_templates(config_class(settings).pretty_text))

    @staticmethod
    def build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> DataLoader[Any]:
        if isinstance(dataloader, dict) and not dataloader.get('num_workers'):
            dataloader = {**dataloader, 'persistent_workers': False}  # PyTorch refuses them with no workers
        if isinstance(dataloader, dict) and get_device() == 'cpu':
            dataloader = {**dataloader, 'pin_memory': False}
        loader = Runner.build_dataloader(dataloader, *args, **kwargs)
        prepare_workers(loader)
        return loader

    def build_train_loop(self, loop: Any) -> Any:
        if not isinstance(loop, dict):
            return loop
        self.plan = plan_batch(self.cfg, self.world_size)
        if isinstance(self._train_dataloader, dict):
            self._train_dataloader = {**self._train_dataloader, 'batch_size': self.plan.share}
        with self._blame('train_dataloader or train_cfg'):
            return super().build_train_loop(resuming_loop(loop))

    def build_val_loop(self, loop: Any) -> Any:
        with self._blame('val_dataloader or val_evaluator'):
            return super().build_val_loop(loop)

    def build_test_loop(self, loop: Any) -> Any:
        with self._blame('test_dataloader or test_evaluator'):
            return super().build_test_loop(loop)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        if isinstance(optim_wrapper, dict):
            optim_wrapper = with_layer_decay(optim_wrapper, fitting.bare(self.model))
            if optim_wrapper.get('type') == 'AmpOptimWrapper' and get_device() == 'cpu':
                optim_wrapper = {**optim_wrapper, 'type': CpuAmpOptimWrapper}
        with self._blame('optim_wrapper'):
            return super().build_optim_wrapper(optim_wrapper)

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with self._blame('param_scheduler'):
            return super().build_param_scheduler(scheduler)

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict[str, Any] | None = None) -> None:
        """Scale every learning rate by the total batch size.

        MMEngine's version counts one micro-batch, and misses the learning rate that it logs.
        """
        if not auto_scale_lr or not auto_scale_lr.get('enable'):
            return
        ratio = self.plan.total / auto_scale_lr['base_batch_size']
        wrappers = optim_wrapper.values() if hasattr(optim_wrapper, 'values') else [optim_wrapper]
        for wrapper in wrappers:
            for group in wrapper.param_groups:
                group['lr'] *= ratio
        say(f'The learning rate is scaled by {ratio:g}, for a batch of {self.plan.total}.')

    def _maybe_compile(self, target: str) -> None:
        """Compile the backbone alone. Heads branch on their data, and MMEngine would trace the optimiser's step too."""
        setting = self.cfg.get('compile')
        if not setting:
            return
        backbone = getattr(fitting.bare(self.model), 'backbone', None)
        if backbone is None:
            super()._maybe_compile(target)
            return
        options = {} if setting is True else dict(setting)
        options.pop('target', None)
        backbone.forward = torch.compile(backbone.forward, **options)
        say('The backbone is compiled in the first steps, which can take minutes.')

    @contextmanager
    def _running(self, by_name: bool = True) -> Iterator[None]:
        """Set up the patches and the hooks that training and testing share, and undo the patches afterwards."""
        with workarounds(self.cfg.get('default_scope'), by_name), ExitStack() as undo:
            device = next(self.model.parameters(), torch.empty(0)).device
            say(f'Device: {describe(device)}. The whole log is in {self.log_dir}.')
            progress = terminal.ProgressHook()
            self.register_hook(progress)
            undo.callback(progress.close)
            if self.cfg.get('default_scope') in TASKS:
                self.register_hook(ObservingHook(self.cfg))
            if self.cfg.get('tile_size') or self.cfg.get('flip_and_zoom'):
                from ..inference.whole_images import step_on_whole_images

                for name in ('val_step', 'test_step'):
                    setattr(self.model, name, partial(step_on_whole_images, self))
                    undo.callback(delattr, self.model, name)
            yield

    def train(self) -> nn.Module:
        """Check the data, lock the work folder and train. Return the model."""
        check_layout(self.cfg, ('train', 'val'))
        with work_folder.locked(self.work_dir), self._running():
            self._choose_start()
            self._train_loop = self.build_train_loop(self._train_loop)
            self._check_micro_batches()
            check_data(self)
            self._stop_hook = SaveOnTermHook()
            self.budget = self._build_time_budget()
            for hook in self._training_hooks():
                self.register_hook(hook)
            self._training = True
            try:
                with self._stop_hook.listening():
                    return super().train()
            except ResumableError:
                if self.iter and is_main_process():
                    path = save_interrupted(self, self.iter)
                    say(f'Saved step {self.iter} to {path}. Continue with --resume.')
                raise
            finally:
                self._training = False
                vars(self.model).pop('train_step', None)

    def _training_hooks(self) -> list[Hook]:
        """List the hooks that every training run gets. Those of equal priority run in this order."""
        hooks = [FiniteLossHook(), PrecisionHook(), RecordHook(), DurationHook(), self._stop_hook]
        if self.budget:
            hooks.append(self.budget)
        hooks.append(OwedValidationHook())  # it can validate, so the others must be ready
        return hooks

    def _check_micro_batches(self) -> None:
        """Refuse a batch plan that would give a pooled batch norm a single image."""
        loader = self.train_loop.dataloader
        last_batch = 0
        if isinstance(self.train_loop, EpochBasedTrainLoop) and not loader.drop_last:
            last_batch = len(loader.sampler) % self.plan.share
        check_pooled_batch_norm(self.model, self.plan, last_batch)

    def load_or_resume(self) -> None:
        """Load the checkpoint, and prepare the first step. MMEngine calls this last, when the optimiser exists."""
        super().load_or_resume()
        if not self._training:
            return
        self._dump_config()
        with self._stop_hook.exiting_at_once():
            choose_kernels(self)  # before the probe fills the GPU's memory
        if get_device() == 'cuda' and self.cfg.get('largest_input') and self.cfg.get('total_batch_size'):
            self.plan = largest_pass(self, self.cfg.largest_input)
            self._check_micro_batches()
        if self.plan.share > self.plan.limit:
            self.model.train_step = partial(step_in_passes, self.model.train_step, self.plan)

    def _build_time_budget(self) -> TimeBudgetHook | None:
        """Build the hook for the config's ``time_budget`` in seconds, or else for that of the run that is resumed."""
        meta = self._read['meta'] if self._read else {}
        saved = meta.get('plgvit', {}).get('budget', {})
        seconds = self.cfg.get('time_budget') or saved.get('seconds')
        if not seconds:
            return None
        if isinstance(seconds, bool) or not isinstance(seconds, (int, float)) or not 0 < seconds < math.inf:
            raise UserError(f'time_budget must be a positive number of seconds, not {seconds!r}.')

        spent = saved.get('spent', 0.0)
        done = saved.get('done', 0.0)
        if saved and seconds != saved['seconds']:
            done = min(spent / seconds, 1.0)  # the learning rate goes to where the new budget would have it by now
        elif meta and not saved:
            done = min(meta['iter'] / self.train_loop.max_iters, 1.0)  # the budget is for the rest of the schedule
        return TimeBudgetHook(seconds, spent, done)

    def test(self) -> dict[str, float]:
        """Score the model on the test set, and return the metrics."""
        check_layout(self.cfg, ('test',))
        by_name = True
        if self._load_from and not self._has_loaded:
            self._read = fitting.read_model_checkpoint(self._load_from)
            by_name = fitting.numbers_classes_by_name(self._read, self.model)
        self.score_thr = getattr(self.model, 'score_thr', None)  # an exported model's
        self.register_hook(RecordHook())
        with self._running(by_name):
            return super().test()
