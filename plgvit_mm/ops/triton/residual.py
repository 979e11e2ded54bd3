"""One kernel for a residual sum, its stochastic depth, the concatenation of two branches, and the norm after it."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..weights import NormWeights
from .common import ceil_div, divide_work, kernel, launch
from .norm import load_row, standardise, standardise_backward, store_partial_sums, tiling


class Halves(NamedTuple):
    """A feature map as two contiguous halves of its channels. Without ``second``, ``first`` has all the channels."""

    first: Tensor
    second: Tensor | None = None


class DropPath(NamedTuple):
    """Stochastic depth: ``keep`` is 1 or 0 for each image, and ``scale`` multiplies the branches that are kept."""

    keep: Tensor | None = None
    scale: float = 1.0


NO_DROP_PATH = DropPath()


class NormGradient(NamedTuple):
    """What the backward pass needs of the norm after a residual sum: its input, its weight, its output's gradient."""

    x: Tensor
    weight: Tensor
    dy: Halves


@triton.jit
def _load_halves(
    first_ptr: tl.tensor, second_ptr: tl.tensor, pixel: tl.tensor, channel: tl.tensor, mask: tl.tensor, C: tl.constexpr
) -> tl.tensor:
    """Load a tile of :class:`Halves` as if they were concatenated."""
    if second_ptr is None:
        value = tl.load(first_ptr + pixel[:, None] * C + channel[None, :], mask, 0.0)
    else:
        offset = pixel[:, None] * (C // 2) + channel[None, :]
        in_first = (channel < C // 2)[None, :]
        in_second = (channel >= C // 2)[None, :]
        first = tl.load(first_ptr + offset, mask & in_first, 0.0)
        second = tl.load(second_ptr + offset - C // 2, mask & in_second, 0.0)
        value = tl.where(in_first, first, second)
    return value.to(tl.float32)


@triton.jit
def _drop_path(x: tl.tensor, keep_ptr: tl.tensor, scale: float, pixel: tl.tensor, pixels: int, area: int) -> tl.tensor:
    """Apply stochastic depth to a tile. ``area`` is the number of pixels in one image."""
    if keep_ptr is not None:
        keep = tl.load(keep_ptr + pixel.to(tl.int32) // area, pixel < pixels, 0.0).to(tl.float32)
        x *= (scale * keep)[:, None]
    return x


@kernel('pixels', 'area')
def _forward_kernel(
    x_ptr: tl.tensor,
    first_ptr: tl.tensor,
    second_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    total_ptr: tl.tensor,
    y_ptr: tl.tensor,
    keep_ptr: tl.tensor,
    scale: float,
    pixels: int,
    area: int,
    C: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Compute ``total = x + drop_path(branch)``, and ``y = norm(total)`` if there is a ``y``."""
    pixel = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    channel = tl.arange(0, BLOCK)
    channel_mask = channel < C
    offset = pixel[:, None] * C + channel[None, :]
    mask = (pixel < pixels)[:, None] & channel_mask[None, :]
    branch = _load_halves(first_ptr, second_ptr, pixel, channel, mask, C)
    branch = _drop_path(branch, keep_ptr, scale, pixel, pixels, area)
    x = tl.load(x_ptr + offset, mask, 0.0).to(tl.float32)
    total = (x + branch).to(total_ptr.dtype.element_ty)
    tl.store(total_ptr + offset, total, mask)
    if y_ptr is not None:
        xhat, mean, rstd = standardise(total.to(tl.float32), channel_mask, C)
        y = xhat * load_row(weight_ptr + channel, channel_mask) + load_row(bias_ptr + channel, channel_mask)
        tl.store(y_ptr + offset, y, mask)


@kernel('pixels', 'area', 'steps')
def _backward_kernel(
    dtotal_ptr: tl.tensor,
    total_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    dy_first_ptr: tl.tensor,
    dy_second_ptr: tl.tensor,
    dx_ptr: tl.tensor,
    dbranch_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    keep_ptr: tl.tensor,
    scale: float,
    pixels: int,
    area: int,
    steps: int,
    C: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Add the gradient through the norm, if there is one, and pass the result to the branch, if there is one."""
    program = tl.program_id(0).to(tl.int64)
    channel = tl.arange(0, BLOCK)
    channel_mask = channel < C
    dweight = tl.zeros((ROWS, BLOCK), tl.float32)
    dbias = tl.zeros((ROWS, BLOCK), tl.float32)
    dbranch_sum = tl.zeros((ROWS, BLOCK), tl.float32)
    for step in range(steps):
        pixel = (program * steps + step) * ROWS + tl.arange(0, ROWS)
        offset = pixel[:, None] * C + channel[None, :]
        mask = (pixel < pixels)[:, None] & channel_mask[None, :]
        dx = tl.load(dtotal_ptr + offset, mask, 0.0).to(tl.float32)
        if total_ptr is not None:
            dy = _load_halves(dy_first_ptr, dy_second_ptr, pixel, channel, mask, C)
            total = tl.load(total_ptr + offset, mask, 0.0).to(tl.float32)
            xhat, mean, rstd = standardise(total, channel_mask, C)
            dx += standardise_backward(dy * load_row(weight_ptr + channel, channel_mask), xhat, rstd, C)
            tl.store(dx_ptr + offset, dx, mask)
            dweight += dy * xhat
            dbias += dy
        if dbranch_ptr is not None:
            dbranch = _drop_path(dx, keep_ptr, scale, pixel, pixels, area)
            tl.store(dbranch_ptr + offset, dbranch, mask)
            dbranch_sum += dbranch
    store_partial_sums(sums_ptr, dweight, dbias, dbranch_sum, channel, C)


def add(x: Tensor, branch: Halves, drop_path: DropPath) -> Tensor:
    """Return ``x + drop_path(branch)``."""
    return _launch_forward(x, branch, drop_path, weight=None, bias=None, y=None)


def add_and_norm(x: Tensor, branch: Halves, drop_path: DropPath, norm: NormWeights) -> tuple[Tensor, Tensor]:
    """Return ``x + drop_path(branch)``, and the norm of that sum in the type of the branch."""
    y = torch.empty_like(x, dtype=branch.first.dtype)
    total = _launch_forward(x, branch, drop_path, norm.weight, norm.bias, y)
    return total, y


def _launch_forward(
    x: Tensor, branch: Halves, drop_path: DropPath, weight: Tensor | None, bias: Tensor | None, y: Tensor | None
) -> Tensor:
    batch, height, width, channels = x.shape
    area = height * width
    pixels = batch * area
    total = torch.empty_like(x)
    constants = tiling(channels)
    grid = (ceil_div(pixels, constants['ROWS']),)
    launch(_forward_kernel, grid, x, *branch, weight, bias, total, y, *drop_path, pixels, area, **constants)
    return total


def backward(
    dtotal: Tensor,
    sums: Tensor,
    norm: NormGradient | None = None,
    dbranch: Tensor | None = None,
    drop_path: DropPath = NO_DROP_PATH,
) -> Tensor:
    """Return the whole gradient of a residual sum.

    Args:
        dtotal: The gradient that reaches the sum along the residual connection.
        sums: Gets partial sums of the gradients of the norm's weight, the norm's bias and the branch's last bias.
        norm: The norm that reads the sum, if any. The gradient through it is added.
        dbranch: Gets the gradient of the branch, if it is given.
        drop_path: The stochastic depth that the forward pass applied to the branch.
    """
    batch, height, width, channels = dtotal.shape
    area = height * width
    pixels = batch * area
    constants = tiling(channels)
    programs, steps = divide_work(ceil_div(pixels, constants['ROWS']))
    norm_tensors: tuple[Tensor | None, ...]
    if norm is None:
        dx = dtotal
        norm_tensors = (None, None, None, None)
    else:
        dx = torch.empty_like(dtotal)
        norm_tensors = (norm.x, norm.weight, *norm.dy)
    tensors = (*norm_tensors, dx, dbranch, sums)
    launch(_backward_kernel, (programs,), dtotal, *tensors, *drop_path, pixels, area, steps, **constants)
    return dx
