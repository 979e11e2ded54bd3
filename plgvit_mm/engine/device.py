"""Choosing the device that a command runs on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from unittest.mock import patch

import torch
from mmengine.device import utils as mmengine_device

from ..errors import UserError, counted
from . import gpu_support

_cpu_was_requested = ContextVar('cpu_was_requested', default=False)


def check_gpu() -> None:
    """Stop if the machine has a GPU that the installed PyTorch cannot use, unless the user asked for the CPU."""
    if not _cpu_was_requested.get():
        gpu_support.check_pytorch_supports_gpu()


def choose_device(name: str | None) -> torch.device:
    """Return the device of that name. With no name, return the CUDA GPU if there is one, and otherwise the CPU."""
    if name is None or name.startswith('cuda'):
        check_gpu()
    if name is None:
        name = 'cuda' if torch.cuda.is_available() else 'cpu'
    try:
        return torch.empty(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f'--device {name}: not available: {cause}') from error


@contextmanager
def running_on(name: str | None, distributed: bool = False) -> Iterator[None]:
    """Make MMEngine train or test on the named device inside the ``with`` block.

    MMEngine picks one device type when it is imported, and has no option for it. On Apple silicon it picks MPS,
    where its own ``InstanceData`` cannot be indexed, so the default there is the CPU.

    Args:
        name: ``'cpu'``, ``'cuda'``, ``'cuda:N'``, or ``None`` for the default.
        distributed: Whether a launcher started this process as one of several ranks.
    """
    with ExitStack() as stack:
        if name is None:
            if mmengine_device.DEVICE == 'mps':
                stack.enter_context(patch.object(mmengine_device, 'DEVICE', 'cpu'))
        elif name == 'cpu':
            stack.enter_context(patch.object(mmengine_device, 'DEVICE', 'cpu'))
            token = _cpu_was_requested.set(True)
            stack.callback(_cpu_was_requested.reset, token)
        elif name == 'cuda':
            choose_device(name)
        elif name.startswith('cuda:'):
            if distributed:
                raise UserError(f'--device {name}: each rank takes its own GPU. Choose them with CUDA_VISIBLE_DEVICES.')
            stack.enter_context(torch.cuda.device(choose_device(name)))
        else:
            raise UserError(f'--device {name}: training and testing run on cpu, cuda or cuda:N.')
        yield


def _has_apple_gpu() -> bool:
    return torch.backends.mps.is_available()


def describe(device: torch.device) -> str:
    """Name a device for the log."""
    if device.type == 'cuda':
        return f'{torch.cuda.get_device_name(device)} ({device})'
    if device.type != 'cpu':
        return str(device)
    description = f'the CPU, {counted(torch.get_num_threads(), "thread")}'
    if _has_apple_gpu():
        description += " (Apple's GPU is not used, because MMDetection and PyTorch's pooling fail on MPS)"
    return description
