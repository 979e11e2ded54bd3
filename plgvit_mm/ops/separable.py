"""Adaptive pooling and bilinear resizing of ``(B, H, W, C)`` feature maps, one axis at a time.

The values equal PyTorch's. Written as matrix multiplications and gathers, they also have a deterministic backward
pass, and export to ONNX with a dynamic height and width.
"""

import torch
from torch import Tensor


def _bins(length: int, size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the first index of each adaptive bin and the index after its last, as ``(size, 1)`` columns."""
    index = torch.arange(size, device=device)[:, None]
    start = index * length // size
    end = ((index + 1) * length + size - 1) // size
    return start, end


def average_matrix(length: int, size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return the ``(size, length)`` matrix that averages over adaptive bins."""
    start, end = _bins(length, size, device)
    position = torch.arange(length, device=device)
    exact_dtype = torch.promote_types(dtype, torch.float32)
    in_bin = ((position >= start) & (position < end)).to(exact_dtype)
    return (in_bin / (end - start)).to(dtype)


def bilinear_matrix(length: int, size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return the ``(size, length)`` matrix that interpolates linearly between pixel centres."""
    exact_dtype = torch.promote_types(dtype, torch.float32)
    position = torch.arange(length, device=device).to(exact_dtype)
    index = torch.arange(size, device=device).to(exact_dtype)[:, None]
    centre = (index + 0.5) * length / size - 0.5
    centre = torch.minimum(centre.clamp(min=0), position[-1])
    return (1 - (centre - position).abs()).clamp(min=0).to(dtype)


def along_height(matrix: Tensor, x: Tensor) -> Tensor:
    """Multiply each column of a feature map by a ``(new height, H)`` matrix."""
    batch, height, width, channels = x.shape
    out = torch.bmm(matrix.expand(batch, -1, -1), x.reshape(batch, height, width * channels))
    return out.reshape(batch, -1, width, channels)


def along_width(matrix: Tensor, x: Tensor) -> Tensor:
    """Multiply each row of a feature map by a ``(new width, W)`` matrix."""
    batch, height, width, channels = x.shape
    out = torch.bmm(matrix.expand(batch * height, -1, -1), x.reshape(batch * height, width, channels))
    return out.reshape(batch, height, -1, channels)


def bin_indices(length: int, size: int, device: torch.device) -> Tensor:
    """Return the indices in each of ``size`` adaptive bins, as one row each. A shorter bin repeats its last index."""
    start, end = _bins(length, size, device)
    longest_bin = length // size + 2
    return torch.minimum(start + torch.arange(longest_bin, device=device), end - 1)


def _max_along(x: Tensor, dim: int, size: int) -> Tensor:
    index = bin_indices(x.shape[dim], size, x.device)
    shape = [*x.shape[:dim], size, -1, *x.shape[dim + 1 :]]
    bins = x.index_select(dim, index.flatten()).reshape(shape)
    return bins.max(dim + 1).values


def max_pool(x: Tensor, size: int) -> Tensor:
    """Max-pool a feature map to ``size`` × ``size``."""
    # With the width first, a tie sends its gradient to the first maximum in reading order, as in PyTorch.
    x = _max_along(x, 2, size)
    return _max_along(x, 1, size)


def average_pool(x: Tensor, size: int) -> Tensor:
    """Average-pool a feature map to ``size`` × ``size``."""
    rows = average_matrix(x.shape[1], size, x.device, x.dtype)
    columns = average_matrix(x.shape[2], size, x.device, x.dtype)
    return along_width(columns, along_height(rows, x))


def patch_sample(x: Tensor, size: int, pooling: str) -> Tensor:
    """Pool a feature map to ``size`` × ``size``, by ``'max'``, ``'avg'`` or their sum, ``'max+avg'``."""
    if pooling == 'max':
        return max_pool(x, size)
    if pooling == 'avg':
        return average_pool(x, size)
    return max_pool(x, size) + average_pool(x, size)


def resize(x: Tensor, height: int, width: int) -> Tensor:
    """Resize a feature map bilinearly, with ``align_corners=False``."""
    rows = bilinear_matrix(x.shape[1], height, x.device, x.dtype)
    columns = bilinear_matrix(x.shape[2], width, x.device, x.dtype)
    return along_height(rows, along_width(columns, x))
