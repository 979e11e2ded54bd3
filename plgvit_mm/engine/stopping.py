"""Handles Ctrl-C and a scheduler's SIGTERM: all ranks finish the step, save a checkpoint and exit."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from mmengine.dist import barrier, is_distributed
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..checkpoints.saving import set_latest_checkpoint
from ..log import log_to_console
from .distributed import reduce_over_ranks

FILENAME = 'interrupted.pth'


def save_interrupted(runner: Runner, steps: int) -> str:
    """Save a checkpoint that ``--resume`` continues from after that many steps, and return its path."""
    path = os.path.join(runner.work_dir, FILENAME)
    runner.save_checkpoint(runner.work_dir, FILENAME, meta=dict(epoch=runner.epoch, iter=steps))
    set_latest_checkpoint(runner.work_dir, path)
    return path


def _exit_for(signal_number: int) -> NoReturn:
    """Exit as a signal asks. The status is never 0, so that a scheduler does not take the run for finished."""
    if signal_number == signal.SIGINT:
        raise KeyboardInterrupt
    raise SystemExit(128 + signal_number)


class SaveOnTermHook(Hook):
    """Notes SIGINT and SIGTERM, and then saves and exits at the end of the step or of the validation batch."""

    def __init__(self) -> None:
        self.signal_number = 0  # 0 until a signal arrives
        self.shared_val_batches = 0  # the number of validation batches that every rank has
        self._exit_at_once = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Handle the two signals within this context. Python allows that only in the main thread."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self.signal_number = 0
        previous = {number: signal.signal(number, self._on_signal) for number in (signal.SIGTERM, signal.SIGINT)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @contextmanager
    def exiting_at_once(self) -> Iterator[None]:
        """Exit on a signal without saving. This is for long waits before the first step, when nothing can be lost."""
        self._exit_at_once = True
        try:
            yield
        finally:
            self._exit_at_once = False

    def _on_signal(self, number: int, frame: object) -> None:
        # A second Ctrl-C does not wait. Under a launcher, one press arrives twice.
        second_ctrl_c = number == self.signal_number == signal.SIGINT and not is_distributed()
        if second_ctrl_c or self._exit_at_once:
            _exit_for(number)
        self.signal_number = number

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self._stop_if_signalled(runner, runner.iter + 1)

    def before_val_epoch(self, runner: Runner) -> None:
        self.shared_val_batches = int(reduce_over_ranks(len(runner.val_dataloader), 'min'))

    def after_val_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        if batch_idx < self.shared_val_batches:
            self._stop_if_signalled(runner, runner.iter)

    def _stop_if_signalled(self, runner: Runner, steps: int) -> None:
        number = int(reduce_over_ranks(self.signal_number))
        if not number:
            return
        path = save_interrupted(runner, steps)
        log_to_console(f'{signal.Signals(number).name}: saved step {steps} to {path}. Continue with --resume.')
        barrier()
        _exit_for(number)
