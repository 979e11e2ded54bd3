"""The residual branch of a downsampling block (Eq. 4), with fewer intermediate feature maps."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .ffn import depthwise_conv
from .linear import linear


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
