"""Pools a feature map to the fixed global window (Figure 4), and resizes the result back."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import separable
from ..tracing import is_being_traced


def _needs_separable(x: Tensor) -> bool:
    """Say whether to pool and resize one axis at a time, in place of PyTorch's functions.

    PyTorch's adaptive pooling has no deterministic CUDA backward pass and no ONNX form, and it recompiles for each
    size. On Apple's MPS, it refuses sizes that do not divide evenly.
    """
    if x.is_meta:  # FLOPs are being counted
        return False
    return is_being_traced() or torch.are_deterministic_algorithms_enabled() or x.is_mps


def patch_sample(x: Tensor, size: int, pooling: str) -> Tensor:
    """Pool ``(B, H, W, C)`` adaptively to ``(B, size, size, C)``: ``'max'``, ``'avg'`` or their sum, ``'max+avg'``."""
    if _needs_separable(x):
        return separable.patch_sample(x, size, pooling)
    x = x.permute(0, 3, 1, 2)
    if pooling == 'max':
        out = F.adaptive_max_pool2d(x, size)
    elif pooling == 'avg':
        out = F.adaptive_avg_pool2d(x, size)
    else:
        out = F.adaptive_max_pool2d(x, size) + F.adaptive_avg_pool2d(x, size)
    return out.permute(0, 2, 3, 1)


def resize(x: Tensor, height: int, width: int) -> Tensor:
    """Resize ``(B, h, w, C)`` bilinearly, with ``align_corners=False``."""
    if _needs_separable(x):
        return separable.resize(x, height, width)
    out = F.interpolate(x.permute(0, 3, 1, 2), (height, width), mode='bilinear', align_corners=False)
    return out.permute(0, 2, 3, 1)
