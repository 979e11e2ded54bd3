"""MMEngine's Runner, with a fixed total batch size, atomic checkpoints and resuming in mid-epoch."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import is_distributed, is_main_process
from mmengine.logging import MMLogger
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper, OptimWrapperDict
from mmengine.registry import RUNNERS
from mmengine.runner import BaseLoop, EpochBasedTrainLoop, Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model
from torch import nn
from torch.utils.data import DataLoader

from ..checkpoints import fitting
from ..checkpoints.files import Checkpoint
from ..checkpoints.metadata import CheckpointMetadata, TrainingRun, read_metadata
from ..checkpoints.saving import restore_histories, saving_safely
from ..config.loading import pretrained_cfg
from ..config.recipe import recipe_of
from ..errors import ResumableError, reraise_as_user_error
from ..log import log_to_console
from ..models import PLGViT, TimmFeatureExtractor
from ..optim.param_groups import adapt_layer_decay
from ..patches.applying import patches_for_run
from . import cpu_distributed, work_folder
from .batch import BatchPlan, check_pooled_batch_norm, plan_batch, step_in_micro_batches
from .cpu_amp import CpuAmpOptimWrapper
from .data_checks import check_data, check_test_data
from .device import check_gpu, describe, running_on
from .hooks.checkpoint import SafeCheckpointHook
from .hooks.order import hooks_for_run
from .hooks.time_budget import TimeBudgetHook, build_time_budget
from .kernels import choose_kernels
from .layout import check_layout
from .loops import batches_done_in_epoch, with_resuming_loop
from .memory_probe import fit_micro_batch
from .resuming import Resumption
from .seen_images import hashes_of, leaving_out
from .start import Mode, StartState, checkpoint_to_resume, start_new_run, start_resumed_run
from .stopping import SaveOnTermHook, save_interrupted
from .terminal import filter_terminal_output
from .workers import prepare_workers

Settings = dict[str, Any]  # a part of a config


@RUNNERS.register_module()
class PLGViTRunner(Runner):
    """The Runner behind ``plgvit train`` and ``plgvit test``, and behind ``runner_type='PLGViTRunner'``.

    It takes the arguments of MMEngine's Runner. It never edits ``cfg``, so the copy in the work folder runs on another
    number of ranks as well.

    Attributes:
        start: Whether the Runner trains anew, resumes or evaluates, and from which weights.
        plan: How a training batch is split. It is set when the training loop is built.
        budget: The hook that keeps the run within its ``time_budget``, if it has one.
        stop_hook: The hook that saves and exits on a signal.
        training_run: How the model is or was trained, if that is known.
        score_thr: The score threshold that the latest validation chose for a detector.
        trained_on: The hashes of the images that the model has been trained on. They are never scored.
        validated_on: The hashes of the images that have chosen the model's checkpoint and its threshold.
    """

    plan: BatchPlan
    # MMEngine replaces each of these in place: first it holds a config, and later the object that is built from it.
    _train_dataloader: Any
    _train_loop: Any
    _val_dataloader: Any
    _test_dataloader: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.budget: TimeBudgetHook | None = None
        self.stop_hook = SaveOnTermHook()
        self.training_run: TrainingRun | None = None
        self.score_thr: float | None = None
        self.trained_on: frozenset[str] = frozenset()
        self.validated_on: frozenset[str] = frozenset()
        with running_on(None):  # upstream's scripts choose no device, and MMEngine's choice on a Mac does not work
            super().__init__(*args, **kwargs)
        self.start = StartState(Mode.EVALUATE, self._checkpoint_to_resume() or self._load_from)

    # Training and testing.

    def train(self) -> nn.Module:
        """Check the data, lock the work folder and train. Return the model."""
        check_layout(self.cfg, ('train', 'val'))
        with work_folder.locked(self.work_dir), self._running():
            self._choose_start()  # before the samplers are built, because they take the seed of a resumed run
            try:
                self._train_loop = self.build_train_loop(self._train_loop)
                self._check_micro_batches()
                self._remember_training_images()
                check_data(self)
                self.budget = build_time_budget(self)
                return self._run_training_loop()
            finally:
                # A later val() or test() scores the weights that the model has by then.
                self.start = StartState(Mode.EVALUATE, start_weights=self.start.start_weights)
                self.model.__dict__.pop('train_step', None)

    def _remember_training_images(self) -> None:
        """Add this run's images to those that the weights have seen. It must precede the validation loader."""
        self._remember_images_of(self.start.earlier)
        self.trained_on |= hashes_of(self.train_dataloader.dataset)
        if self._val_loop is not None:
            self.validated_on |= hashes_of(self.val_dataloader.dataset)

    def _remember_images_of(self, record: object) -> None:
        """Add the images that a checkpoint's record, or an exported model, has been trained and validated on."""
        self.trained_on |= frozenset(getattr(record, 'trained_on', ()))
        self.validated_on |= frozenset(getattr(record, 'validated_on', ()))

    def _run_training_loop(self) -> nn.Module:
        """Train with our hooks, and save the run if it stops with an error that the user can mend."""
        with hooks_for_run(self, training=True):
            try:
                with self.stop_hook.listening():
                    return super().train()
            except ResumableError:
                if self.iter and is_main_process():
                    path = save_interrupted(self, self.iter)
                    log_to_console(f'Saved step {self.iter} to {path}. Continue with --resume.')
                raise

    def test(self) -> dict[str, float]:
        """Score the model on the test set, and return the metrics."""
        check_layout(self.cfg, ('test',))
        class_order_from_config = True
        if self.start.source and not self._has_loaded:
            checkpoint = fitting.read_model_checkpoint(self.start.source)
            self.start = replace(self.start, checkpoint=checkpoint)
            self._remember_images_of(read_metadata(checkpoint))
            # All our runs number the classes in the config's order. Upstream's runs use the order of the label file.
            has_our_backbone = any(isinstance(module, PLGViT) for module in self.model.modules())
            class_order_from_config = has_our_backbone or 'plgvit' in checkpoint['meta']
        self.score_thr = getattr(self.model, 'score_thr', self.score_thr)  # an exported model brings its own
        self._remember_images_of(self.model)
        with self._running(class_order_from_config), hooks_for_run(self, training=False):
            check_test_data(self)
            return super().test()

    @contextmanager
    def _running(self, class_order_from_config: bool = True) -> Iterator[None]:
        """Choose the device and apply our patches to upstream, for the length of a training or a test."""
        with running_on(None), patches_for_run(self.cfg.get('default_scope'), class_order_from_config):
            device = next(self.model.parameters(), torch.empty(0)).device
            log_to_console(f'Device: {describe(device)}. The whole log is in {self.log_dir}.')
            yield

    def _checkpoint_to_resume(self) -> str | None:
        if not self._resume:
            return None
        return checkpoint_to_resume(self._load_from, self.work_dir)

    def _choose_start(self) -> None:
        """Claim the work folder, and decide whether training starts anew or resumes."""
        if self.cfg.get('restart') and not self._resume:
            subfolder = work_folder.move_run_aside(self.work_dir, self.log_dir, self._config_copy_path())
            if subfolder:
                log_to_console(f'The earlier run was moved to {subfolder}.')
        source = self._checkpoint_to_resume()
        work_folder.check_unused(self.work_dir, source)
        if source is None:
            if self._resume:
                self.logger.warning(f'There is nothing to resume in {self.work_dir}. Starting a new run.')
            self.start = start_new_run(self.cfg, self._load_from)
            return
        self.start = start_resumed_run(source)
        seed = self._read_checkpoint(source)['meta'].get('seed')
        if seed is not None:
            self.set_randomness(**{**self._randomness_cfg, 'seed': seed})

    def _check_micro_batches(self) -> None:
        """Refuse a batch plan that would give a pooled batch norm a single image."""
        loader = self.train_loop.dataloader
        last_batch = 0
        if isinstance(self.train_loop, EpochBasedTrainLoop) and not loader.drop_last:
            last_batch = len(loader.sampler) % self.plan.images_per_rank
        check_pooled_batch_norm(self.model, self.plan, last_batch)

    def _prepare_first_step(self) -> None:
        """Do what needs the loaded weights and the optimiser: choose the kernels and the size of a micro-batch."""
        self._write_config_copy()
        with self.stop_hook.exiting_at_once():
            choose_kernels(self)  # before the probe fills the GPU's memory
        if get_device() == 'cuda' and self.cfg.get('largest_input') and self.cfg.get('total_batch_size'):
            self.plan = fit_micro_batch(self, self.cfg.largest_input)
            self._check_micro_batches()
        if self.plan.images_per_rank > self.plan.max_micro_batch:
            self.model.train_step = partial(step_in_micro_batches, self.model.train_step, self.plan)

    def recipe(self) -> dict[str, Any]:
        """Return the settings that decide this run's result, with the batch size that it really has."""
        return {**recipe_of(self.cfg), 'batch': self.plan.total}

    # Loading and saving.

    def _init_model_weights(self) -> None:
        """Initialise the weights, and check that a backbone of upstream has loaded its pretrained file."""
        if self.start.mode is Mode.RESUME:
            return  # every weight is about to be replaced, and the pretrained file may be gone
        with self._blame('initial weights'):
            super()._init_model_weights()
        backbone = getattr(fitting.bare(self.model), 'backbone', None)
        if isinstance(backbone, (PLGViT, TimmFeatureExtractor)):
            return  # these check their weights as they load them
        init_cfg = pretrained_cfg(self.cfg)
        if backbone and init_cfg and Path(init_cfg['checkpoint']).is_file():
            fitting.check_foreign_backbone(backbone, init_cfg['checkpoint'])

    def load_or_resume(self) -> None:
        """Load the checkpoint that :attr:`start` names. MMEngine calls this last, just before it runs a loop."""
        if self.start.source and not self._has_loaded:
            if self.start.mode is Mode.RESUME:
                self.resume(self.start.source)
            else:
                self.load_checkpoint(self.start.source)
        if self.start.mode is not Mode.EVALUATE:
            self._prepare_first_step()

    def _read_checkpoint(self, filename: str) -> Checkpoint:
        """Read a checkpoint, unless :attr:`start` already holds its content."""
        if self.start.checkpoint is not None and filename == self.start.source:
            return self.start.checkpoint
        return fitting.read_model_checkpoint(filename)

    def load_checkpoint(
        self, filename: str, map_location: object = 'cpu', strict: bool = False, **kwargs: Any
    ) -> Checkpoint:
        """Check that a checkpoint fits the model, load its weights, and return it. It is always read to the CPU."""
        checkpoint = self._read_checkpoint(filename)
        self.start = replace(self.start, checkpoint=None)
        model = fitting.bare(self.model)
        if self.start.mode is Mode.NEW_RUN:
            fitting.check_backbone(model, checkpoint['state_dict'], filename)
            dataset_meta = getattr(self.train_dataloader.dataset, 'metainfo', {})
            log_to_console(fitting.fit_for_fine_tuning(model, checkpoint, dataset_meta.get('classes'), filename))
        else:
            fitting.check_whole(model, checkpoint['state_dict'], filename)
            dataset_meta = self.visualizer.dataset_meta or {}
            fitting.check_class_order(checkpoint, dataset_meta.get('classes'), filename)
            metadata = read_metadata(checkpoint)
            self.training_run = metadata.run
            self.score_thr = metadata.score_thr
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        _load_checkpoint_to_model(model, checkpoint, strict, **kwargs)
        self._has_loaded = True
        self.logger.info(f'Load checkpoint from {filename}')
        return checkpoint

    def resume(
        self, filename: str, resume_optimizer: bool = True, resume_param_scheduler: bool = True, **kwargs: Any
    ) -> None:
        """Continue the run in a checkpoint. If the config has another schedule or batch size, the config decides."""
        checkpoint = self._read_checkpoint(filename)
        restore_histories(checkpoint)
        # MMEngine's method calls load_checkpoint(), which must get this restored content.
        self.start = replace(self.start, source=filename, checkpoint=checkpoint)

        resumption = Resumption(self, read_metadata(checkpoint))
        resumption.check_added_steps()
        if resumption.changes:
            resume_param_scheduler = False
        with resumption.following_config(), reraise_as_user_error(f'{filename}: cannot resume with this config'):
            super().resume(filename, resume_optimizer, resume_param_scheduler, **kwargs)
        resumption.log(filename)

    def save_checkpoint(self, *args: Any, meta: dict[str, Any] | None = None, **kwargs: Any) -> None:
        """Save a checkpoint atomically and as plain data, with our record in ``meta['plgvit']``."""
        metadata = CheckpointMetadata(
            start_weights=self.start.start_weights,
            total_batch_size=self.plan.total,
            batches_done=batches_done_in_epoch(self.train_loop),
            score_thr=self.score_thr,
            run=self.training_run,
            trained_on=tuple(sorted(self.trained_on)),
            validated_on=tuple(sorted(self.validated_on)),
            budget=self.budget.progress() if self.budget else None,
        )
        meta = dict(meta or {}, plgvit=metadata.to_dict())
        with saving_safely():
            super().save_checkpoint(*args, meta=meta, **kwargs)

    def dump_config(self) -> None:
        """Copy the config to the work folder. An earlier run's copy stays until this run has claimed the folder."""
        if not self._config_copy_path().exists():
            self._write_config_copy()

    def _config_copy_path(self) -> Path:
        return Path(self.work_dir, Path(self.cfg.filename or 'unnamed').name)

    def _write_config_copy(self) -> None:
        target = self._config_copy_path()
        if target.suffix == '.py':
            work_folder.write_config_copy(self.cfg, target)
        elif target.suffix in ('.json', '.yaml', '.yml'):
            super().dump_config()

    # Building the parts of a run. Each method overrides one of MMEngine's.

    def _blame(self, key: str) -> AbstractContextManager[None]:
        """Report an error within this context as a mistake in that key of the config."""
        return reraise_as_user_error(f'{self.cfg.filename or "config"}: {key}')

    def setup_env(self, env_cfg: Settings) -> None:
        """Check the GPU and the launcher. Ranks on the CPU join with Gloo, which MMEngine cannot do."""
        check_gpu()
        if self.distributed and not is_distributed():
            cpu_distributed.check_launcher(self.launcher)
            if get_device() == 'cpu':
                cpu_distributed.init_gloo(self.launcher, env_cfg.get('dist_cfg', {}))
        super().setup_env(env_cfg)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """Build a logger that writes everything to the log file, and a summary to the terminal."""
        logger = super().build_logger(*args, **kwargs)
        work_folder.report_failed_log_writes(logger)
        filter_terminal_output(logger, self.cfg.get('verbose', False))
        return logger

    def build_model(self, model: nn.Module | Settings) -> nn.Module:
        """Build the model."""
        with self._blame('model'):
            return super().build_model(model)

    def wrap_model(self, model_wrapper_cfg: Settings | None, model: nn.Module) -> nn.Module:
        """Move the model to its device, and wrap it for distributed training. That works on the CPU too."""
        if self.distributed and get_device() == 'cpu' and not is_model_wrapper(model):
            return cpu_distributed.wrap_on_cpu(model, model_wrapper_cfg, self.cfg.get('find_unused_parameters', False))
        return super().wrap_model(model_wrapper_cfg, model)

    def register_hooks(self, default_hooks: Settings | None = None, custom_hooks: list[Any] | None = None) -> None:
        """Register the config's hooks, with our checkpoint hook in place of MMEngine's."""
        hooks = dict(default_hooks or {})
        checkpoint_hook = hooks.get('checkpoint', dict(type='CheckpointHook', interval=1))
        if isinstance(checkpoint_hook, dict) and checkpoint_hook.get('type') == 'CheckpointHook':
            hooks['checkpoint'] = {**checkpoint_hook, 'type': SafeCheckpointHook}
        with self._blame('hooks'):
            super().register_hooks(hooks, custom_hooks)

    @staticmethod
    def build_dataloader(dataloader: DataLoader[Any] | Settings, *args: Any, **kwargs: Any) -> DataLoader[Any]:
        """Build a data loader, without the options that its workers or its device cannot use."""
        if isinstance(dataloader, dict):
            if not dataloader.get('num_workers'):
                dataloader = {**dataloader, 'persistent_workers': False}  # PyTorch refuses them with no workers
            if get_device() == 'cpu':
                dataloader = {**dataloader, 'pin_memory': False}
        loader = Runner.build_dataloader(dataloader, *args, **kwargs)
        prepare_workers(loader)
        return loader

    def build_train_loop(self, loop: BaseLoop | Settings) -> BaseLoop:
        """Plan the batch, and build a loop that loads a rank's whole part of it in each iteration."""
        if not isinstance(loop, dict):
            return loop
        self.plan = plan_batch(self.cfg, self.world_size)
        if isinstance(self._train_dataloader, dict):
            self._train_dataloader = {**self._train_dataloader, 'batch_size': self.plan.images_per_rank}
        with self._blame('train_dataloader or train_cfg'):
            return super().build_train_loop(with_resuming_loop(loop))

    def build_val_loop(self, loop: BaseLoop | Settings) -> BaseLoop:
        """Build the validation loop, without the images that the model has been trained on."""
        self._val_dataloader = leaving_out(self._val_dataloader, self.trained_on)
        with self._blame('val_dataloader or val_evaluator'):
            return super().build_val_loop(loop)

    def build_test_loop(self, loop: BaseLoop | Settings) -> BaseLoop:
        """Build the test loop, without the images that the model has been trained on."""
        self._test_dataloader = leaving_out(self._test_dataloader, self.trained_on)
        with self._blame('test_dataloader or test_evaluator'):
            return super().build_test_loop(loop)

    def build_optim_wrapper(self, optim_wrapper: OptimWrapper | Settings) -> OptimWrapper:
        """Build the optimiser wrapper. Layer-wise decay works with our backbone, and mixed precision on the CPU."""
        if isinstance(optim_wrapper, dict):
            optim_wrapper = adapt_layer_decay(optim_wrapper, fitting.bare(self.model))
            if optim_wrapper.get('type') == 'AmpOptimWrapper' and get_device() == 'cpu':
                optim_wrapper = {**optim_wrapper, 'type': CpuAmpOptimWrapper}
        with self._blame('optim_wrapper'):
            return super().build_optim_wrapper(optim_wrapper)

    def build_param_scheduler(self, scheduler: Any) -> Any:
        """Build the schedulers: a list, or a dict of lists if there are several optimisers."""
        with self._blame('param_scheduler'):
            return super().build_param_scheduler(scheduler)

    def scale_lr(self, optim_wrapper: OptimWrapper, auto_scale_lr: Settings | None = None) -> None:
        """Scale every learning rate by the total batch size.

        MMEngine's version counts one micro-batch, and misses the learning rate that it logs.
        """
        if not auto_scale_lr or not auto_scale_lr.get('enable'):
            return
        ratio = self.plan.total / auto_scale_lr['base_batch_size']
        wrappers = optim_wrapper.values() if isinstance(optim_wrapper, OptimWrapperDict) else [optim_wrapper]
        for wrapper in wrappers:
            for group in wrapper.param_groups:
                group['lr'] *= ratio
        log_to_console(f'The learning rate is scaled by {ratio:g}, for a batch of {self.plan.total}.')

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
        log_to_console('The backbone is compiled in the first steps, which can take minutes.')
