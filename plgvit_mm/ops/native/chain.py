"""The FFN, and the start of a downsampling block, through ``chain.c``."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .. import ffn_lean, gating
from ..ffn import FFNWeights
from ..precision import compute_dtype
from .library import LANES, call, floats, workers_for

_GROUP, _GAP, _TAPS, _WEIGHTS = 8, 16, slice(2, 11), 14  # as in chain.c


def _packed(taps: Tensor, *vectors: Tensor) -> Tensor:
    """``vectors`` are the first norm's two, the filter's bias, and the second norm's two."""
    rows = floats(_WEIGHTS, len(taps))
    rows[_TAPS] = taps.reshape(len(taps), 9).t()
    if vectors:
        rows[:2], rows[-3:] = torch.stack(vectors).split([2, 3])
    return rows


def _work(x: Tensor, weights: Tensor, rings: int) -> tuple[int, Tensor]:
    """The number of workers, and their scratch. Each also computes the rows around its own."""
    batch, height, width, channels = x.shape
    if weights.shape[1] != channels:
        raise ValueError(f'A filter of {weights.shape[1]} channels cannot take a map of {channels}.')
    workers = workers_for(batch * height // 4)
    return workers, weights.new_empty(workers, rings * 3 * (width + 2) + min(rings, 2) * _GROUP, channels + _GAP)


def _forward(x: Tensor, weights: Tensor, normed: bool) -> Tensor:
    out = torch.empty_like(x)
    call('chain_forward', *_work(x, weights, 1), x, weights, out, *x.shape, normed)
    return out


def _backward(dout: Tensor, x: Tensor, weights: Tensor, normed: bool) -> tuple[Any, Tensor, Tensor, Tensor]:
    """The output again if ``normed``; then the gradients of ``x``, the filter, and all rows of the weights."""
    workers, scratch = _work(x, weights, 3)
    out, dx = torch.empty_like(x) if normed else None, torch.empty_like(x)
    sums = floats(workers, 2, _WEIGHTS + 1, x.shape[3])
    call('chain_backward', workers, scratch, x, weights, dout.contiguous(), out, dx, sums, *x.shape, normed)
    rows = sums[:, 0].sum(0)
    return out, dx, rows[_TAPS].t().contiguous().view(-1, 1, 3, 3), rows


def _ffn_forward(hidden: Tensor, w: FFNWeights, keep: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
    weights = _packed(w.dwconv_weight, w.norm1_weight, w.norm1_bias, w.dwconv_bias, w.norm2_weight, w.norm2_bias)
    return _forward(hidden, weights, True), (hidden, weights) if keep else ()


def _ffn_backward(dout: Tensor, hidden: Tensor, kept: tuple[Tensor, ...], w: FFNWeights) -> tuple[Tensor, ...]:
    out, dhidden, dtaps, rows = _backward(dout, hidden, kept[1], True)
    return out, dhidden, rows[_WEIGHTS], *rows[:2], dtaps, *rows[_TAPS.stop : _WEIGHTS]


_CHAIN = ffn_lean.Chain(_ffn_forward, _ffn_backward, keeps_hidden=True, band=3)


def ccf_ffn(x: Tensor, w: FFNWeights) -> Tensor:
    return ffn_lean.ccf_ffn(x, w, ffn_lean.CHAIN if len(w.fc1_bias) % LANES else _CHAIN)


class _DepthwiseGelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor) -> Tensor:
        ctx.save_for_backward(x, weights := _packed(taps))
        return _forward(x, weights, False)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor) -> Any:
        x, weights = ctx.saved_tensors
        return _backward(dout, x, weights, False)[1:3]


def depthwise_gelu(x: Tensor, weight: Tensor) -> Tensor:
    if x.shape[3] % LANES:
        return gating.depthwise_gelu(x, weight)
    return _DepthwiseGelu.apply(x.to(compute_dtype(x)).contiguous(), weight)
