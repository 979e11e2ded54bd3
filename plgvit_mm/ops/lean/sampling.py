"""Pooling and resizing, which are matrix multiplications on a GPU.

There, PyTorch's own versions scatter their gradients with atomics, and its resize runs in float32.
"""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from .. import separable
from ..reference import sampling as reference

MatrixBuilder = Callable[[int, int, torch.device, torch.dtype], Tensor]


def patch_sample(x: Tensor, size: int, pooling: str) -> Tensor:
    """Pool a ``(B, H, W, C)`` feature map to ``size`` × ``size``."""
    if x.is_cpu:
        return reference.patch_sample(x, size, pooling)
    return pool_by_matmul(x, size, pooling)


def resize(x: Tensor, height: int, width: int) -> Tensor:
    """Resize a ``(B, h, w, C)`` feature map bilinearly."""
    if x.is_cpu:
        return reference.resize(x, height, width)
    return resize_by_matmul(x, height, width)


def pool_by_matmul(x: Tensor, size: int, pooling: str) -> Tensor:
    """Pool with two matrix multiplications for the average, and PyTorch's function for the maximum."""
    if pooling == 'max':
        return reference.patch_sample(x, size, 'max')
    average = _resample(x, size, size, separable.average_matrix)
    if pooling == 'avg':
        return average
    return average + reference.patch_sample(x, size, 'max')


def resize_by_matmul(x: Tensor, height: int, width: int) -> Tensor:
    """Resize bilinearly with two matrix multiplications."""
    return _resample(x, height, width, separable.bilinear_matrix)


def _resample(x: Tensor, height: int, width: int, build: MatrixBuilder) -> Tensor:
    x = separable.along_width(_matrix(build, x.shape[2], width, x), x)
    return separable.along_height(_matrix(build, x.shape[1], height, x), x)


def _matrix(build: MatrixBuilder, length: int, size: int, x: Tensor) -> Tensor:
    if x.is_cuda and torch.cuda.is_current_stream_capturing():
        # A CUDA graph would go on reading a matrix after the cache has dropped it.
        return _cached_matrix.__wrapped__(build, length, size, x.device, x.dtype)
    return _cached_matrix(build, length, size, x.device, x.dtype)


@lru_cache(maxsize=256)
def _cached_matrix(build: MatrixBuilder, length: int, size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Build a matrix once for all the blocks of a stage."""
    with torch.inference_mode(False):  # training may use it next
        return build(length, size, device, dtype)
