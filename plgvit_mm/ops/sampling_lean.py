"""Pooling and resizing for the lean path."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from . import sampling, separable


@lru_cache(maxsize=256)
def _matrix(make: Callable[..., Tensor], length: int, size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Made once for all the blocks of a stage."""
    with torch.inference_mode(False):  # training may use it next
        return make(length, size, device, dtype)


def _apply(make: Callable[..., Tensor], x: Tensor, axis: int, size: int) -> Tensor:
    along = separable.along_height if axis == 1 else separable.along_width
    # A CUDA graph would go on reading a matrix that the cache has dropped.
    matrix = _matrix.__wrapped__ if x.is_cuda and torch.cuda.is_current_stream_capturing() else _matrix
    return along(matrix(make, x.shape[axis], size, x.device, x.dtype), x)


def pool_by_products(x: Tensor, size: int, pooling: str) -> Tensor:
    if pooling == 'max':
        return sampling.patch_sample(x, size, pooling)
    average = _apply(separable.average_matrix, _apply(separable.average_matrix, x, 2, size), 1, size)
    return average if pooling == 'avg' else average + sampling.patch_sample(x, size, 'max')


def resize_by_products(x: Tensor, height: int, width: int) -> Tensor:
    return _apply(separable.bilinear_matrix, _apply(separable.bilinear_matrix, x, 2, width), 1, height)


# On a GPU, PyTorch's own versions scatter their gradients with atomics, and its resize runs in float32.
def patch_sample(x: Tensor, size: int, pooling: str) -> Tensor:
    return (sampling.patch_sample if x.is_cpu else pool_by_products)(x, size, pooling)


def resize(x: Tensor, height: int, width: int) -> Tensor:
    return (sampling.resize if x.is_cpu else resize_by_products)(x, height, width)
