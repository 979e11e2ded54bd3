"""The feed-forward networks. Feature maps are ``(B, H, W, C)``."""

import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import fusion
from ..ops.dispatch import PLAIN, Ops
from ..ops.layers import DepthwiseConv2d, LayerNorm, convolve

EXPANSION = 4  # the ratio of hidden channels to input channels


class CCFFFN(nn.Module):
    """The paper's convolutional feed-forward network (Eq. 3)."""

    fusion_role = 'ccf_ffn'

    def __init__(self, dim: int) -> None:
        super().__init__()
        hidden_dim = EXPANSION * dim
        self.fc1 = nn.Linear(dim, hidden_dim)
        self.norm1 = LayerNorm(hidden_dim)
        self.dwconv = DepthwiseConv2d(hidden_dim, bias=True)
        self.norm2 = LayerNorm(hidden_dim)
        self.fc2 = nn.Linear(hidden_dim, dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        if fusion.can_fuse_ffn(ops, self):
            return fusion.ccf_ffn(self, x, ops)
        x = F.gelu(self.norm1(self.fc1(x)))
        x = F.gelu(self.norm2(convolve(self.dwconv, x)))
        return self.fc2(x)


class MLP(nn.Module):
    """The usual feed-forward network of a transformer, for the "w/o CCF-FFN" row of Table 5."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(dim, EXPANSION * dim)
        self.fc2 = nn.Linear(EXPANSION * dim, dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        if fusion.is_fast(ops):
            return fusion.mlp(self, x, ops)
        return self.fc2(F.gelu(self.fc1(x)))
