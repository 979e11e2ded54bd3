"""LayerNorm through ``norm.c``."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..norm import layer_norm_for_products
from ..precision import compute_dtype
from .library import LANES, call, floats, workers_for

_GROUP = 8


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        y, channels, pixels = torch.empty_like(x), len(weight), x.numel() // len(weight)
        workers = workers_for(pixels // 64)
        call('norm_forward', workers, floats(workers, _GROUP, channels), x, weight, bias, y, pixels, channels)
        ctx.save_for_backward(x, weight)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        dx, channels, pixels = torch.empty_like(x), len(weight), x.numel() // len(weight)
        workers = workers_for(pixels // 64)
        scratch, sums = floats(workers, 2 * _GROUP, channels), floats(workers, 2, channels)
        call('norm_backward', workers, scratch, x, weight, dy.contiguous(), dx, sums, pixels, channels)
        return dx, *sums.sum(0)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if (channels := x.shape[-1]) % LANES or x.dtype != compute_dtype(x):
        return layer_norm_for_products(x, weight, bias)
    return _Norm.apply(x.contiguous(), *(value.float().reshape(channels).contiguous() for value in (weight, bias)))
