"""The parts of a downsampling block (Eq. 4), with fewer intermediate feature maps and a faster backward pass."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..precision import compute_dtype
from .ffn import depthwise_conv
from .linear import linear

# With AVX2, oneDNN takes up to four times as long for the gradient of a channels-last filter as for the convolution.
_SLOW_FILTER_GRADIENT = torch.backends.cpu.get_cpu_capability() == 'AVX2'


def depthwise_gelu(x: Tensor, weight: Tensor) -> Tensor:
    """Apply a depthwise 3×3 convolution and a GELU. The GELU works in place if no gradient is needed."""
    branch = depthwise_conv(x, weight, None)
    if branch.requires_grad:
        return F.gelu(branch)
    return torch.ops.aten.gelu_(branch)


def gated_residual(x: Tensor, branch: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    """Compute ``x + conv1x1(branch * gate)``, by scaling the small weight instead of the large feature map.

    Args:
        x: The ``(B, H, W, C)`` input of the block.
        branch: A feature map of the same shape.
        gate: The ``(B, 1, 1, C)`` output of squeeze-and-excitation.
        weight: The weight of the 1×1 convolution.
    """
    if not x.is_cpu:
        weight_per_image = gate.flatten(1)[:, :, None] * weight.flatten(1).t()
        return torch.baddbmm(x.flatten(1, 2), branch.flatten(1, 2), weight_per_image).view(x.shape)

    # On a CPU, baddbmm is slow and copies x first. So the weight is scaled only if there is a single image.
    weight = weight.flatten(1)
    out = linear(branch, weight * gate[0, 0]) if len(x) == 1 else linear(branch * gate, weight)
    if out.requires_grad or out.dtype != x.dtype:
        return out + x
    return out.add_(x)


def halving_conv(x: Tensor, weight: Tensor) -> Tensor:
    """Apply a zero-padded 3×3 convolution with stride 2 and no bias to a ``(B, H, W, C)`` feature map."""
    is_cpu_float32 = x.is_cpu and compute_dtype(x) == x.dtype == torch.float32
    if _SLOW_FILTER_GRADIENT and is_cpu_float32 and weight.requires_grad:
        return _HalvingConv.apply(x.permute(0, 3, 1, 2), weight).permute(0, 2, 3, 1)
    return F.conv2d(x.permute(0, 3, 1, 2), weight, stride=2, padding=1).permute(0, 2, 3, 1)


def _filter_gradient(dy: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """Multiply the output's gradient by the input's 3×3 patches. One image at a time keeps the patches small."""
    out_channels, in_channels, _, _ = weight.shape
    total = weight.new_zeros(out_channels, 9 * in_channels)
    for image_dy, image in zip(dy, x, strict=True):
        padded = F.pad(image.permute(1, 2, 0), (0, 0, 1, 1, 1, 1))
        patches = padded.unfold(0, 3, 2).unfold(1, 3, 2).permute(0, 1, 3, 4, 2)  # row, column, dy, dx, channel
        total.addmm_(image_dy.flatten(1), patches.reshape(-1, 9 * in_channels))
    return total.view(out_channels, 3, 3, in_channels).permute(0, 3, 1, 2).contiguous()


class _HalvingConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return F.conv2d(x, weight, stride=2, padding=1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        dx, _, _ = torch.ops.aten.convolution_backward(
            dy,
            x,
            weight,
            bias_sizes=None,
            stride=[2, 2],
            padding=[1, 1],
            dilation=[1, 1],
            transposed=False,
            output_padding=[0, 0],
            groups=1,
            output_mask=[True, False, False],  # only the input's gradient
        )
        return dx, _filter_gradient(dy, x, weight)
