"""SIGTERM, which schedulers send before they kill: finish the step, save, and leave on all ranks."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.dist import all_reduce, barrier
from mmengine.hooks import Hook
from mmengine.runner import Runner

from .saving import point_to

FILENAME = 'interrupted.pth'


def across_ranks(value: float, op: str = 'max') -> float:
    tensor = torch.tensor([float(value)])
    all_reduce(tensor, op)
    return tensor.item()


def shield_worker(then: Callable[[int], None] | None, worker_id: int) -> None:
    """Make a loader's worker obey its parent's SIGTERM only.

    Schedulers signal every process of a job, and the death of a worker would end its rank unsaved.
    """
    if hasattr(signal, 'sigwaitinfo'):
        parent = os.getppid()
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})

        def wait() -> None:
            while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent:
                pass
            os._exit(0)

        threading.Thread(target=wait, daemon=True).start()
    if then is not None:
        then(worker_id)


class SaveOnTermHook(Hook):
    priority = 'LOWEST'  # after the schedulers have stepped

    def __init__(self) -> None:
        self.signalled = False
        self.shared_val_batches = 0

    @contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGTERM, lambda *_: setattr(self, 'signalled', True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self._stop_if_signalled(runner, runner.iter + 1)

    def before_val_epoch(self, runner: Runner) -> None:
        self.shared_val_batches = int(across_ranks(len(runner.val_dataloader), 'min'))

    def after_val_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        if batch_idx < self.shared_val_batches:
            self._stop_if_signalled(runner, runner.iter)

    def _stop_if_signalled(self, runner: Runner, steps: int) -> None:
        if not across_ranks(self.signalled):
            return
        path = os.path.join(runner.work_dir, FILENAME)
        runner.save_checkpoint(runner.work_dir, FILENAME, meta=dict(epoch=runner.epoch, iter=steps))
        point_to(runner.work_dir, path)
        runner.logger.info(f'SIGTERM: saved step {steps} to {path}. Continue with --resume.')
        barrier()
        raise SystemExit(128 + signal.SIGTERM)  # not 0: a scheduler must not take the run for finished
