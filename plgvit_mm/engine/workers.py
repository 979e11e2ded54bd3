"""Prepares the worker processes of a data loader, whether they are forked or spawned."""

import os
import signal
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any, cast

from torch.utils.data import DataLoader


def prepare_workers(loader: DataLoader[Any]) -> None:
    """Make a loader's workers import this package first, and leave stopping to their parent."""
    ForkingPickler.register(type(loader.dataset), _reduce_dataset)
    loader.worker_init_fn = partial(_init_worker, loader.worker_init_fn)


def _reduce_dataset(dataset: object) -> tuple[Any, ...]:
    """Pickle a dataset for a spawned worker, in such a way that loading it imports this package first.

    A spawned worker, as on Windows, is a new interpreter, and the dataset is the first thing that it loads. Without
    this package's patches, importing the dataset's class from MMDetection fails where MMCV has no compiled operators.
    """
    constructor, arguments, *state = cast(tuple[Any, ...], dataset.__reduce_ex__(2))
    return _rebuild_dataset, (constructor, arguments), *state


def _rebuild_dataset(constructor: Callable[..., object], arguments: tuple[Any, ...]) -> object:
    """Call the constructor. Pickle imports this function's module before it reads the arguments."""
    return constructor(*arguments)


def _init_worker(original_init: Callable[[int], None] | None, worker_id: int) -> None:
    """Make a worker ignore Ctrl-C, and any SIGTERM that is not from its parent.

    Schedulers and terminals signal every process of a job, and the death of a worker would end its rank unsaved.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, 'sigwaitinfo'):
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=_exit_on_sigterm_from, args=(os.getppid(),), daemon=True).start()
    if original_init is not None:
        original_init(worker_id)


def _exit_on_sigterm_from(parent_pid: int) -> None:
    while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent_pid:
        pass
    os._exit(0)
