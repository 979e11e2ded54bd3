"""Hooks that estimate how long a run will take, and that fit its schedule to a time budget."""

import math
import statistics
import sys
import time
from typing import TYPE_CHECKING, Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop

from ...checkpoints.metadata import BudgetProgress, read_metadata
from ...errors import UserError
from ...log import log_to_console
from ..distributed import reduce_over_ranks
from ..lr_schedule import lr_curve
from ..start import Mode
from .validation_size import shorten_validation, validation_steps

if TYPE_CHECKING:
    from ..runner import PLGViTRunner

_TIMED_STEPS = 6  # for the estimate
_SLOW_FIRST_STEPS = 2  # which may include warming up or compiling
_VALIDATION_SHARE = 0.04  # the largest share of a budget that the validations before the last one may take
_LAST_VALIDATION_SHARE = 0.1  # a validation by tiles that would take more than this share uses fewer images
_NEVER = sys.maxsize  # as a validation interval


def format_duration(seconds: float) -> str:
    """Format a duration, as in ``45 s``, ``20 min`` or ``2 h 5 min``."""
    if seconds < 90:
        return f'{seconds:.0f} s'
    minutes = round(seconds / 60)
    if minutes < 90:
        return f'{minutes} min'
    return f'{minutes // 60} h {minutes % 60} min'


class DurationHook(Hook):
    """Says how long the run will take, from the time of its first steps."""

    def __init__(self) -> None:
        self.step_end_times: list[float] = []

    def after_train_iter(self, runner: 'PLGViTRunner', *args: Any, **kwargs: Any) -> None:
        if len(self.step_end_times) == _TIMED_STEPS:
            return
        self.step_end_times.append(time.monotonic())
        if len(self.step_end_times) == _TIMED_STEPS:
            durations = np.diff(self.step_end_times[_SLOW_FIRST_STEPS - 1 :])
            self._report(runner, statistics.median(durations.tolist()))

    def _report(self, runner: 'PLGViTRunner', seconds_per_step: float) -> None:
        if runner.budget:
            seconds_left = runner.budget.seconds - runner.budget.elapsed
            log_to_console(
                f'Time: the budget has {format_duration(seconds_left)} left, at {seconds_per_step:.2f} s per step.'
            )
            return
        loop = runner.train_loop
        steps_left = runner.max_iters - runner.iter - 1
        steps_between_validations = loop.val_interval
        if isinstance(loop, EpochBasedTrainLoop):
            steps_between_validations *= len(loop.dataloader)
        validations_left = math.ceil(steps_left / max(steps_between_validations, 1))
        seconds = seconds_per_step * (steps_left + validations_left * validation_steps(runner))
        log_to_console(
            f'Time: this run will take about {format_duration(seconds)}: '
            f'{steps_left:,} more steps at {seconds_per_step:.2f} s. --time fits it to a budget, as in --time 20m.'
        )


