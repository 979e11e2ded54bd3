"""A downsampling block's residual branch (Eq. 4): filter the channels; then scale them, mix them, and add."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .ffn import depthwise
from .linear import linear


def depthwise_gelu(x: Tensor, weight: Tensor) -> Tensor:
    branch = depthwise(x, weight, None)
    return F.gelu(branch) if branch.requires_grad else torch.ops.aten.gelu_(branch)


def gated_residual(x: Tensor, branch: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    """Maps are ``(B, H, W, C)``, the gate is ``(B, 1, 1, C)``, and the weight a 1×1 convolution's."""
    return x + F.conv2d((branch * gate).permute(0, 3, 1, 2), weight).permute(0, 2, 3, 1)


def gate_in_weights(x: Tensor, branch: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    """The same with the gate folded into a copy of the weights for each image. A CPU does that for one image only."""
    if x.is_cpu:  # where the batched product is slow, and first copies x
        weight = weight.flatten(1)
        out = linear(branch, weight * gate[0, 0]) if len(x) == 1 else linear(branch * gate, weight)
        return out + x if out.requires_grad or out.dtype != x.dtype else out.add_(x)
    weights = gate.flatten(1)[:, :, None] * weight.flatten(1).t()
    return torch.baddbmm(x.flatten(1, 2), branch.flatten(1, 2), weights).view(x.shape)
