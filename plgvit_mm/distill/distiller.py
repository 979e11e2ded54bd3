"""The model that distillation trains: a backbone, and small heads that predict the teacher's maps from its stages."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..errors import UserError
from .teacher import Teacher


class Head(nn.Module):
    """Predicts one of the teacher's maps, and scores the prediction by its cosine at each place.

    Each target channel is standardised by its statistics so far. Raw features are dominated by
    their mean and a few large channels, which a constant prediction would match.
    """

    moments: Tensor
    count: Tensor

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        hidden = min(out_channels, 2 * in_channels)
        self.project = nn.Sequential(nn.Conv2d(in_channels, hidden, 1), nn.GELU(), nn.Conv2d(hidden, out_channels, 1))
        self.register_buffer('moments', torch.zeros(2, out_channels, 1, 1))
        self.register_buffer('count', torch.zeros(()))

    def standardise(self, target: Tensor) -> Tensor:
        target = target.float()
        if self.training:
            self.count += 1
            moments = torch.stack([target.mean((0, 2, 3)), target.square().mean((0, 2, 3))])
            self.moments.lerp_(moments[..., None, None], (1 / self.count).clamp(min=0.01))
        mean, square = self.moments
        variance = (square - mean.square()).clamp(min=0)
        # The floor keeps a channel that is nearly always zero from being blown up.
        return (target - mean) * (variance + 0.01 * variance.mean() + 1e-12).rsqrt()

    def forward(self, maps: Sequence[Tensor], target: Tensor) -> Tensor:
        size = target.shape[2:]
        resized = [F.interpolate(x, size, mode='area' if x.shape[2] > size[0] else 'bilinear') for x in maps]
        prediction = self.project(torch.cat(resized, 1))
        return 1 - F.cosine_similarity(prediction.float(), self.standardise(target), dim=1).mean()


@MODELS.register_module()
class FeatureDistiller(BaseModel):
    """Trains all four stages of a backbone to reproduce a teacher's dense features.

    Args:
        backbone: The student. It returns four stages and has ``out_channels``.
        teacher: The arguments of :class:`Teacher`.
        data_preprocessor: It normalises the images for the student, as fine-tuning will.
        sources: For each of the teacher's four maps, the student's stages that predict it.
        loss_weights: The weight of each map's loss.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        teacher: dict[str, Any],
        data_preprocessor: dict[str, Any],
        sources: Sequence[Sequence[int]] = ((0,), (1,), (2,), (2, 3)),
        loss_weights: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
    ) -> None:
        super().__init__(data_preprocessor)
        self.backbone = MODELS.build(backbone)
        widths = self.backbone.out_channels
        used = {stage for stages in sources for stage in stages}
        if {len(widths), len(sources), len(loss_weights)} != {4} or used != {0, 1, 2, 3}:
            raise UserError('FeatureDistiller needs four backbone outputs, and four sources that use all of them.')
        self.teacher, self.sources, self.loss_weights = Teacher(**teacher), sources, loss_weights
        self.heads = nn.ModuleList(
            Head(sum(widths[stage] for stage in stages), channels)
            for stages, channels in zip(sources, self.teacher.channels, strict=True)
        )

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = 'tensor') -> Any:
        if mode == 'predict':
            raise UserError('A distillation run predicts nothing. Fine-tune its weights with --pretrained.')
        maps = self.backbone(inputs)
        if mode == 'tensor':
            return maps
        targets = self.teacher((inputs * self.data_preprocessor.std + self.data_preprocessor.mean) / 255)
        parts = zip(self.heads, self.sources, targets, self.loss_weights, strict=True)
        return {
            f'loss_{number}': weight * head([maps[stage] for stage in stages], target)
            for number, (head, stages, target, weight) in enumerate(parts, 1)
        }
