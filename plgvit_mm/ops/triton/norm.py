"""LayerNorm, optionally followed by a GELU. It computes in float32, whatever the type of the tensors."""

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from .. import layers
from ..lean import norm as lean
from ..precision import compute_dtype
from .common import ceil_div, divide_work, kernel, launch, next_power_of_two

MAX_CHANNELS = 8192  # a program holds all the channels of a pixel
EPS = tl.constexpr(layers.EPS)


@triton.jit
def _gaussian(x: tl.tensor) -> tl.tensor:
    """Return exp(-x² / 2)."""
    return tl.exp2(-0.7213475204444817 * x * x)


@triton.jit
def normal_cdf(x: tl.tensor) -> tl.tensor:
    """Return the normal distribution function, by formula 26.2.17 of Abramowitz and Stegun, to within 1e-7.

    Unlike ``erf``, it shares its exponential with the density, which the GELU's derivative needs.
    """
    t = 1 / (1 + 0.2316419 * tl.abs(x))
    polynomial = 0.127414796 + t * (-0.142248368 + t * (0.710706871 + t * (-0.726576013 + t * 0.530702715)))
    tail = _gaussian(x) * t * polynomial
    return tl.where(x > 0, 1 - tail, tail)


@triton.jit
def load_row(ptr: tl.tensor, channel_mask: tl.tensor) -> tl.tensor:
    """Load one value for each channel, as a float32 row that broadcasts over pixels."""
    return tl.load(ptr, channel_mask, 0.0).to(tl.float32)[None, :]


@triton.jit
def standardise(x: tl.tensor, channel_mask: tl.tensor, C: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return ``(x - mean) * rstd`` for each pixel, the mean, and ``rstd``, which is one over the standard deviation."""
    mean = tl.sum(x, 1) / C
    centred = tl.where(channel_mask[None, :], x - mean[:, None], 0.0)
    rstd = 1 / tl.sqrt(tl.sum(centred * centred, 1) / C + EPS)
    return centred * rstd[:, None], mean, rstd


@triton.jit
def standardise_backward(dxhat: tl.tensor, xhat: tl.tensor, rstd: tl.tensor, C: tl.constexpr) -> tl.tensor:
    """Return the gradient of the input of :func:`standardise`, from that of its output ``xhat``."""
    correction = (tl.sum(dxhat, 1)[:, None] + xhat * tl.sum(dxhat * xhat, 1)[:, None]) / C
    return (dxhat - correction) * rstd[:, None]


@triton.jit
def store_partial_sums(
    sums_ptr: tl.tensor, first: tl.tensor, second: tl.tensor, third: tl.tensor, channel: tl.tensor, C: tl.constexpr
) -> None:
    """Sum three tiles over their pixels, and store them in this program's three rows."""
    row_ptr = sums_ptr + tl.program_id(0).to(tl.int64) * 3 * C + channel
    tl.store(row_ptr, tl.sum(first, 0), channel < C)
    tl.store(row_ptr + C, tl.sum(second, 0), channel < C)
    tl.store(row_ptr + 2 * C, tl.sum(third, 0), channel < C)


@kernel('pixels')
def _forward_kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    y_ptr: tl.tensor,
    stats_ptr: tl.tensor,
    pixels: int,
    C: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    GELU: tl.constexpr,
) -> None:
    """Each program normalises ``ROWS`` pixels."""
    pixel = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    channel = tl.arange(0, BLOCK)
    channel_mask = channel < C
    offset = pixel[:, None] * C + channel[None, :]
    mask = (pixel < pixels)[:, None] & channel_mask[None, :]
    x = tl.load(x_ptr + offset, mask, 0.0).to(tl.float32)
    xhat, mean, rstd = standardise(x, channel_mask, C)
    y = xhat * load_row(weight_ptr + channel, channel_mask) + load_row(bias_ptr + channel, channel_mask)
    if GELU:
        y *= normal_cdf(y)
    tl.store(y_ptr + offset, y, mask)
    if stats_ptr is not None:
        tl.store(stats_ptr + 2 * pixel, mean, pixel < pixels)
        tl.store(stats_ptr + 2 * pixel + 1, rstd, pixel < pixels)


