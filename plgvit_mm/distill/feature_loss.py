"""Training a detector on its boxes and on a teacher's features at once.

Boxes tell a backbone about a few objects in each photo. The teacher's features describe every part of the photo,
including the kinds of object that nobody labelled. tools/cache_teacher.py stores them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import GFL
from mmdet.structures import DetDataSample
from mmengine.registry import MODELS, TRANSFORMS
from torch import Tensor, nn

from ..errors import UserError
from .loss import cosine_loss, standardise, update_moments
from .teacher import STRIDE


def _cell_centres_in_photo(sample: dict[str, Any]) -> Tensor:
    """Return where each whole cell of an augmented image lies in its photo, as ``(rows, columns, 2)`` from -1 to 1."""
    height, width = sample['img_shape']
    rows = max(1, height // STRIDE)
    columns = max(1, width // STRIDE)
    y, x = (np.mgrid[:rows, :columns] + 0.5) * STRIDE
    in_image = np.stack([x, y, np.ones_like(x)], axis=2)
    in_photo = in_image @ np.linalg.inv(sample['homography_matrix']).T
    photo_height, photo_width = sample['ori_shape']
    fractions = in_photo[:, :, :2] / (photo_width, photo_height)
    return torch.from_numpy(2 * fractions - 1).float()


@TRANSFORMS.register_module()
class LoadTeacherFeatures:
    """Load the teacher's features of a photo, and resize, crop and flip them as the earlier steps did the photo.

    The features of ``ROOT/images/NAME.jpg`` are in ``ROOT/teacher/NAME.npy``. List ``teacher_features`` in the
    ``meta_keys`` of ``PackDetInputs``.
    """

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        photo = Path(sample['img_path'])
        path = photo.parent.parent / 'teacher' / f'{photo.stem}.npy'
        if not path.is_file():
            raise UserError(f"{path}: the teacher's features of this photo are missing. Run tools/cache_teacher.py.")
        stored = torch.from_numpy(np.load(path)).permute(2, 0, 1).float()
        centres = _cell_centres_in_photo(sample)
        features = F.grid_sample(stored[None], centres[None], padding_mode='border', align_corners=False)
        return dict(sample, teacher_features=features[0])


@MODELS.register_module()
class FeatureLossGFL(GFL):
    """A GFL detector whose backbone also learns to predict a teacher's features, through one linear layer.

    Without that layer and the statistics of the features, it has the same weights and predictions as ``GFL``.

    Args:
        teacher_channels: The width of the teacher's features.
        feature_loss_weight: The weight of their loss, beside the detector's own.
        **kwargs: The arguments of ``GFL``. The last two outputs of the backbone must have the strides 16 and 32.
    """

    def __init__(self, teacher_channels: int, feature_loss_weight: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.feature_head = _FeatureHead(sum(self.backbone.out_channels[-2:]), teacher_channels)
        self.feature_loss_weight = feature_loss_weight

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict[str, Any]:
        """Return GFL's losses, and ``loss_features``."""
        stages = self.backbone(batch_inputs)
        losses = self.bbox_head.loss(self.neck(stages), batch_data_samples)
        targets = [sample.teacher_features for sample in batch_data_samples]
        losses['loss_features'] = self.feature_loss_weight * self.feature_head.loss(stages[-2], stages[-1], targets)
        return losses


class _FeatureHead(nn.Module):
    """Predict the teacher's features at stride 16 from the backbone's last two stages.

    Attributes:
        moments: The running mean and mean square of each channel of the teacher's features.
        count: The number of batches in ``moments``.
    """

    moments: Tensor
    count: Tensor

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(in_channels, out_channels, 1)
        self.register_buffer('moments', torch.zeros(2, out_channels))
        self.register_buffer('count', torch.zeros(()))

    def loss(self, stage3: Tensor, stage4: Tensor, targets: Sequence[Tensor]) -> Tensor:
        """Return the cosine loss over all cells that show a photo. The cells of a batch's padding have no target."""
        stage4 = F.interpolate(stage4, stage3.shape[2:], mode='bilinear')
        predictions = self.project(torch.cat([stage3, stage4], 1))

        predicted_cells = []
        target_cells = []
        for prediction, target in zip(predictions, targets, strict=True):
            rows, columns = target.shape[1:]
            predicted_cells.append(prediction[:, :rows, :columns].flatten(1))
            target_cells.append(target.flatten(1))
        # The loss takes feature maps, so the cells become one map with a single column.
        predicted_column = torch.cat(predicted_cells, 1)[None, :, :, None]
        target_column = torch.cat(target_cells, 1)[None, :, :, None].to(predictions.device)
        update_moments(self.moments, self.count, target_column, min_momentum=0.005)
        return cosine_loss(predicted_column, standardise(target_column, self.moments))
