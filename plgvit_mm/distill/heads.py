"""The heads that predict the teacher's feature maps from the student's stages. They are discarded after training."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class LinearHeads(nn.ModuleList):
    """Predict three feature maps of stride 16, each by one linear layer, so the backbone itself holds the features.

    The first map is predicted from stages 1 and 2, the second from stage 3, and the third from stages 3 and 4.

    Args:
        stage_channels: The widths of the student's four stages.
        target_channels: The widths of the teacher's three feature maps.
    """

    def __init__(self, stage_channels: Sequence[int], target_channels: Sequence[int]) -> None:
        super().__init__()
        width1, width2, width3, width4 = stage_channels
        input_channels = (4 * width1 + 4 * width2, width3, width3 + width4)
        for in_channels, out_channels in zip(input_channels, target_channels, strict=True):
            self.append(nn.Linear(in_channels, out_channels))

    def forward(self, stages: Sequence[Tensor]) -> list[Tensor]:
        """Bring the four stages to stride 16, and return the three predictions as ``(B, C, H, W)``."""
        stage1, stage2, stage3, stage4 = stages
        stage1 = F.pixel_unshuffle(F.avg_pool2d(stage1, 2), 2)
        stage2 = F.pixel_unshuffle(stage2, 2)
        stage4 = F.interpolate(stage4, scale_factor=2)
        inputs = (torch.cat([stage1, stage2], 1), stage3, torch.cat([stage3, stage4], 1))
        predictions = []
        for linear, x in zip(self, inputs, strict=True):
            channels_last = linear(x.permute(0, 2, 3, 1))
            predictions.append(channels_last.permute(0, 3, 1, 2))
        return predictions


class ConvHead(nn.Module):
    """Predict one feature map at the teacher's resolution, by two 1x1 convolutions.

    Args:
        stage_channels: The widths of the student's four stages.
        stage_indices: The stages that this head reads.
        out_channels: The width of the teacher's feature map.

    Attributes:
        moments: The running mean and mean square of each channel of the teacher's feature map.
        count: The number of batches in ``moments``.
    """

    moments: Tensor
    count: Tensor

    def __init__(self, stage_channels: Sequence[int], stage_indices: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.stage_indices = stage_indices
        in_channels = sum(stage_channels[index] for index in stage_indices)
        hidden_channels = min(out_channels, 2 * in_channels)
        self.project = nn.Sequential(
            nn.Conv2d(in_channels, hidden_channels, 1),
            nn.GELU(),
            nn.Conv2d(hidden_channels, out_channels, 1),
        )
        self.register_buffer('moments', torch.zeros(2, out_channels, 1, 1))
        self.register_buffer('count', torch.zeros(()))

    def forward(self, stages: Sequence[Tensor], size: Sequence[int]) -> Tensor:
        """Resize this head's stages to ``size``, a height and a width, and return the prediction."""
        resized = []
        for index in self.stage_indices:
            stage = stages[index]
            mode = 'area' if stage.shape[2] > size[0] else 'bilinear'
            resized.append(F.interpolate(stage, size, mode=mode))
        return self.project(torch.cat(resized, 1))