@kernel('pixels', 'steps')
def _backward_kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    dy_ptr: tl.tensor,
    dx_ptr: tl.tensor,
    y_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    pixels: int,
    steps: int,
    C: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    GELU: tl.constexpr,
) -> None:
    """Each program takes ``steps`` tiles of ``ROWS`` pixels, and sums the weights' gradients over them."""
    program = tl.program_id(0).to(tl.int64)
    channel = tl.arange(0, BLOCK)
    channel_mask = channel < C
    weight = load_row(weight_ptr + channel, channel_mask)
    bias = load_row(bias_ptr + channel, channel_mask)
    dweight = tl.zeros((ROWS, BLOCK), tl.float32)
    dbias = tl.zeros((ROWS, BLOCK), tl.float32)
    dx_sum = tl.zeros((ROWS, BLOCK), tl.float32)
    for step in range(steps):
        pixel = (program * steps + step) * ROWS + tl.arange(0, ROWS)
        offset = pixel[:, None] * C + channel[None, :]
        mask = (pixel < pixels)[:, None] & channel_mask[None, :]
        x = tl.load(x_ptr + offset, mask, 0.0).to(tl.float32)
        xhat, mean, rstd = standardise(x, channel_mask, C)
        dy = tl.load(dy_ptr + offset, mask, 0.0).to(tl.float32)
        if GELU:
            y = xhat * weight + bias
            cdf = normal_cdf(y)
            dy *= cdf + y * 0.3989422804014327 * _gaussian(y)  # the constant is 1 / sqrt(2π)
            if y_ptr is not None:
                tl.store(y_ptr + offset, y * cdf, mask)
        dx = standardise_backward(dy * weight, xhat, rstd, C)
        tl.store(dx_ptr + offset, dx, mask)
        dweight += dy * xhat
        dbias += dy
        dx_sum += dx
    store_partial_sums(sums_ptr, dweight, dbias, dx_sum, channel, C)


@cache
def tiling(channels: int) -> dict[str, Any]:
    """Return the constants of a kernel whose tile is ``ROWS`` whole pixels, with 16 values for each thread."""
    block = next_power_of_two(channels)
    rows = max(1, 2048 // block)
    return dict(C=channels, BLOCK=block, ROWS=rows, num_warps=rows * block // 512)


def forward(x: Tensor, weight: Tensor, bias: Tensor, y: Tensor, gelu: bool, stats: Tensor | None = None) -> None:
    """Write the output to ``y``, and each pixel's mean and ``rstd`` to ``stats``. All tensors must be contiguous."""
    constants = tiling(x.shape[-1])
    pixels = x.numel() // x.shape[-1]
    grid = (ceil_div(pixels, constants['ROWS']),)
    launch(_forward_kernel, grid, x, weight, bias, y, stats, pixels, GELU=gelu, **constants)


def new_partial_sums(x: Tensor, kernels: int) -> Tensor:
    """Allocate ``(kernels, programs, 3, C)`` partial sums, for that many backward kernels on feature maps like x."""
    channels = x.shape[-1]
    tiles = ceil_div(x.numel() // channels, tiling(channels)['ROWS'])
    programs, _ = divide_work(tiles)
    return x.new_empty(kernels, programs, 3, channels, dtype=torch.float32)


def backward(
    x: Tensor, weight: Tensor, bias: Tensor, dy: Tensor, gelu: bool, sums: Tensor, y: Tensor | None = None
) -> Tensor:
    """Return the gradient of ``x``, and write the recomputed output of the GELU to ``y``.

    ``sums`` gets the partial sums of three gradients: of the weight, of the bias, and of a bias that was added to x.
    """
    constants = tiling(x.shape[-1])
    pixels = x.numel() // x.shape[-1]
    dx = torch.empty_like(x)
    programs, steps = divide_work(ceil_div(pixels, constants['ROWS']))
    launch(_backward_kernel, (programs,), x, weight, bias, dy, dx, y, sums, pixels, steps, GELU=gelu, **constants)
    return dx


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> Tensor:
        y = torch.empty_like(x, dtype=dtype)
        forward(x, weight, bias, y, gelu=False)
        ctx.save_for_backward(x, weight, bias)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight, bias = ctx.saved_tensors
        sums = new_partial_sums(x, kernels=1)[0]
        dx = backward(x, weight, bias, dy.contiguous(), gelu=False, sums=sums)
        dweight, dbias, _ = sums.sum(0)
        return dx, dweight, dbias, None


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Normalise a feature map. The result has the type of the weights."""
    if len(weight) > MAX_CHANNELS:
        return lean.layer_norm(x, weight, bias).to(weight.dtype)
    return _LayerNorm.apply(x.contiguous(), weight, bias, weight.dtype)


def layer_norm_for_matmul(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Normalise a feature map. The result has the type of the matrix multiplications that follow."""
    if len(weight) > MAX_CHANNELS:
        return lean.layer_norm_for_matmul(x, weight, bias)
    return _LayerNorm.apply(x.contiguous(), weight, bias, compute_dtype(x))
