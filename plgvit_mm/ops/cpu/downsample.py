"""The start of a downsampling block (Eq. 4), through the FFN's kernels with their norms turned off."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..lean import downsample as lean
from ..precision import compute_dtype
from .ffn import kernel_backward, kernel_forward, pack_filter
from .library import LANES


def depthwise_gelu(x: Tensor, weight: Tensor) -> Tensor:
    """Apply a depthwise 3×3 convolution and a GELU to a ``(B, H, W, C)`` feature map."""
    if x.shape[3] % LANES:
        return lean.depthwise_gelu(x, weight)
    return _DepthwiseGelu.apply(x.to(compute_dtype(x)).contiguous(), weight)


class _DepthwiseGelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        packed = pack_filter(weight)
        ctx.save_for_backward(x, packed)
        return kernel_forward(x, packed, with_norms=False)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor) -> Any:
        x, packed = ctx.saved_tensors
        gradients = kernel_backward(dout, x, packed, with_norms=False)
        return gradients.dx, gradients.dconv_weight