class TimeBudgetHook(Hook):
    """Stretches or squeezes the config's learning-rate schedule to a time budget, and ends the run when time is up.

    Following the clock, unlike a step count that is fixed at the start, also works on a machine whose load changes.

    Args:
        seconds: The budget, from the first step to the end of the last validation.
        spent: The seconds that a resumed run has used.
        done: The fraction of the schedule that a resumed run has done.
    """

    def __init__(self, seconds: float, spent: float = 0.0, done: float = 0.0) -> None:
        self.seconds = seconds
        self.spent = spent
        self.done = done
        self.steps = 0  # since this process started
        self.start_time: float | None = None  # when the first step began
        self.previous_time = 0.0  # when the latest step ended, or the latest validation began or ended
        self.total_validation_seconds = 0.0
        self.last_validation_seconds = 0.0

    @property
    def elapsed(self) -> float:
        """The seconds of the budget that have been used."""
        if self.start_time is None:
            return self.spent
        return self.spent + time.monotonic() - self.start_time

    def before_train(self, runner: 'PLGViTRunner') -> None:
        loop = runner.train_loop
        self.curve = lr_curve(runner)
        self.validation_steps = validation_steps(runner)
        self.by_epoch = isinstance(loop, EpochBasedTrainLoop)
        length = loop.max_epochs if self.by_epoch else loop.max_iters
        self.validation_interval = loop.val_interval / length  # as a share of the schedule
        self.done_at_last_validation = self.done

        # From here on, this hook decides when the loop validates and when it ends.
        loop.val_begin = 0
        loop.dynamic_milestones = [0]
        loop.dynamic_intervals = [_NEVER]
        first_steps = _SLOW_FIRST_STEPS if self.done < 1 else 0
        self._set_last_step(runner, runner.iter + first_steps)

    def _set_last_step(self, runner: 'PLGViTRunner', last_step: int) -> None:
        loop = runner.train_loop
        loop._max_iters = last_step
        if self.by_epoch:
            batches_from_epoch_start = loop.batches_done + last_step - runner.iter
            if self.steps:
                batches_from_epoch_start -= 1  # batches_done counts the current step, and runner.iter does not
            loop._max_epochs = runner.epoch + math.ceil(batches_from_epoch_start / len(loop.dataloader))

    def before_train_iter(self, runner: 'PLGViTRunner', *args: Any, **kwargs: Any) -> None:
        if self.start_time is None:
            self.start_time = time.monotonic()
            self.previous_time = self.start_time
        index = min(int(self.done * len(self.curve)), len(self.curve) - 1)
        for group in runner.optim_wrapper.param_groups:
            group['lr'] = self.curve[index] * group.setdefault('initial_lr', group['lr'])

    def after_train_iter(self, runner: 'PLGViTRunner', *args: Any, **kwargs: Any) -> None:
        self.steps += 1
        now = time.monotonic()
        step_seconds = reduce_over_ranks(now - self.previous_time)
        self.previous_time = now

        training_seconds = max(self.elapsed - self.spent - self.total_validation_seconds, 1e-6)
        seconds_per_step = training_seconds / self.steps
        if self.steps == _TIMED_STEPS and not self.last_validation_seconds:
            self._fit_validation(runner, step_seconds)
        validation_seconds = self.last_validation_seconds or seconds_per_step * self.validation_steps
        reserve = min(validation_seconds, self.seconds / 4)  # for the last validation
        seconds_left = max(reduce_over_ranks(self.seconds - self.elapsed - reserve, 'min'), 0)

        # A slow first step, as when compiling, must not use up the warm-up.
        if self.steps > _SLOW_FIRST_STEPS or seconds_left == 0:
            share_of_rest = step_seconds / (step_seconds + seconds_left)
            self.done += (1 - self.done) * share_of_rest
        steps_left = math.ceil(seconds_left / reduce_over_ranks(seconds_per_step))
        self._set_last_step(runner, runner.iter + 1 + steps_left)

        is_cheap = self.total_validation_seconds + reserve <= _VALIDATION_SHARE * self.elapsed
        is_due = self.done >= self.done_at_last_validation + self.validation_interval
        is_far_from_end = seconds_left > 3 * reserve
        validate_next = reduce_over_ranks(is_cheap and is_due and is_far_from_end, 'min')
        runner.train_loop.dynamic_intervals = [1 if validate_next else _NEVER]

    def _fit_validation(self, runner: 'PLGViTRunner', seconds_per_step: float) -> None:
        expected_seconds = seconds_per_step * self.validation_steps
        allowed_seconds = _LAST_VALIDATION_SHARE * self.seconds
        if expected_seconds > allowed_seconds:
            shorten_validation(runner, allowed_seconds / expected_seconds)
            self.validation_steps = validation_steps(runner)

    def before_val(self, runner: 'PLGViTRunner') -> None:
        self.previous_time = time.monotonic()

    def after_val(self, runner: 'PLGViTRunner') -> None:
        now = time.monotonic()
        self.last_validation_seconds = now - self.previous_time
        self.previous_time = now
        if self.start_time is not None:  # a resumed run can validate before the clock starts
            self.total_validation_seconds += self.last_validation_seconds
        self.done_at_last_validation = self.done

    def progress(self) -> BudgetProgress:
        """Return the state to save in a checkpoint."""
        return BudgetProgress(self.seconds, self.elapsed, self.done)


def build_time_budget(runner: 'PLGViTRunner') -> TimeBudgetHook | None:
    """Build the hook for the config's ``time_budget`` in seconds, or else for the budget of the run that is resumed."""
    resumed = runner.start.checkpoint if runner.start.mode is Mode.RESUME else None
    saved = read_metadata(resumed).budget if resumed else None
    seconds = runner.cfg.get('time_budget')
    if not seconds and saved:
        seconds = saved.seconds
    if not seconds:
        return None
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)) or not 0 < seconds < math.inf:
        raise UserError(f'time_budget must be a positive number of seconds, not {seconds!r}.')

    if resumed is None:
        return TimeBudgetHook(seconds)
    if saved is None:  # the run had no budget, so this one is for the rest of its schedule
        done = min(resumed['meta']['iter'] / runner.train_loop.max_iters, 1.0)
        return TimeBudgetHook(seconds, done=done)
    if seconds != saved.seconds:  # the learning rate goes to where the new budget would have it at this time
        return TimeBudgetHook(seconds, saved.spent, done=min(saved.spent / seconds, 1.0))
    return TimeBudgetHook(seconds, saved.spent, saved.done)
