"""The CCF-FFN (Eq. 3). Its norms, GELUs and depthwise convolution take two kernels forward and three backward."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..lean import ffn as lean
from ..recompute import Chain, recomputing_ffn
from ..weights import FFNWeights
from . import norm
from .common import ceil_div, divide_work, kernel, launch
from .norm import load_row, normal_cdf, standardise

# The tile of the convolution's backward kernel.
_BACKWARD_PIXELS = 16
_BACKWARD_CHANNELS = 64


@triton.jit
def _load_neighbour(
    ptr: tl.tensor,
    y: tl.tensor,
    x: tl.tensor,
    mask: tl.tensor,
    height: int,
    width: int,
    DOWN: tl.constexpr,
    RIGHT: tl.constexpr,
    C: tl.constexpr,
) -> tl.tensor:
    """Load the pixels that lie ``DOWN`` rows and ``RIGHT`` columns from those at ``ptr``, or zeros beyond the edge."""
    in_image = (y + DOWN >= 0) & (y + DOWN < height) & (x + RIGHT >= 0) & (x + RIGHT < width)
    return tl.load(ptr + (DOWN * width + RIGHT) * C, mask & in_image[:, None], 0.0).to(tl.float32)


@kernel('pixels', 'height', 'width')
def _conv_norm_gelu_kernel(
    conv_in_ptr: tl.tensor,
    taps_ptr: tl.tensor,
    conv_bias_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    conv_out_ptr: tl.tensor,
    out_ptr: tl.tensor,
    pixels: int,
    height: int,
    width: int,
    C: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Each program convolves ``ROWS`` pixels, and applies the second norm and GELU. The taps are ``(9, C)``."""
    pixel = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    y = pixel // width % height
    x = pixel % width
    channel = tl.arange(0, BLOCK)
    channel_mask = channel < C
    offset = pixel.to(tl.int64)[:, None] * C + channel[None, :]
    mask = (pixel < pixels)[:, None] & channel_mask[None, :]
    conv_out = tl.zeros((ROWS, BLOCK), tl.float32) + load_row(conv_bias_ptr + channel, channel_mask)
    for tap in tl.static_range(9):
        neighbour = _load_neighbour(conv_in_ptr + offset, y, x, mask, height, width, tap // 3 - 1, tap % 3 - 1, C)
        conv_out += neighbour * load_row(taps_ptr + tap * C + channel, channel_mask)
    conv_out = conv_out.to(out_ptr.dtype.element_ty)  # rounded as the backward pass will read it
    if conv_out_ptr is not None:
        tl.store(conv_out_ptr + offset, conv_out, mask)
    xhat, mean, rstd = standardise(conv_out.to(tl.float32), channel_mask, C)
    out = xhat * load_row(weight_ptr + channel, channel_mask) + load_row(bias_ptr + channel, channel_mask)
    tl.store(out_ptr + offset, out * normal_cdf(out), mask)


@kernel('pixels', 'height', 'width', 'steps')
def _conv_backward_kernel(
    hidden_ptr: tl.tensor,
    stats_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    taps_ptr: tl.tensor,
    dconv_out_ptr: tl.tensor,
    dconv_in_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    pixels: int,
    height: int,
    width: int,
    steps: int,
    C: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Compute the gradients of the convolution's input and of its taps, reading each neighbour once for both.

    The convolution's input is recomputed from ``hidden`` and the statistics of the first norm.
    """
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    channel_mask = channel < C
    weight = load_row(weight_ptr + channel, channel_mask)
    bias = load_row(bias_ptr + channel, channel_mask)
    zero = tl.zeros((ROWS, BLOCK), tl.float32)
    dtaps = (zero,) * 9
    for step in range(steps):
        pixel = (tl.program_id(0) * steps + step) * ROWS + tl.arange(0, ROWS)
        y = pixel // width % height
        x = pixel % width
        offset = pixel.to(tl.int64)[:, None] * C + channel[None, :]
        mask = (pixel < pixels)[:, None] & channel_mask[None, :]
        mean = tl.load(stats_ptr + 2 * pixel, pixel < pixels, 0.0)[:, None]
        rstd = tl.load(stats_ptr + 2 * pixel + 1, pixel < pixels, 0.0)[:, None]
        conv_in = (tl.load(hidden_ptr + offset, mask, 0.0).to(tl.float32) - mean) * rstd * weight + bias
        conv_in *= normal_cdf(conv_in)
        dconv_in = zero
        new_dtaps = dtaps[:0]  # Triton's tuples cannot be changed in place, so each step builds a new one
        for tap in tl.static_range(9):
            neighbour = _load_neighbour(dconv_out_ptr + offset, y, x, mask, height, width, 1 - tap // 3, 1 - tap % 3, C)
            dconv_in += neighbour * load_row(taps_ptr + tap * C + channel, channel_mask)
            new_dtaps += (dtaps[tap] + neighbour * conv_in,)  # type: ignore[assignment]
        dtaps = new_dtaps  # type: ignore[assignment]
        tl.store(dconv_in_ptr + offset, dconv_in, mask)
    for tap in tl.static_range(9):
        sum_ptr = sums_ptr + (tl.program_id(0).to(tl.int64) * C + channel) * 9 + tap
        tl.store(sum_ptr, tl.sum(dtaps[tap], 0), channel_mask)


def _chain_forward(hidden: Tensor, weights: FFNWeights, save: bool) -> tuple[Tensor, tuple[Any, ...]]:
    batch, height, width, channels = hidden.shape
    pixels = batch * height * width
    conv_in = torch.empty_like(hidden)
    conv_out = torch.empty_like(hidden) if save else None
    stats = hidden.new_empty(pixels, 2, dtype=torch.float32) if save else None
    taps = weights.dwconv_weight.reshape(channels, 9).t().contiguous()
    norm.forward(hidden, weights.norm1_weight, weights.norm1_bias, conv_in, gelu=True, stats=stats)

    out = hidden  # its memory is reused
    constants = norm.tiling(channels)
    grid = (ceil_div(pixels, constants['ROWS']),)
    inputs = (conv_in, taps, weights.dwconv_bias, weights.norm2_weight, weights.norm2_bias)
    launch(_conv_norm_gelu_kernel, grid, *inputs, conv_out, out, pixels, height, width, **constants)
    return out, (conv_out, stats, taps)


def _conv_backward(
    hidden: Tensor, stats: Tensor, weights: FFNWeights, taps: Tensor, dconv_out: Tensor, dconv_in: Tensor
) -> Tensor:
    """Write the gradient of the convolution's input to ``dconv_in``, and return the partial sums of its weight's."""
    batch, height, width, channels = hidden.shape
    pixels = batch * height * width
    channel_tiles = ceil_div(channels, _BACKWARD_CHANNELS)
    programs, steps = divide_work(ceil_div(pixels, _BACKWARD_PIXELS), channel_tiles)
    sums = hidden.new_empty(programs, channels, 1, 3, 3, dtype=torch.float32)
    tensors = (hidden, stats, weights.norm1_weight, weights.norm1_bias, taps, dconv_out, dconv_in, sums)
    constants = dict(C=channels, BLOCK=_BACKWARD_CHANNELS, ROWS=_BACKWARD_PIXELS)
    launch(_conv_backward_kernel, (programs, channel_tiles), *tensors, pixels, height, width, steps, **constants)
    return sums


def _chain_backward(dout: Tensor, hidden: Tensor, saved: tuple[Tensor, ...], weights: FFNWeights) -> tuple[Tensor, ...]:
    conv_out, stats, taps = saved
    out = torch.empty_like(hidden)
    sums = norm.new_partial_sums(hidden, kernels=2)
    dconv_out = norm.backward(conv_out, weights.norm2_weight, weights.norm2_bias, dout, gelu=True, sums=sums[1], y=out)
    dconv_in = dout  # its memory is reused
    conv_sums = _conv_backward(hidden, stats, weights, taps, dconv_out, dconv_in)
    del dconv_out  # to free its memory
    dhidden = norm.backward(hidden, weights.norm1_weight, weights.norm1_bias, dconv_in, gelu=True, sums=sums[0])

    norm1_totals, norm2_totals = sums.sum(1)
    *dnorm1, dfc1_bias = norm1_totals
    *dnorm2, dconv_bias = norm2_totals
    return out, dhidden, dfc1_bias, *dnorm1, conv_sums.sum(0), dconv_bias, *dnorm2


CHAIN = Chain(_chain_forward, _chain_backward)


def is_supported(x: Tensor, weights: FFNWeights) -> bool:
    """Say whether the kernels can take this feature map."""
    channels = weights.fc1_bias.numel()
    offset_to_next_row = (x.shape[2] + 1) * channels  # the kernels compute it in 32 bits
    return channels <= norm.MAX_CHANNELS and offset_to_next_row < 2**31


def ccf_ffn(x: Tensor, weights: FFNWeights) -> Tensor:
    """Compute the FFN of a ``(B, H, W, C)`` feature map, without the residual."""
    if not is_supported(x, weights):
        return lean.ccf_ffn(x, weights)
    return recomputing_ffn(x, weights, CHAIN)
