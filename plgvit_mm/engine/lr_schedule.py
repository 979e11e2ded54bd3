"""Replays the config's learning-rate schedule, for a time budget and for a run that resumes with other settings."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.optim import OptimWrapper, _ParamScheduler
from mmengine.runner import EpochBasedTrainLoop, Runner

from ..errors import UserError
from .loops import batches_done_in_epoch


def _check_replayable(schedulers: list[_ParamScheduler]) -> None:
    if any(getattr(scheduler, 'need_val_args', False) for scheduler in schedulers):
        raise UserError(
            'A learning-rate schedule that depends on the validation scores cannot be fitted to --time, '
            'or changed when a run resumes.'
        )


@contextmanager
def _without_optimiser_steps() -> Iterator[None]:
    """Silence the warning that a scheduler gives when it steps before its optimiser."""
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Detected call of')
        yield


def _ends_epoch(runner: Runner, step: int) -> bool:
    """Return whether the step with this number, counted from 1, is the last of an epoch."""
    loop = runner.train_loop
    return isinstance(loop, EpochBasedTrainLoop) and step % len(loop.dataloader) == 0


def _step_schedulers(schedulers: list[_ParamScheduler], ends_epoch: bool) -> None:
    """Do what MMEngine's ``ParamSchedulerHook`` does after a training step."""
    for scheduler in schedulers:
        if ends_epoch or not scheduler.by_epoch:
            scheduler.step()


def lr_curve(runner: Runner) -> list[float]:
    """Return the learning rate at each step of the config's schedule, as a fraction of the base learning rate."""
    base_lr = runner.cfg.optim_wrapper.optimizer.get('lr') or 1.0
    optimiser = torch.optim.AdamW([torch.nn.Parameter(torch.zeros(1))], base_lr)
    # A runner builds schedulers for its own optimiser, so a shallow copy of it gets the dummy one.
    dummy_runner = copy.copy(runner)
    dummy_runner.optim_wrapper = OptimWrapper(optimiser)
    schedulers = dummy_runner.build_param_scheduler(runner.cfg.get('param_scheduler') or [])
    _check_replayable(schedulers)

    curve = []
    with _without_optimiser_steps():
        for step in range(1, runner.train_loop.max_iters + 1):
            curve.append(optimiser.param_groups[0]['lr'] / base_lr)
            _step_schedulers(schedulers, _ends_epoch(runner, step))
    return curve


def fast_forward_schedulers(runner: Runner) -> None:
    """Bring newly built schedulers to the runner's current step."""
    schedulers = runner.param_schedulers
    if not isinstance(schedulers, list):
        return
    _check_replayable(schedulers)
    # A run that stopped on the last batch of an epoch has yet to end that epoch, and will step the schedulers then.
    is_inside_epoch = batches_done_in_epoch(runner.train_loop) > 0
    with _without_optimiser_steps():
        for step in range(1, runner.iter + 1):
            is_left_to_loop = is_inside_epoch and step == runner.iter
            _step_schedulers(schedulers, _ends_epoch(runner, step) and not is_left_to_loop)
