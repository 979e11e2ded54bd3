"""The stem, and the downsampling between stages. Feature maps are ``(B, H, W, C)``, and their sizes round up."""

import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import fusion
from ..ops.dispatch import PLAIN, Ops
from ..ops.layers import DepthwiseConv2d, LayerNorm, convolve


class SqueezeExcite(nn.Module):
    """Computes a gate between 0 and 1 for each channel of each image, as a ``(B, 1, 1, C)`` tensor."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(dim, dim // 4, bias=False)
        self.fc2 = nn.Linear(dim // 4, dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.mean((1, 2), keepdim=True)
        return self.fc2(F.gelu(self.fc1(x))).sigmoid()


class ConvDownsample(nn.Module):
    """Halves the height and width with a residual Fused-MBConv, a stride-2 convolution and a norm (Eq. 4)."""

    def __init__(self, dim: int, out_dim: int) -> None:
        super().__init__()
        self.dwconv = DepthwiseConv2d(dim, bias=False)
        self.se = SqueezeExcite(dim)
        self.pwconv = nn.Conv2d(dim, dim, 1, bias=False)
        self.reduction = nn.Conv2d(dim, out_dim, 3, stride=2, padding=1, bias=False)
        self.norm = LayerNorm(out_dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        if fusion.can_fuse_downsample(ops, self):
            return fusion.conv_downsample(self, x, ops)
        branch = F.gelu(convolve(self.dwconv, x))
        x = x + convolve(self.pwconv, branch * self.se(branch))
        return self.norm(convolve(self.reduction, x))


class ConvStem(nn.Module):
    """A stride-2 convolution followed by Eq. 4, for a total stride of 4."""

    def __init__(self, in_channels: int, dim: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, dim, 3, stride=2, padding=1)
        self.downsample = ConvDownsample(dim, dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        return self.downsample(convolve(self.conv, x), ops)


class PatchDownsample(nn.Module):
    """Embeds patches that do not overlap, for the "w/o Conv-PE" row of Table 5."""

    def __init__(self, dim: int, out_dim: int, patch: int) -> None:
        super().__init__()
        self.patch = patch
        self.proj = nn.Conv2d(dim, out_dim, patch, stride=patch)
        self.norm = LayerNorm(out_dim)

    def forward(self, x: Tensor, ops: Ops = PLAIN) -> Tensor:
        # This much padding completes the last patch at any size. The convolution drops what is left over.
        x = F.pad(x, (0, 0, 0, self.patch - 1, 0, self.patch - 1))
        x = convolve(self.proj, x)
        return fusion.layer_norm(self.norm, x, ops)
