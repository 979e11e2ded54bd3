"""The CCF feed-forward network (Eq. 3)."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from .norm import layer_norm


class FFNWeights(NamedTuple):
    fc1_weight: Tensor
    fc1_bias: Tensor
    norm1_weight: Tensor
    norm1_bias: Tensor
    dwconv_weight: Tensor
    dwconv_bias: Tensor
    norm2_weight: Tensor
    norm2_bias: Tensor
    fc2_weight: Tensor
    fc2_bias: Tensor


def depthwise(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A zero-padded depthwise 3×3 convolution of ``(B, H, W, C)``."""
    return F.conv2d(x.permute(0, 3, 1, 2), weight, bias, padding=1, groups=len(weight)).permute(0, 2, 3, 1)


def ccf_ffn(x: Tensor, w: FFNWeights) -> Tensor:
    """``(B, H, W, C)`` to the same shape, without the residual."""
    x = F.gelu(layer_norm(F.linear(x, w.fc1_weight, w.fc1_bias), w.norm1_weight, w.norm1_bias))
    x = F.gelu(layer_norm(depthwise(x, w.dwconv_weight, w.dwconv_bias), w.norm2_weight, w.norm2_bias))
    return F.linear(x, w.fc2_weight, w.fc2_bias)
