"""The model that distillation trains: a backbone (the student), and heads that predict the teacher's feature maps."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..errors import UserError
from .augment import random_views
from .heads import ConvHead, LinearHeads
from .loss import cosine_loss, standardise, update_moments
from .teacher import Teacher, check_image_size

# Every shipped config normalises RGB with these, so fine-tuning sees the inputs that distillation saw.
_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_STD = (58.395, 57.12, 57.375)
_DEFAULT_LOSS_WEIGHTS = dict(conv=(1.0, 1.0, 1.0, 1.0), linear=(0.5, 1.0, 1.5))


@MODELS.register_module()
class FeatureDistiller(BaseModel):
    """Train all four stages of a backbone to reproduce a teacher's dense features.

    The dataset decides which arguments are needed:

    - ``ImageFolderDataset`` gives augmented images. Pass ``teacher`` and ``data_preprocessor``.
    - ``CachedViews`` gives augmented images with the teacher's features. Pass ``channels``.
    - ``ResidentImages`` gives whole images, which this model augments. Pass ``teacher`` and ``sides``.

    Args:
        backbone: The config of the student. It must return four stages and have ``out_channels``.
        teacher: The arguments of :class:`Teacher`.
        data_preprocessor: The config of a preprocessor that normalises the images for the student. Without one, the
            images must be RGB from 0 to 255.
        channels: The widths of the three cached feature maps.
        sides: The sizes of the views, used in turn, one for each step. The global branch pools any image to one
            window, so a student that has seen only one size meets different statistics at another.
        head_type: ``'conv'`` predicts the teacher's four feature maps at their own resolutions, and needs an
            ``ImageFolderDataset``. ``'linear'`` predicts three of them at stride 16, and works with any dataset.
        sources: For each conv head, the indices of the student's stages that it reads.
        loss_weights: The weight of each feature map's loss.
    """

    moments: Tensor
    count: Tensor
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: dict[str, Any],
        teacher: dict[str, Any] | None = None,
        data_preprocessor: dict[str, Any] | None = None,
        channels: Sequence[int] | None = None,
        sides: Sequence[int] | None = None,
        head_type: Literal['conv', 'linear'] = 'conv',
        sources: Sequence[Sequence[int]] = ((0,), (1,), (2,), (2, 3)),
        loss_weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__(data_preprocessor)
        if head_type not in _DEFAULT_LOSS_WEIGHTS:
            raise UserError(f"model.head_type must be 'conv' or 'linear', not {head_type!r}.")
        if (teacher is None) == (channels is None):
            raise UserError('FeatureDistiller needs either model.teacher or, with a cache, model.channels.')
        if head_type == 'conv' and (teacher is None or data_preprocessor is None or sides is not None):
            raise UserError("With a cache or with images in memory, model.head_type must be 'linear'.")
        if sides is not None:
            _check_sides(sides)

        self.head_type = head_type
        self.sides = sides
        self.loss_weights = _DEFAULT_LOSS_WEIGHTS[head_type] if loss_weights is None else loss_weights
        self.inputs_are_normalised = data_preprocessor is not None
        self.register_buffer('mean', torch.tensor(_IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer('std', torch.tensor(_IMAGENET_STD).view(3, 1, 1), persistent=False)

        self.backbone = MODELS.build(backbone)
        stage_channels = self.backbone.out_channels
        if len(stage_channels) != 4:
            raise UserError(f'FeatureDistiller needs four backbone outputs, not {len(stage_channels)}.')

        self.teacher = None if teacher is None else Teacher(**teacher)
        if self.teacher is None:
            self.channels = list(channels or ())
        elif head_type == 'linear':
            self.channels = self.teacher.stacked_channels
        else:
            self.channels = self.teacher.channels

        self.heads: nn.ModuleList
        if head_type == 'conv':
            self.heads = _build_conv_heads(stage_channels, sources, self.channels)
        else:
            self.heads = LinearHeads(stage_channels, self.channels)
            self.register_buffer('moments', torch.zeros(2, sum(self.channels)))
            self.register_buffer('count', torch.zeros(()))
        if len(self.loss_weights) != len(self.heads):
            raise UserError(f'model.loss_weights needs {len(self.heads)} values, one for each feature map.')

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = 'tensor') -> Any:
        """Return the student's stages in ``'tensor'`` mode, and a dict of losses in ``'loss'`` mode."""
        if mode == 'tensor':
            return self.extract_feat(inputs)
        if mode == 'loss':
            return self.loss(inputs, data_samples)
        raise UserError('A distillation run predicts nothing. Fine-tune its weights with --pretrained.')

    def extract_feat(self, images: Tensor) -> Sequence[Tensor]:
        """Return the student's four stages."""
        if not self.inputs_are_normalised:
            images = (images - self.mean) / self.std
        return self.backbone(images)

    def loss(self, images: Tensor, data_samples: Any) -> dict[str, Tensor]:
        """Compute one weighted loss for each of the teacher's feature maps.

        Args:
            images: A batch of images, ``(B, 3, H, W)``.
            data_samples: The teacher's features from ``CachedViews``, or the aspect ratios from ``ResidentImages``.
        """
        if self.sides is not None:
            side = self.sides[int(self.count) % len(self.sides)]
            with torch.autocast(images.device.type, enabled=False):
                images = random_views(images, data_samples, side)

        if self.head_type == 'conv':
            targets = self._conv_targets(images)
            stages = self.extract_feat(images)
            predictions = [head(stages, target.shape[2:]) for head, target in zip(self.heads, targets, strict=True)]
        else:
            targets = self._linear_targets(images, data_samples)
            predictions = self.heads(self.extract_feat(images))

        losses = {}
        for index, weight in enumerate(self.loss_weights):
            losses[f'loss_{index + 1}'] = weight * cosine_loss(predictions[index], targets[index])
        return losses

    def _to_rgb(self, images: Tensor) -> Tensor:
        """Undo the preprocessor's normalisation, since the teacher applies its own."""
        if self.inputs_are_normalised:
            return images * self.data_preprocessor.std + self.data_preprocessor.mean
        return images

    def _conv_targets(self, images: Tensor) -> Sequence[Tensor]:
        """Return the teacher's four feature maps, each standardised with the statistics in its head."""
        assert self.teacher is not None
        feature_maps = self.teacher(self._to_rgb(images) / 255)
        targets = []
        head: Any
        for head, feature_map in zip(self.heads, feature_maps, strict=True):
            feature_map = feature_map.float()
            if self.training:
                update_moments(head.moments, head.count, feature_map, min_momentum=0.01)
            targets.append(standardise(feature_map, head.moments))
        return targets

    def _linear_targets(self, images: Tensor, cached_features: Tensor) -> Sequence[Tensor]:
        """Return three feature maps of stride 16, from the cache or from the teacher, standardised together."""
        if self.teacher is None:
            features = cached_features
            if features.shape[1] != sum(self.channels):
                raise UserError(f'model.channels must be those of the cached teacher, not {self.channels}.')
        else:
            check_image_size(images.shape[2])
            with torch.autocast(images.device.type, enabled=False):  # The teacher chooses its own precision.
                features = self.teacher.stacked_features(self._to_rgb(images)).permute(0, 3, 1, 2)
        if self.training:
            update_moments(self.moments, self.count, features, min_momentum=0.005)
        return standardise(features, self.moments).split(self.channels, dim=1)


@MODELS.register_module(name=['CachedDistiller', 'LiveDistiller'])
class _LinearDistiller(FeatureDistiller):
    """Stored configs use these two names for a :class:`FeatureDistiller` with linear heads."""

    def __init__(self, head_type: Literal['conv', 'linear'] = 'linear', **kwargs: Any) -> None:
        super().__init__(head_type=head_type, **kwargs)


def _check_sides(sides: Sequence[int]) -> None:
    if not sides:
        raise UserError('model.sides needs at least one image size.')
    for side in sides:
        check_image_size(side)


def _build_conv_heads(
    stage_channels: Sequence[int], sources: Sequence[Sequence[int]], target_channels: Sequence[int]
) -> nn.ModuleList:
    used_stages: set[int] = set()
    for stage_indices in sources:
        used_stages.update(stage_indices)
    if len(sources) != 4 or used_stages != {0, 1, 2, 3}:
        raise UserError(f'model.sources needs four entries that together use the stages 0 to 3, not {sources}.')

    heads = nn.ModuleList()
    for stage_indices, out_channels in zip(sources, target_channels, strict=True):
        heads.append(ConvHead(stage_channels, stage_indices, out_channels))
    return heads
