"""The CCF-FFN (Eq. 3) with a backward pass that recomputes its activations. All the fast paths share it.

Autograd would save six feature maps of 4C channels. This saves one, and none in float32 under mixed precision.
Each path supplies its own :class:`Chain` for the layers between the two linear layers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .lean.linear import linear, weight_gradient
from .precision import compute_dtype
from .weights import FFNWeights


class Chain(NamedTuple):
    """One path's code for norm, GELU, depthwise convolution, norm and GELU.

    Either function may overwrite its first argument.

    Attributes:
        forward: Takes ``(hidden, weights, save)``, where ``hidden`` is the output of the first linear layer. Returns
            the output, and the tensors that ``backward`` needs if ``save`` is true.
        backward: Takes ``(dout, hidden, saved, weights)``. Returns the recomputed output, the gradient of ``hidden``,
            and the gradients of the weights from ``fc1_bias`` to ``norm2_bias``.
        saves_hidden: Whether the saved tensors begin with ``hidden``. If not, the backward pass recomputes it.
        band_factor: Scales the bands of rows in which a CPU predicts. A chain that makes fewer intermediate feature
            maps can keep larger ones in the cache.
    """

    forward: Callable[[Tensor, FFNWeights, bool], tuple[Tensor, tuple[Any, ...]]]
    backward: Callable[[Tensor, Tensor, tuple[Tensor, ...], FFNWeights], tuple[Tensor, ...]]
    saves_hidden: bool = False
    band_factor: int = 1


def needs_gradient(x: Tensor, weights: FFNWeights) -> bool:
    """Say whether autograd will record this call of the FFN."""
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *weights))


def recomputing_ffn(x: Tensor, weights: FFNWeights, chain: Chain) -> Tensor:
    """Compute the FFN of a ``(B, H, W, C)`` feature map, without the residual."""
    x = x.to(compute_dtype(x))
    with torch.autocast(x.device.type, enabled=False):
        if needs_gradient(x, weights):
            return _RecomputingFFN.apply(chain, x, *weights)
        weights = _cast_linear_layers(weights, x.dtype)
        hidden = linear(x, weights.fc1_weight, weights.fc1_bias)
        hidden, _ = chain.forward(hidden, weights, False)
        return linear(hidden, weights.fc2_weight, weights.fc2_bias)


def _cast_linear_layers(weights: FFNWeights, dtype: torch.dtype) -> FFNWeights:
    return weights._replace(
        fc1_weight=weights.fc1_weight.to(dtype),
        fc1_bias=weights.fc1_bias.to(dtype),
        fc2_weight=weights.fc2_weight.to(dtype),
        fc2_bias=weights.fc2_bias.to(dtype),
    )


class _RecomputingFFN(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, chain: Chain, x: Tensor, *tensors: Tensor) -> Tensor:
        weights = _cast_linear_layers(FFNWeights(*tensors), x.dtype)
        hidden = linear(x, weights.fc1_weight, weights.fc1_bias)
        hidden, saved = chain.forward(hidden, weights, True)
        ctx.chain = chain
        ctx.save_for_backward(x, *weights, *saved)
        return linear(hidden, weights.fc2_weight, weights.fc2_bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, *tensors = ctx.saved_tensors
        weight_count = len(FFNWeights._fields)
        weights = FFNWeights(*tensors[:weight_count])
        saved = tuple(tensors[weight_count:])
        dy = dy.contiguous()
        with torch.autocast(x.device.type, enabled=False):
            hidden = saved[0] if ctx.chain.saves_hidden else linear(x, weights.fc1_weight, weights.fc1_bias)
            dout = linear(dy, weights.fc2_weight.t())
            out, dhidden, *chain_gradients = ctx.chain.backward(dout, hidden, saved, weights)
            del dout  # to free its memory
            dfc1_weight = weight_gradient(dhidden, x)
            dfc2_weight = weight_gradient(dy, out)
            dx = linear(dhidden, weights.fc1_weight.t())
            dfc2_bias = dy.sum((0, 1, 2))
        return None, dx, dfc1_weight, *chain_gradients, dfc2_weight, dfc2_bias
