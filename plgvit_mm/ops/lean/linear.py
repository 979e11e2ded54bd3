"""A linear layer over the channels of a feature map, through the faster of PyTorch's two CPU libraries.

PyTorch gives float32 matrix multiplications to MKL, which does not use AVX-512 on AMD's processors, and is half as
fast as oneDNN there. On Intel's, or without AVX-512, the two tie, except that oneDNN needs a copy to compute a
weight's gradient. So oneDNN is used only on AMD with AVX-512.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from ... import cpu
from ..precision import compute_dtype


def _mkl_is_slow() -> bool:
    return torch.backends.cpu.get_cpu_capability() == 'AVX512' and 'AuthenticAMD' in cpu.description()


_HAS_ONEDNN = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, '_linear_pointwise')
_PREFER_ONEDNN = _HAS_ONEDNN and _mkl_is_slow()
_MIN_MULTIPLICATIONS = 2**20  # for fewer, oneDNN's setup costs more than it saves


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute ``F.linear`` of a ``(B, H, W, C)`` feature map. The result is contiguous."""
    if not _use_onednn(x, weight):
        # With a 2D input, the multiplication adds the bias itself, even if x is half of a feature map's channels.
        pixels = x.reshape(x.numel() // x.shape[3], -1)
        return F.linear(pixels, weight, bias).view(*x.shape[:3], -1)
    if torch.is_grad_enabled():
        return _OneDNNLinear.apply(x, weight, bias)
    return _onednn_linear(x, weight, bias)


def weight_gradient(dy: Tensor, x: Tensor) -> Tensor:
    """Return the gradient of a linear layer's weight, from its input ``x`` and its output's gradient ``dy``."""
    dy = dy.flatten(0, -2)
    x = x.flatten(0, -2)
    if not _use_onednn(dy, x.t()):
        return dy.t() @ x
    # oneDNN copies its first argument, so the one with fewer channels goes first.
    if dy.shape[1] <= x.shape[1]:
        return _onednn_linear(dy.t(), x.t())
    return _onednn_linear(x.t(), dy.t()).t().contiguous()


def _use_onednn(x: Tensor, weight: Tensor) -> bool:
    if not (x.is_cpu and _PREFER_ONEDNN and torch.backends.mkldnn.enabled):
        return False
    is_float32 = compute_dtype(x) == x.dtype == weight.dtype == torch.float32
    return is_float32 and x.numel() * len(weight) >= _MIN_MULTIPLICATIONS


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Call oneDNN. It reads a transposed ``weight`` in place, but copies an ``x`` that is not contiguous."""
    if not (weight.is_contiguous() or weight.t().is_contiguous()):
        weight = weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, 'none', [], '')


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_linear(x, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        needs_dx, needs_dweight, needs_dbias = ctx.needs_input_grad
        dy = dy.contiguous()
        dx = _onednn_linear(dy, weight.t()) if needs_dx else None
        dweight = weight_gradient(dy, x) if needs_dweight else None
        dbias = dy.sum((0, 1, 2)) if needs_dbias else None
        return dx, dweight, dbias
