"""Adaptive pooling to the square global window, and bilinear resizing from it.

Both backward passes gather their terms instead of scattering them, so they need no atomics.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from .common import ceil_div, kernel, launch, pixel_rows

ROWS = tl.constexpr(32)  # the pixels in a tile
BLOCK = tl.constexpr(32)  # the channels in a tile


@kernel('height', 'width')
def _pool_forward_kernel(
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    argmax_ptr: tl.tensor,
    height: int,
    width: int,
    STRIDE: tl.constexpr,
    C: tl.constexpr,
    SIZE: tl.constexpr,
    AVERAGE: tl.constexpr,
) -> None:
    """Each program reads one bin, once for both its average and its maximum.

    ``argmax`` gets the first maximum in reading order, as in PyTorch. Without it, no maximum is added.
    """
    cell = tl.program_id(0)
    i = cell // SIZE % SIZE
    j = cell % SIZE
    top = i * height // SIZE
    left = j * width // SIZE
    columns = tl.cdiv((j + 1) * width, SIZE) - left
    count = (tl.cdiv((i + 1) * height, SIZE) - top) * columns
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    image_start = (cell // (SIZE * SIZE)).to(tl.int64) * height * width
    total = tl.zeros((ROWS, BLOCK), tl.float32)
    best = tl.full((ROWS, BLOCK), float('-inf'), tl.float32)
    best_pixel = tl.full((ROWS, BLOCK), 2**31 - 1, tl.int32)
    for start in range(0, count, ROWS):
        index = start + tl.arange(0, ROWS)[:, None]
        pixel = (top + index // columns) * width + left + index % columns
        mask = (index < count) & (channel < C)[None, :]
        x = tl.load(x_ptr + (image_start + pixel) * STRIDE + channel[None, :], mask, 0.0).to(tl.float32)
        total += x
        is_better = mask & (x > best)
        best = tl.where(is_better, x, best)
        best_pixel = tl.where(is_better, pixel, best_pixel)
    offset = cell.to(tl.int64) * C + channel
    out = tl.sum(total, 0) / count if AVERAGE else tl.zeros((BLOCK,), tl.float32)
    if argmax_ptr is not None:
        maximum = tl.max(best, 0)
        out += maximum
        argmax = tl.min(tl.where(best == maximum[None, :], best_pixel, 2**31 - 1), 0)
        tl.store(argmax_ptr + offset, argmax, channel < C)
    tl.store(out_ptr + offset, out, channel < C)


@kernel('height', 'width')
def _pool_backward_kernel(
    dout_ptr: tl.tensor,
    argmax_ptr: tl.tensor,
    dx_ptr: tl.tensor,
    height: int,
    width: int,
    C: tl.constexpr,
    SIZE: tl.constexpr,
    AVERAGE: tl.constexpr,
) -> None:
    """Each program writes part of a row, from the bins that contain each of its pixels."""
    row = tl.program_id(0) // tl.cdiv(width, ROWS)
    x = tl.program_id(0) % tl.cdiv(width, ROWS) * ROWS + tl.arange(0, ROWS)[:, None]
    y = row % height
    image = (row // height).to(tl.int64)
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    mask = (x < width) & (channel < C)
    dx = tl.zeros((ROWS, BLOCK), tl.float32)
    for i in range(y * SIZE // height, tl.cdiv((y + 1) * SIZE, height)):
        for step in range(SIZE // width + 2):
            j = x * SIZE // width + step
            in_bin = mask & (j * width < (x + 1) * SIZE)
            offset = ((image * SIZE + i) * SIZE + j) * C + channel
            dout = tl.load(dout_ptr + offset, in_bin, 0.0).to(tl.float32)
            if AVERAGE:
                bin_height = tl.cdiv((i + 1) * height, SIZE) - i * height // SIZE
                bin_width = tl.cdiv((j + 1) * width, SIZE) - j * width // SIZE
                dx += dout / (bin_height * bin_width)
            if argmax_ptr is not None:
                argmax = tl.load(argmax_ptr + offset, in_bin, -1)
                dx += tl.where(argmax == y * width + x, dout, 0.0)
    tl.store(dx_ptr + (row.to(tl.int64) * width + x) * C + channel, dx, mask)


def pool_forward(rows: Tensor, shape: Sequence[int], size: int, pooling: str) -> tuple[Tensor, Tensor | None]:
    """Pool the ``(pixels, C)`` rows of a feature map whose batch size, height and width are ``shape``.

    Returns:
        The ``(B, size, size, C)`` window, and the pixel of each maximum if the pooling has a maximum.
    """
    batch, height, width = shape
    channels = rows.shape[1]
    out = rows.new_empty(batch, size, size, channels)
    argmax = torch.empty_like(out, dtype=torch.int32) if 'max' in pooling else None
    grid = (batch * size * size, ceil_div(channels, BLOCK.value))
    constants = dict(STRIDE=rows.stride(0), C=channels, SIZE=size, AVERAGE='avg' in pooling)
    launch(_pool_forward_kernel, grid, rows, out, argmax, height, width, **constants)
    return out, argmax


def pool_backward(dout: Tensor, argmax: Tensor | None, shape: Sequence[int], size: int, pooling: str) -> Tensor:
    """Return the gradient of the feature map that :func:`pool_forward` read."""
    batch, height, width = shape
    channels = dout.shape[-1]
    dx = dout.new_empty(batch, height, width, channels)
    grid = (batch * height * ceil_div(width, ROWS.value), ceil_div(channels, BLOCK.value))
    constants = dict(C=channels, SIZE=size, AVERAGE='avg' in pooling)
    launch(_pool_backward_kernel, grid, dout, argmax, dx, height, width, **constants)
    return dx


class _PatchSample(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, size: int, pooling: str) -> Tensor:
        ctx.settings = (x.shape[:3], size, pooling)
        out, argmax = pool_forward(pixel_rows(x), *ctx.settings)
        ctx.save_for_backward(argmax)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor) -> Any:
        (argmax,) = ctx.saved_tensors
        return pool_backward(dout.contiguous(), argmax, *ctx.settings), None, None


def patch_sample(x: Tensor, size: int, pooling: str) -> Tensor:
    """Pool a ``(B, H, W, C)`` feature map to ``size`` × ``size``."""
    return _PatchSample.apply(x, size, pooling)


@triton.jit
def _source_position(index: tl.tensor, length: int, SIZE: tl.constexpr) -> tl.tensor:
    """Return where the centre of an output pixel lies in the window, along one axis."""
    return tl.minimum(tl.maximum((index + 0.5) * SIZE / length - 0.5, 0.0), SIZE - 1.0)


@kernel('pixels', 'height', 'width')
def _resize_forward_kernel(
    x_ptr: tl.tensor, out_ptr: tl.tensor, pixels: int, height: int, width: int, C: tl.constexpr, SIZE: tl.constexpr
) -> None:
    """Each program interpolates ``ROWS`` output pixels, each from the four cells of the window around it."""
    pixel = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    mask = (pixel < pixels) & (channel < C)
    image = (pixel // (height * width)).to(tl.int64)
    y = _source_position(pixel // width % height, height, SIZE)
    x = _source_position(pixel % width, width, SIZE)
    out = tl.zeros((ROWS, BLOCK), tl.float32)
    for corner in tl.static_range(4):
        i = y.to(tl.int32) + corner // 2
        j = x.to(tl.int32) + corner % 2
        value = tl.load(x_ptr + ((image * SIZE + i) * SIZE + j) * C + channel, mask & (i < SIZE) & (j < SIZE), 0.0)
        out += (1 - tl.abs(y - i)) * (1 - tl.abs(x - j)) * value.to(tl.float32)
    tl.store(out_ptr + pixel.to(tl.int64) * C + channel, out, mask)


@triton.jit
def _output_range(index: tl.tensor, length: int, SIZE: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return the first output pixel that a cell of the window can affect along one axis, and the number of them."""
    first = tl.maximum(2 * index - 1, 0) * length // (2 * SIZE)
    end = tl.minimum(tl.cdiv((2 * index + 3) * length, 2 * SIZE), length)
    return first, end - first


