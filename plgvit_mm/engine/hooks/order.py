"""The hooks that our Runner adds to those of the config, in the order in which they are called."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from ...config.loading import scoring_tile_size
from ...tasks import TASKS
from ..record import RecordHook
from .counting import DetectionLimitHook
from .guards import FiniteLossHook, PrecisionHook
from .progress import ProgressHook
from .report import ReportHook
from .time_budget import DurationHook
from .validate_on_resume import ValidateOnResumeHook

if TYPE_CHECKING:
    from ..runner import PLGViTRunner


def build_hooks(runner: 'PLGViTRunner', training: bool) -> list[tuple[str, Hook]]:
    """List our hooks for a training run or a test, each with its priority, from the first to be called to the last.

    The priorities place them among MMEngine's hooks: RuntimeInfoHook is VERY_HIGH, LoggerHook is BELOW_NORMAL,
    ParamSchedulerHook is LOW and CheckpointHook is VERY_LOW. Hooks of equal priority keep the order of this list.
    """
    cfg = runner.cfg
    hooks: list[tuple[str, Hook]] = []

    if training and runner.budget:
        # It sets the learning rate before that is logged, and the last step before the checkpoint hook asks for it.
        hooks.append(('HIGHEST', runner.budget))
    if training:
        # It stops a broken run before anything is saved or averaged.
        hooks.append(('VERY_HIGH', FiniteLossHook()))

    if scoring_tile_size(cfg) or cfg.get('flip_and_zoom'):
        # It predicts with the inference package, which is above the engine, so it is built by its name.
        hooks.append(('NORMAL', HOOKS.build(dict(type='WholeImageHook'))))
    if cfg.get('default_scope') == 'mmdet':
        # It lets a detector report as many objects as the labels have.
        hooks.append(('NORMAL', DetectionLimitHook()))
    if cfg.get('default_scope') in TASKS:
        # It chooses a detector's score threshold before the checkpoint hook saves that.
        hooks.append(('NORMAL', ReportHook(cfg)))
    if training:
        hooks.append(('NORMAL', PrecisionHook()))
        hooks.append(('NORMAL', DurationHook()))

    # The bar needs the length that a time budget has set, and the loss that has been logged.
    hooks.append(('LOWEST', ProgressHook()))
    # Its summary comes just before the first step, where it is seen. A score is written after its checkpoint is saved.
    hooks.append(('LOWEST', RecordHook()))
    if training:
        # It saves after the schedulers have stepped.
        hooks.append(('LOWEST', runner.stop_hook))
        # It can validate before the first step, so all other hooks must be ready.
        hooks.append(('LOWEST', ValidateOnResumeHook()))
    return hooks


@contextmanager
def hooks_for_run(runner: 'PLGViTRunner', training: bool) -> Iterator[None]:
    """Register our hooks inside this context only, so that one Runner can train and then test."""
    hooks = build_hooks(runner, training)
    for priority, hook in hooks:
        runner.register_hook(hook, priority)
    try:
        yield
    finally:
        for _, hook in hooks:
            runner.hooks.remove(hook)
            if isinstance(hook, ProgressHook):
                hook.close()  # a bar that an error has left open would overwrite the message
