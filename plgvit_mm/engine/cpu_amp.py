"""Mixed precision on the CPU. MMEngine's ``AmpOptimWrapper`` refuses the CPU, so our Runner builds this class there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from torch import nn

from ..errors import UserError
from ..ops.precision import warn_of_slow_amp


class CpuAmpOptimWrapper(AmpOptimWrapper):
    """An ``AmpOptimWrapper`` for the CPU, with the same arguments.

    Args:
        loss_scale: ``'dynamic'``, a fixed scale, or a dict of arguments for PyTorch's ``GradScaler``.
        dtype: The name of the 16-bit type. The default is bfloat16, as it is for PyTorch on the CPU.
    """

    def __init__(
        self, loss_scale: str | float | dict[str, Any] = 'dynamic', dtype: str | None = None, **kwargs: Any
    ) -> None:
        if not hasattr(torch.amp, 'GradScaler'):
            raise UserError('Mixed precision on the CPU needs torch 2.3 or later. Leave out --amp.')
        warn_of_slow_amp(torch.device('cpu'))
        OptimWrapper.__init__(self, **kwargs)  # the constructor of AmpOptimWrapper is what refuses the CPU
        self.cast_dtype = getattr(torch, dtype or 'bfloat16')

        self._scale_update_param: float | None = None
        scaler_options: dict[str, Any] = {}
        if isinstance(loss_scale, dict):
            scaler_options = loss_scale
        elif isinstance(loss_scale, float):
            self._scale_update_param = loss_scale
            scaler_options = dict(init_scale=loss_scale)
        self.loss_scaler = torch.amp.GradScaler('cpu', **scaler_options)

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        """Run the forward pass under the CPU's autocast."""
        with OptimWrapper.optim_context(self, model), torch.autocast('cpu', self.cast_dtype):
            yield
