"""The PLG block (Eq. 1), and a stage of such blocks. Feature maps are ``(B, H, W, C)``.

Every ``forward`` takes ``ops``, the compute path. On the plain path it runs the equation that is written in it.
On a fast path, its first line hands the module to :mod:`plgvit_mm.ops.fusion`, which computes the same function.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..ops import fusion
from ..ops.dispatch import PLAIN, Ops
from ..ops.layers import LayerNorm
from .arch import Design
from .attention import PLGAttention
from .downsample import ConvDownsample, PatchDownsample
from .ffn import CCFFFN, MLP


class PLGBlock(nn.Module):
    """Local-global attention and a feed-forward network, each with a norm before it and a residual around it.

    Args:
        design: The design of the backbone.
        stage: The index of the block's stage.
        drop_path: The probability that training drops a residual branch for an image (stochastic depth).
    """

    def __init__(self, design: Design, stage: int, drop_path: float) -> None:
        super().__init__()
        dim = design.dim(stage)
        self.drop_path = drop_path
        self.norm1 = LayerNorm(dim)
        self.attn = PLGAttention(design, stage)
        self.norm2 = LayerNorm(dim)
        self.ffn = CCFFFN(dim) if design.ffn == 'ccf' else MLP(dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        if fusion.is_fast(ops):
            return fusion.block(self, x, ops)
        x = self.add_residual(x, self.attn(self.norm1(x)))
        return self.add_residual(x, self.ffn(self.norm2(x)))

    def add_residual(self, x: Tensor, branch: Tensor) -> Tensor:
        """Return ``x + branch``, with stochastic depth during training."""
        if not self.training or self.drop_path == 0:
            return x + branch
        keep_prob = 1 - self.drop_path
        scale = x.new_empty(x.shape[0], 1, 1, 1).bernoulli_(keep_prob).div_(keep_prob)
        return torch.addcmul(x, branch, scale)  # x + branch * scale, as one operation


class Stage(nn.Module):
    """Halves the feature map, and then runs its blocks. For the first stage, the stem does the downsampling.

    Args:
        index: The index of the stage, from 0 to 3.
        design: The design of the backbone.
        drop_paths: The rate of stochastic depth of each block.
        with_cp: Whether to recompute each block in the backward pass.
    """

    def __init__(self, index: int, design: Design, drop_paths: Sequence[float], with_cp: bool) -> None:
        super().__init__()
        dim = design.dim(index)
        self.with_cp = with_cp
        self.downsample: nn.Module | None = None
        if index > 0 and design.downsample == 'conv':
            self.downsample = ConvDownsample(dim // 2, dim)
        elif index > 0:
            self.downsample = PatchDownsample(dim // 2, dim, patch=2)
        self.blocks = nn.ModuleList(PLGBlock(design, index, rate) for rate in drop_paths)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        if self.downsample is not None:
            x = self.downsample(x, ops)
        ops = fusion.with_precast_weights(self.blocks, x, ops)
        for block in self.blocks:
            if self.with_cp and torch.is_grad_enabled():
                # The non-reentrant form works under DDP, and also if the input needs no gradient.
                x = checkpoint(block, x, ops, use_reentrant=False)
            else:
                x = block(x, ops)
        return x
