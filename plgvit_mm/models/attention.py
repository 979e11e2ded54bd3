"""Parallel local-global self-attention (Section 3.1). Feature maps are ``(B, H, W, C)``."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..checkpoints.backbone import BIAS_TABLE, fit_bias_table
from ..ops import fusion
from ..ops.dispatch import PLAIN, Ops
from ..ops.reference.attention import attend, merge, partition, position_bias
from .arch import Design


class WindowAttention(nn.Module):
    """The local branch: self-attention within windows that do not overlap (Eq. 2).

    Args:
        dim: The number of channels.
        heads: The number of attention heads.
        window: The side of a window.
        rel_pos_bias: Whether to learn a relative position bias.
    """

    fusion_role = 'attention_branch'

    def __init__(self, dim: int, heads: int, window: int, rel_pos_bias: bool) -> None:
        super().__init__()
        self.window = window
        self.heads = heads
        self.qkv = nn.Linear(dim, 3 * dim)
        self.proj = nn.Linear(dim, dim)
        self.relative_position_bias_table: nn.Parameter | None = None
        if rel_pos_bias:
            self.relative_position_bias_table = nn.Parameter(torch.zeros((2 * window - 1) ** 2, heads))

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        if fusion.can_fuse(ops, self.qkv):
            return fusion.window_attention(self, x, ops)
        _, height, width, _ = x.shape
        bias = self._position_bias()
        x = partition(x, self.window)  # padding is not masked, as in Swin
        x = attend(self.qkv(x), bias, self.heads)
        x = merge(x, self.window, height, width)
        return self.proj(x)

    def _position_bias(self) -> Tensor | None:
        if self.relative_position_bias_table is None:
            return None
        return position_bias(self.relative_position_bias_table, self.window)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Resize a bias table that was saved for another window size, and then load as usual."""
        key = prefix + BIAS_TABLE
        if key in state_dict and self.relative_position_bias_table is not None:
            state_dict[key] = fit_bias_table(state_dict[key], self.relative_position_bias_table.shape)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def extra_repr(self) -> str:
        return f'window={self.window}, heads={self.heads}'


class GlobalAttention(WindowAttention):
    """The global branch: pool the feature map to one window, attend within it, and resize the result (Figure 4)."""

    fusion_role = 'attention_branch'

    def __init__(self, dim: int, heads: int, window: int, rel_pos_bias: bool, pooling: str) -> None:
        super().__init__(dim, heads, window, rel_pos_bias)
        self.pooling = pooling

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        _, height, width, _ = x.shape
        tokens = ops.patch_sample(x, self.window, self.pooling)
        tokens = super().forward(tokens, ops)
        return ops.resize(tokens, height, width)


class PyramidPooling(nn.Module):
    """PSPNet's pyramid pooling module, which replaces global attention in Table 6."""

    BINS = (1, 2, 3, 6)

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(nn.Linear(dim, dim // 4) for _ in self.BINS)
        self.proj = nn.Linear(dim + len(self.BINS) * (dim // 4), dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        _, height, width, _ = x.shape
        pyramid = [x]
        for size, level in zip(self.BINS, self.levels, strict=True):
            pooled = ops.patch_sample(x, size, 'avg')
            pyramid.append(ops.resize(F.gelu(level(pooled)), height, width))
        return self.proj(torch.cat(pyramid, -1))


class PLGAttention(nn.Module):
    """Gives half of the channels to each branch, and concatenates their results (Figure 3b).

    Without the channel split, both branches see all the channels, and the linear layer ``fuse`` combines them.
    """

    fusion_role = 'plg_attention'

    def __init__(self, design: Design, stage: int) -> None:
        super().__init__()
        dim = design.branch_dim(stage)
        heads = dim // design.head_dims[stage]
        self.local_branch = WindowAttention(dim, heads, design.window_size, design.rel_pos_bias)
        self.global_branch: nn.Module | None = None
        self.fuse: nn.Linear | None = None
        if design.local_only(stage):
            return
        if design.global_branch == 'ppm':
            self.global_branch = PyramidPooling(dim)
        else:
            window = design.global_window_size
            self.global_branch = GlobalAttention(dim, heads, window, design.rel_pos_bias, design.pooling)
        if not design.channel_split:
            self.fuse = nn.Linear(2 * dim, dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        if self.global_branch is None:
            return self.local_branch(x, ops)
        if self.fuse is not None:
            return self.fuse(torch.cat([self.local_branch(x, ops), self.global_branch(x, ops)], -1))
        local_half, global_half = x.chunk(2, -1)
        return torch.cat([self.local_branch(local_half, ops), self.global_branch(global_half, ops)], -1)
