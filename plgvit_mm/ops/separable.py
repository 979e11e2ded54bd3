"""Adaptive pooling and bilinear resize, one axis at a time.

The values are PyTorch's. As matrix products and gathers, they also have a deterministic backward
pass and export to ONNX with a dynamic height and width.
"""

import torch
from torch import Tensor


def _bins(length: int, size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The first index of each adaptive bin and the one after its last, as ``(size, 1)`` columns."""
    index = torch.arange(size, device=device)[:, None]
    return index * length // size, ((index + 1) * length + size - 1) // size


def average_matrix(length: int, size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """The ``(size, length)`` matrix that averages over adaptive bins."""
    start, end = _bins(length, size, device)
    position = torch.arange(length, device=device)
    inside = ((position >= start) & (position < end)).to(torch.promote_types(dtype, torch.float32))
    return (inside / (end - start)).to(dtype)


def bilinear_matrix(length: int, size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """The ``(size, length)`` matrix that interpolates linearly between pixel centres."""
    exact = torch.promote_types(dtype, torch.float32)
    position = torch.arange(length, device=device).to(exact)
    centre = (torch.arange(size, device=device).to(exact)[:, None] + 0.5) * length / size - 0.5
    centre = torch.minimum(centre.clamp(min=0), position[-1])
    return (1 - (centre - position).abs()).clamp(min=0).to(dtype)


def along_height(matrix: Tensor, x: Tensor) -> Tensor:
    batch, height, width, channels = x.shape
    out = torch.bmm(matrix.expand(batch, -1, -1), x.reshape(batch, height, width * channels))
    return out.reshape(batch, -1, width, channels)


def along_width(matrix: Tensor, x: Tensor) -> Tensor:
    batch, height, width, channels = x.shape
    out = torch.bmm(matrix.expand(batch * height, -1, -1), x.reshape(batch * height, width, channels))
    return out.reshape(batch, height, -1, channels)


def _max_along(x: Tensor, dim: int, size: int) -> Tensor:
    length = x.shape[dim]
    start, end = _bins(length, size, x.device)
    # No bin is longer than this. Shorter ones repeat their last element.
    index = torch.minimum(start + torch.arange(length // size + 2, device=x.device), end - 1)
    shape = [*x.shape[:dim], size, -1, *x.shape[dim + 1 :]]
    return x.index_select(dim, index.flatten()).reshape(shape).max(dim + 1).values


def max_pool(x: Tensor, size: int) -> Tensor:
    # Width first: a tie then sends its gradient to the first maximum in reading order, as PyTorch does.
    return _max_along(_max_along(x, 2, size), 1, size)


def average_pool(x: Tensor, size: int) -> Tensor:
    rows, columns = (average_matrix(length, size, x.device, x.dtype) for length in x.shape[1:3])
    return along_width(columns, along_height(rows, x))


def patch_sample(x: Tensor, size: int, pooling: str) -> Tensor:
    if pooling == 'max':
        return max_pool(x, size)
    return average_pool(x, size) if pooling == 'avg' else max_pool(x, size) + average_pool(x, size)


def resize(x: Tensor, height: int, width: int) -> Tensor:
    rows = bilinear_matrix(x.shape[1], height, x.device, x.dtype)
    columns = bilinear_matrix(x.shape[2], width, x.device, x.dtype)
    return along_height(rows, along_width(columns, x))
