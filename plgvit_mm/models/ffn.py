"""The feed-forward networks. Maps are ``(B, H, W, C)``."""

import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.ffn import FFNWeights
from ..ops.paths import PLAIN, Ops
from ..ops.strides import keep_strides

EXPANSION = 4


class CCFFFN(nn.Module):
    """Eq. 3: pointwise, norm, GELU, depthwise 3×3, norm, GELU, linear."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        hidden = EXPANSION * dim
        self.fc1 = nn.Linear(dim, hidden)
        self.norm1 = nn.LayerNorm(hidden)
        self.dwconv = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)
        self.norm2 = nn.LayerNorm(hidden)
        self.fc2 = nn.Linear(hidden, dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        layers = (self.fc1, self.norm1, self.dwconv, self.norm2, self.fc2)
        weights = FFNWeights._make([p for layer in layers for p in (layer.weight, layer.bias)])
        return ops.ccf_ffn(x, weights._replace(dwconv_weight=keep_strides(weights.dwconv_weight)))


class MLP(nn.Module):
    """The usual transformer FFN, for the "w/o CCF-FFN" row of Table 5."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(dim, EXPANSION * dim)
        self.fc2 = nn.Linear(EXPANSION * dim, dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        return ops.linear(F.gelu(ops.linear(x, self.fc1.weight, self.fc1.bias)), self.fc2.weight, self.fc2.bias)
