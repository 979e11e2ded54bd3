"""MMEngine's ``AmpOptimWrapper`` refuses the CPU. Our Runner builds this one there."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from torch import nn

from ..errors import UserError
from ..ops.precision import warn_of_slow_amp


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(AmpOptimWrapper):
    """Takes ``AmpOptimWrapper``'s arguments. The default type is bfloat16, as it is for PyTorch on the CPU."""

    def __init__(self, loss_scale: Any = 'dynamic', dtype: str | None = None, **kwargs: Any) -> None:
        if not hasattr(torch.amp, 'GradScaler'):
            raise UserError('Mixed precision on the CPU needs torch 2.3 or later. Leave out --amp.')
        warn_of_slow_amp(torch.device('cpu'))
        OptimWrapper.__init__(self, **kwargs)
        self.cast_dtype = getattr(torch, dtype or 'bfloat16')
        self._scale_update_param = loss_scale if isinstance(loss_scale, float) else None
        settings = loss_scale if isinstance(loss_scale, dict) else dict(init_scale=self._scale_update_param or 2.0**16)
        self.loss_scaler = torch.amp.GradScaler('cpu', **settings)

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with OptimWrapper.optim_context(self, model), torch.autocast('cpu', self.cast_dtype):
            yield
