"""Hooks that stop a run which has gone wrong without crashing."""

import math
from collections import deque
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.optim import AmpOptimWrapper
from mmengine.runner import Runner
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from ...errors import UserError, abridged
from ...log import log_to_console
from ..distributed import reduce_over_ranks

# Under float16, a run stops when this many steps have overflowed within the window.
_MAX_OVERFLOWS = 20
_OVERFLOW_WINDOW = 100


class FiniteLossHook(Hook):
    """Stops all ranks when the loss is not finite.

    Under float16 a few such steps are allowed. The loss scaler skips them on every rank, as the ranks share their
    gradients. It cannot undo what the forward pass did to batch norm's running statistics, so this hook does.
    """

    def __init__(self) -> None:
        self.uses_float16 = False
        self.overflow_steps: deque[int] = deque(maxlen=_MAX_OVERFLOWS)
        self.statistics: list[Tensor] = []
        self.last_good_statistics: list[Tensor] = []

    def before_train(self, runner: Runner) -> None:
        wrapper = runner.optim_wrapper
        self.uses_float16 = isinstance(wrapper, AmpOptimWrapper) and wrapper.cast_dtype in (None, torch.float16)
        if not self.uses_float16:
            return
        for layer in runner.model.modules():
            if getattr(layer, 'track_running_stats', False):
                self.statistics += [layer.running_mean, layer.running_var]
        self.last_good_statistics = [buffer.clone() for buffer in self.statistics]

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: object, outputs: dict[str, Tensor]) -> None:
        is_finite_here = 'loss' not in outputs or math.isfinite(float(outputs['loss'].detach()))
        if reduce_over_ranks(is_finite_here, 'min'):
            if self.statistics:
                torch._foreach_copy_(self.last_good_statistics, self.statistics)
            return
        if self.statistics:
            torch._foreach_copy_(self.statistics, self.last_good_statistics)

        step = runner.iter + 1
        broken_terms = [name for name, value in outputs.items() if not torch.isfinite(value).all()]
        where = f'at step {step} ({abridged(broken_terms, 6) or "on another rank"})'
        if self.uses_float16:
            self.overflow_steps.append(step)
            if len(self.overflow_steps) < _MAX_OVERFLOWS or step - self.overflow_steps[0] >= _OVERFLOW_WINDOW:
                runner.logger.warning(f'float16 overflowed {where}. That step is skipped.')
                return
            where += f', for the {_MAX_OVERFLOWS}th time in {_OVERFLOW_WINDOW} steps'
        raise UserError(
            f'The loss is not finite {where}, so the run stopped. Earlier checkpoints are good. With float16, resume '
            'with --cfg-options optim_wrapper.dtype=bfloat16 or without --amp. Otherwise lower '
            'optim_wrapper.optimizer.lr, or look for broken labels.'
        )


class PrecisionHook(Hook):
    """Logs the type that the first convolution really computes in, and stops if mixed precision has no effect."""

    def __init__(self) -> None:
        self.dtype: torch.dtype | None = None
        self.handle: RemovableHandle | None = None  # of the forward hook, during the first step

    def before_train(self, runner: Runner) -> None:
        for module in runner.model.modules():
            if isinstance(module, nn.Conv2d):
                self.handle = module.register_forward_hook(self._note_dtype)
                break

    def _note_dtype(self, module: nn.Module, inputs: object, output: Tensor) -> None:
        if self.dtype is None:
            self.dtype = output.dtype

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        if self.handle is None:
            return
        self.handle.remove()
        self.handle = None
        if self.dtype is None:
            return

        name = str(self.dtype).removeprefix('torch.')
        runner.message_hub.update_info('precision', name)
        if self.dtype.itemsize < torch.float32.itemsize:
            log_to_console(f'Precision: {name}, mixed, as seen in the first step.')
            return
        log_to_console(f'Precision: {name}, as seen in the first step.')
        wrapper = runner.optim_wrapper
        if isinstance(wrapper, AmpOptimWrapper) and wrapper.cast_dtype != torch.float32:
            raise UserError(f'Mixed precision is configured, but the model computed in {name}. Leave out --amp.')
