"""mmcv-lite has no RoIAlign. The one in torchvision computes the same values."""

import importlib

import torch
from torch import Tensor

from .deterministic_roi_align import DeterministicRoIAlign
from .missing_extension import COMPILED, MissingOpError
from .table import Change


def roi_align(
    input: Tensor,
    rois: Tensor,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = 'avg',
    aligned: bool = True,
) -> Tensor:
    """Pool each RoI from a feature map, in at least float32. The arguments are those of ``mmcv.ops.roi_align``."""
    from torchvision import ops

    if pool_mode != 'avg':
        raise MissingOpError(f'roi_align with pool_mode={pool_mode!r}')
    if isinstance(output_size, int):
        output_size = (output_size, output_size)

    pool = ops.roi_align
    if input.is_cuda and torch.are_deterministic_algorithms_enabled():
        pool = DeterministicRoIAlign.apply

    dtype = torch.promote_types(input.dtype, torch.float32)
    pooled = pool(input.to(dtype), rois.to(dtype), tuple(output_size), spatial_scale, sampling_ratio, aligned)
    return pooled.to(input.dtype)


def list_changes() -> list[Change]:
    """Replace mmcv's function, unless mmcv is compiled."""
    if COMPILED:
        return []
    # An import statement would give the function, since mmcv.ops exports it under the name of its module.
    module = importlib.import_module('mmcv.ops.roi_align')
    return [(module, 'roi_align', roi_align)]
