"""The CCF-FFN with one 4C-wide map saved for the backward pass, where autograd saves six, and none in float32."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from .ffn import FFNWeights, depthwise
from .linear import linear, weight_gradient
from .norm import EPS, layer_norm
from .precision import compute_dtype

aten = torch.ops.aten
BAND = 2**20  # values of a 4C-wide map that stay in a CPU's cache


class Chain(NamedTuple):
    """What lies between the two linear layers. Either function may overwrite its first argument.

    Attributes:
        forward: From ``(hidden, weights, keep)`` to its output and, if ``keep``, what ``backward`` needs.
        backward: From ``(gradient, hidden, kept, weights)`` to the output again, then the gradients of
            ``hidden`` and of the weights from ``fc1_bias`` to ``norm2_bias``.
        keeps_hidden: Whether what ``forward`` keeps begins with ``hidden``, which is otherwise computed again.
        band: How many times ``BAND`` it takes at once. The fewer maps it makes, the larger they may be.
    """

    forward: Callable[[Tensor, FFNWeights, bool], tuple[Tensor, tuple[Any, ...]]]
    backward: Callable[[Tensor, Tensor, tuple[Tensor, ...], FFNWeights], tuple[Tensor, ...]]
    keeps_hidden: bool = False
    band: int = 1


class _Recomputing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, chain: Chain, x: Tensor, *weights: Tensor) -> Tensor:
        w = _with_products_in(x.dtype, FFNWeights(*weights))
        out, kept = chain.forward(linear(x, w.fc1_weight, w.fc1_bias), w, True)
        ctx.chain = chain
        ctx.save_for_backward(x, *w, *kept)
        return linear(out, w.fc2_weight, w.fc2_bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, *saved = ctx.saved_tensors
        count = len(FFNWeights._fields)
        w, kept = FFNWeights(*saved[:count]), tuple(saved[count:])
        dy = dy.contiguous()
        with torch.autocast(x.device.type, enabled=False):
            hidden = kept[0] if ctx.chain.keeps_hidden else linear(x, w.fc1_weight, w.fc1_bias)
            out, dhidden, *middle = ctx.chain.backward(linear(dy, w.fc2_weight.t()), hidden, kept, w)
            dfc1, dfc2 = weight_gradient(dhidden, x), weight_gradient(dy, out)
            return None, linear(dhidden, w.fc1_weight.t()), dfc1, *middle, dfc2, dy.sum((0, 1, 2))


def _with_products_in(dtype: torch.dtype, w: FFNWeights) -> FFNWeights:
    return w._replace(**{name: value.to(dtype) for name, value in w._asdict().items() if name.startswith('fc')})


def _needs_gradient(x: Tensor, w: FFNWeights) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *w))


def recomputing(x: Tensor, w: FFNWeights, chain: Chain) -> Tensor:
    x = x.to(compute_dtype(x))
    with torch.autocast(x.device.type, enabled=False):
        if _needs_gradient(x, w):
            return _Recomputing.apply(chain, x, *w)
        w = _with_products_in(x.dtype, w)
        return linear(chain.forward(linear(x, w.fc1_weight, w.fc1_bias), w, False)[0], w.fc2_weight, w.fc2_bias)


def _norm_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return aten.gelu_(layer_norm(x, weight.to(x.dtype), bias.to(x.dtype)))


def _norm_gelu_again(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """The output, and the function from its gradient to the gradients of the arguments."""
    dtype = x.dtype
    x = x.to(weight.dtype) if x.is_cpu else x  # only on a GPU does PyTorch sum 16-bit gradients in 32 bits
    weight, bias = weight.to(x.dtype), bias.to(x.dtype)
    normed, mean, rstd = torch.native_layer_norm(x, weight.shape, weight, bias, EPS)

    def backward(dy: Tensor) -> Any:
        dnormed = aten.gelu_backward.grad_input(dy.to(x.dtype), normed, grad_input=normed)
        dx, *rest = aten.native_layer_norm_backward(dnormed, x, weight.shape, mean, rstd, weight, bias, [True] * 3)
        return dx.to(dtype), *rest

    return F.gelu(normed).to(dtype), backward


def _forward(hidden: Tensor, w: FFNWeights, keep: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
    taps, bias = w.dwconv_weight.to(hidden.dtype), w.dwconv_bias.to(hidden.dtype)
    mixed = depthwise(_norm_gelu(hidden, w.norm1_weight, w.norm1_bias), taps, bias)
    return _norm_gelu(mixed, w.norm2_weight, w.norm2_bias), (mixed, taps) if keep else ()


def _backward(dout: Tensor, hidden: Tensor, kept: tuple[Tensor, ...], w: FFNWeights) -> tuple[Tensor, ...]:
    mixed, taps = kept
    out, backward = _norm_gelu_again(mixed, w.norm2_weight, w.norm2_bias)
    dmixed, *dnorm2 = backward(dout)
    a, backward = _norm_gelu_again(hidden, w.norm1_weight, w.norm1_bias)
    maps = dmixed.permute(0, 3, 1, 2), a.permute(0, 3, 1, 2)
    one, channels = [1, 1], len(taps)
    da, *dconv = aten.convolution_backward(*maps, taps, [channels], one, one, one, False, [0, 0], channels, [True] * 3)
    del maps, dmixed, a
    dhidden, *dnorm1 = backward(da.permute(0, 2, 3, 1))
    return out, dhidden, dhidden.sum((0, 1, 2)), *dnorm1, *dconv, *dnorm2


CHAIN = Chain(_forward, _backward)


def _in_bands(x: Tensor, w: FFNWeights, chain: Chain) -> Tensor:
    """Some images or some rows at a time, so that the wide maps never leave the cache."""
    _, height, width, _ = x.shape
    rows = max(chain.band * BAND // (width * len(w.fc1_bias)), 16)  # each band also computes the two rows around it
    if rows >= height:
        return torch.cat([recomputing(images, w, chain) for images in x.split(rows // height)])
    rows = -(-height // -(-height // rows))
    out = torch.empty_like(x, dtype=compute_dtype(x))
    for image, target in zip(x.split(1), out.split(1), strict=True):
        for top in range(0, height, rows):
            above = min(top, 1)
            band = recomputing(image[:, top - above : top + rows + 1], w, chain)
            target[:, top : top + rows] = band[:, above : above + rows]
    return out


def ccf_ffn(x: Tensor, w: FFNWeights, chain: Chain = CHAIN) -> Tensor:
    return _in_bands(x, w, chain) if x.is_cpu and not _needs_gradient(x, w) else recomputing(x, w, chain)
