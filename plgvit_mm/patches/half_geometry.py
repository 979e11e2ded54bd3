"""Under mixed precision, MMDetection computes anchors, RoIs, boxes and NMS in the 16-bit type of the features.

In float16, the area of an RoI with a side of 256 pixels overflows, so the RoI is pooled from the wrong level. NMS also
crashes from 10,000 boxes on. In bfloat16, coordinates above 1024 are rounded to 8 pixels. This patch runs all of these
steps in float32.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import torch
from mmdet.models import BBoxHead, FCNMaskHead
from mmdet.models.dense_heads import DETRHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.roi_heads.roi_extractors import SingleRoIExtractor
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map

from .table import Change

_BASE_HEADS = (BaseDenseHead, DETRHead, BBoxHead, FCNMaskHead)
_GEOMETRY_METHODS = ('loss_by_feat', 'predict_by_feat', 'loss_and_target', 'refine_bboxes')


def _is_half(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)


def _half_to_float32(value: Any) -> Any:
    return value.float() if _is_half(value) else value


def _in_float32(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method so that, if it is given 16-bit tensors, it runs on float32 copies with autocast switched off."""

    @wraps(method)
    def float32_method(self: object, *args: Any, **kwargs: Any) -> Any:
        arguments, _ = tree_flatten((args, kwargs))
        half_tensors = [value for value in arguments if _is_half(value)]
        if not half_tensors:
            return method(self, *args, **kwargs)
        args = tree_map(_half_to_float32, args)
        kwargs = tree_map(_half_to_float32, kwargs)
        with torch.autocast(half_tensors[0].device.type, enabled=False):
            return method(self, *args, **kwargs)

    return float32_method


_extract_in_float32 = _in_float32(SingleRoIExtractor.forward)


def extract_rois(self: SingleRoIExtractor, feats: Sequence[Tensor], rois: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Pool the RoIs in float32, and return their features in the type of the feature maps."""
    used_feature_maps = feats[: self.num_inputs]
    roi_features = _extract_in_float32(self, used_feature_maps, rois, *args, **kwargs)
    return roi_features.to(feats[0].dtype)


def _with_subclasses(classes: Sequence[type]) -> set[type]:
    """Return these classes and all that derive from them."""
    family = set(classes)
    for parent in classes:
        family |= _with_subclasses(parent.__subclasses__())
    return family


def list_changes() -> list[Change]:
    """Wrap the RoI extractor, and the methods of every head that compute with coordinates."""
    changes: list[Change] = [(SingleRoIExtractor, 'forward', extract_rois)]
    for head in _with_subclasses(_BASE_HEADS):
        for name in _GEOMETRY_METHODS:
            if name in vars(head):
                changes.append((head, name, _in_float32(vars(head)[name])))
    return changes
