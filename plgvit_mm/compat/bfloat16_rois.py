"""MMDetection casts RoIs to the features' type. In bfloat16 that rounds coordinates past 1024 to 8 pixels."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads.roi_extractors.single_level_roi_extractor import SingleRoIExtractor
from torch import Tensor

_upstream = SingleRoIExtractor.forward


def forward(self: SingleRoIExtractor, feats: Sequence[Tensor], rois: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if feats[0].dtype != torch.bfloat16:
        return _upstream(self, feats, rois, *args, **kwargs)
    return _upstream(self, [level.float() for level in feats], rois, *args, **kwargs).to(torch.bfloat16)


SingleRoIExtractor.forward = forward