@kernel('height', 'width')
def _resize_backward_kernel(
    dout_ptr: tl.tensor,
    dx_ptr: tl.tensor,
    height: int,
    width: int,
    STRIDE: tl.constexpr,
    C: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    """Each program sums the gradient of one cell of the window, over the output pixels that it affects."""
    cell = tl.program_id(0)
    i = cell // SIZE % SIZE
    j = cell % SIZE
    top, rows = _output_range(i, height, SIZE)
    left, columns = _output_range(j, width, SIZE)
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    image_start = (cell // (SIZE * SIZE)).to(tl.int64) * height * width
    total = tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(0, rows * columns, ROWS):
        index = start + tl.arange(0, ROWS)[:, None]
        y = top + index // columns
        x = left + index % columns
        y_weight = tl.maximum(1 - tl.abs(_source_position(y, height, SIZE) - i), 0.0)
        x_weight = tl.maximum(1 - tl.abs(_source_position(x, width, SIZE) - j), 0.0)
        mask = (index < rows * columns) & (channel < C)[None, :]
        dout = tl.load(dout_ptr + (image_start + y * width + x) * STRIDE + channel[None, :], mask, 0.0)
        total += y_weight * x_weight * dout.to(tl.float32)
    tl.store(dx_ptr + cell.to(tl.int64) * C + channel, tl.sum(total, 0), channel < C)


def resize_forward(x: Tensor, height: int, width: int) -> Tensor:
    """Resize a contiguous square window to ``(B, height, width, C)``."""
    batch, size, _, channels = x.shape
    out = x.new_empty(batch, height, width, channels)
    pixels = batch * height * width
    grid = (ceil_div(pixels, ROWS.value), ceil_div(channels, BLOCK.value))
    launch(_resize_forward_kernel, grid, x, out, pixels, height, width, C=channels, SIZE=size)
    return out


def resize_backward(dout_rows: Tensor, shape: Sequence[int], size: int) -> Tensor:
    """Return the window's gradient, from the ``(pixels, C)`` gradient of an output with this ``(B, H, W)`` shape."""
    batch, height, width = shape
    channels = dout_rows.shape[1]
    dx = dout_rows.new_empty(batch, size, size, channels)
    grid = (batch * size * size, ceil_div(channels, BLOCK.value))
    constants = dict(STRIDE=dout_rows.stride(0), C=channels, SIZE=size)
    launch(_resize_backward_kernel, grid, dout_rows, dx, height, width, **constants)
    return dx


class _Resize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, height: int, width: int) -> Tensor:
        ctx.size = x.shape[1]
        return resize_forward(x.contiguous(), height, width)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor) -> Any:
        return resize_backward(pixel_rows(dout), dout.shape[:3], ctx.size), None, None


def resize(x: Tensor, height: int, width: int) -> Tensor:
    """Resize a square ``(B, size, size, C)`` window bilinearly."""
    return _Resize.apply(x, height, width)
