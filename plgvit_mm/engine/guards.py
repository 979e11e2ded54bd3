"""Hooks that stop a run which has gone wrong without crashing."""

import math
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.optim import AmpOptimWrapper
from mmengine.runner import Runner
from torch import nn

from ..errors import UserError, some
from .stopping import across_ranks


class FiniteLossHook(Hook):
    priority = 'VERY_HIGH'  # before anything is saved

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not across_ranks(not math.isfinite(float(outputs['loss'].detach())) if 'loss' in outputs else 0):
            return
        terms = [name for name, value in outputs.items() if not torch.isfinite(value).all()]
        raise UserError(
            f'The loss is not finite at step {runner.iter + 1} ({some(terms, 6) or "on another rank"}), so the run '
            'stopped. Earlier checkpoints are good. With float16, resume with --cfg-options '
            'optim_wrapper.dtype=bfloat16 or without --amp. Otherwise lower optim_wrapper.optimizer.lr, '
            'or look for broken labels.'
        )


class PrecisionHook(Hook):
    """Logs the type that the first convolution really computes in, and stops if mixed precision is not on."""

    def before_train(self, runner: Runner) -> None:
        layer = next((module for module in runner.model.modules() if isinstance(module, nn.Conv2d)), None)
        self.seen: list[torch.dtype] = []
        self.handle = layer and layer.register_forward_hook(lambda _, __, out: self.seen.append(out.dtype))

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        if not self.handle:
            return
        self.handle.remove()
        self.handle = None
        if not self.seen:
            return
        name = str(self.seen[0]).removeprefix('torch.')
        reduced = self.seen[0].itemsize < 4
        runner.message_hub.update_info('precision', name)
        runner.logger.info(f'Precision: {name}{", mixed" if reduced else ""}, as seen in the first step.')
        wrapper = runner.optim_wrapper
        if isinstance(wrapper, AmpOptimWrapper) and wrapper.cast_dtype != torch.float32 and not reduced:
            raise UserError(f'Mixed precision is configured, but the model computed in {name}. Leave out --amp.')
