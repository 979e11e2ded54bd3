"""LayerNorm through the kernels of ``norm.c``."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..lean import norm as lean
from ..precision import compute_dtype
from .library import LANES, call_kernel, float_zeros, worker_count

_GROUP = 8  # as in norm.c
_MIN_PIXELS_PER_WORKER = 64


def layer_norm_for_matmul(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Normalise a feature map. The result has the type of the matrix multiplications that follow."""
    channels = x.shape[-1]
    if channels % LANES or x.dtype != compute_dtype(x):
        return lean.layer_norm_for_matmul(x, weight, bias)
    # The reshape raises if the sizes differ, where the kernel would read beyond the weights.
    weight = weight.float().reshape(channels).contiguous()
    bias = bias.float().reshape(channels).contiguous()
    return _LayerNorm.apply(x.contiguous(), weight, bias)


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        channels = len(weight)
        pixels = x.numel() // channels
        workers = worker_count(pixels // _MIN_PIXELS_PER_WORKER)
        y = torch.empty_like(x)
        scratch = float_zeros(workers, _GROUP, channels)
        call_kernel('norm_forward', workers, scratch, x, weight, bias, y, pixels, channels)
        ctx.save_for_backward(x, weight)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        channels = len(weight)
        pixels = x.numel() // channels
        workers = worker_count(pixels // _MIN_PIXELS_PER_WORKER)
        dx = torch.empty_like(x)
        scratch = float_zeros(workers, 2 * _GROUP, channels)
        sums = float_zeros(workers, 2, channels)
        call_kernel('norm_backward', workers, scratch, x, weight, dy.contiguous(), dx, sums, pixels, channels)
        dweight, dbias = sums.sum(0)
        return dx, dweight, dbias
