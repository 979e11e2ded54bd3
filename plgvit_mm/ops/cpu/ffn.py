"""The CCF-FFN (Eq. 3) through the kernels of ``ffn.c``."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..lean import ffn as lean
from ..recompute import Chain
from ..weights import FFNWeights
from .library import LANES, call_kernel, float_zeros, worker_count

# These are as in ffn.c. The kernels take all weights as the rows of one matrix, and return their gradients likewise.
_GROUP = 8
_GAP = 16
_NORM1_ROWS = slice(0, 2)
_FILTER_ROWS = slice(2, 11)
_BIAS_AND_NORM2_ROWS = slice(11, 14)
_WEIGHT_ROWS = 14
_INPUT_SUM_ROW = 14  # only the gradients have this row

_MIN_ROWS_PER_WORKER = 4  # each worker also computes the rows around its own


class Gradients(NamedTuple):
    """The results of :func:`kernel_backward`."""

    out: Tensor | None  # the recomputed output, if there are norms
    dx: Tensor
    dconv_weight: Tensor
    rows: Tensor  # the gradient of the packed weights, followed by the sum of dx over all pixels


def ccf_ffn(x: Tensor, weights: FFNWeights) -> Tensor:
    """Compute the FFN of a ``(B, H, W, C)`` feature map, without the residual."""
    if len(weights.fc1_bias) % LANES:
        return lean.ccf_ffn(x, weights)
    return lean.ccf_ffn(x, weights, _CHAIN)


def pack_filter(conv_weight: Tensor) -> Tensor:
    """Return the kernels' matrix of weights, with only the rows of the depthwise filter filled in."""
    channels = len(conv_weight)
    packed = float_zeros(_WEIGHT_ROWS, channels)
    packed[_FILTER_ROWS] = conv_weight.reshape(channels, 9).t()
    return packed


def kernel_forward(x: Tensor, packed: Tensor, with_norms: bool) -> Tensor:
    """Apply norm, GELU, convolution, norm and GELU, or without the norms only the convolution and the last GELU."""
    out = torch.empty_like(x)
    workers, scratch = _plan(x, packed, rings=1, groups=1)
    call_kernel('chain_forward', workers, scratch, x, packed, out, *x.shape, with_norms)
    return out


def kernel_backward(dout: Tensor, x: Tensor, packed: Tensor, with_norms: bool) -> Gradients:
    """Compute the backward pass of :func:`kernel_forward`."""
    workers, scratch = _plan(x, packed, rings=3, groups=2)
    out = torch.empty_like(x) if with_norms else None
    dx = torch.empty_like(x)
    sums = float_zeros(workers, 2, _WEIGHT_ROWS + 1, x.shape[3])
    call_kernel('chain_backward', workers, scratch, x, packed, dout.contiguous(), out, dx, sums, *x.shape, with_norms)
    rows = sums[:, 0].sum(0)  # a worker's second set of sums is from its neighbours' rows
    dconv_weight = rows[_FILTER_ROWS].t().contiguous().view(-1, 1, 3, 3)
    return Gradients(out, dx, dconv_weight, rows)


def _plan(x: Tensor, packed: Tensor, rings: int, groups: int) -> tuple[int, Tensor]:
    """Return the number of workers, and scratch memory for that many ring buffers and groups of pixels each."""
    batch, height, width, channels = x.shape
    if packed.shape[1] != channels:
        raise ValueError(f'A filter of {packed.shape[1]} channels cannot take a feature map of {channels}.')
    workers = worker_count(batch * height // _MIN_ROWS_PER_WORKER)
    pixels = rings * 3 * (width + 2) + groups * _GROUP
    return workers, packed.new_empty(workers, pixels, channels + _GAP)


def _chain_forward(hidden: Tensor, weights: FFNWeights, save: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
    packed = pack_filter(weights.dwconv_weight)
    vectors = torch.stack(
        [weights.norm1_weight, weights.norm1_bias, weights.dwconv_bias, weights.norm2_weight, weights.norm2_bias]
    )
    packed[_NORM1_ROWS], packed[_BIAS_AND_NORM2_ROWS] = vectors.split([2, 3])
    out = kernel_forward(hidden, packed, with_norms=True)
    saved = (hidden, packed) if save else ()
    return out, saved


def _chain_backward(dout: Tensor, hidden: Tensor, saved: tuple[Tensor, ...], weights: FFNWeights) -> tuple[Tensor, ...]:
    _, packed = saved
    out, dhidden, dconv_weight, rows = kernel_backward(dout, hidden, packed, with_norms=True)
    assert out is not None
    dfc1_bias = rows[_INPUT_SUM_ROW]
    return out, dhidden, dfc1_bias, *rows[_NORM1_ROWS], dconv_weight, *rows[_BIAS_AND_NORM2_ROWS]


_CHAIN = Chain(_chain_forward, _chain_backward, saves_hidden=True, band_factor=3)
