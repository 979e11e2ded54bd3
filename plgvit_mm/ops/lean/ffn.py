"""The CCF-FFN (Eq. 3) in PyTorch, with activations that are recomputed in the backward pass."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..layers import EPS
from ..precision import compute_dtype
from ..recompute import Chain, needs_gradient, recomputing_ffn
from ..weights import FFNWeights
from .norm import layer_norm

aten = torch.ops.aten

BAND_SIZE = 2**20  # the number of hidden values that stay in a CPU's cache
_MIN_BAND_ROWS = 16  # each band also computes the row above it and the row below it
_ALL_GRADIENTS = [True, True, True]  # of the input, the weight and the bias


def depthwise_conv(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apply a zero-padded depthwise 3×3 convolution to a ``(B, H, W, C)`` feature map."""
    return F.conv2d(x.permute(0, 3, 1, 2), weight, bias, padding=1, groups=len(weight)).permute(0, 2, 3, 1)


def _depthwise_conv_backward(dy: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of the input, the weight and the bias of :func:`depthwise_conv`."""
    dx, dweight, dbias = aten.convolution_backward(
        dy.permute(0, 3, 1, 2),
        x.permute(0, 3, 1, 2),
        weight,
        bias_sizes=[len(weight)],
        stride=[1, 1],
        padding=[1, 1],
        dilation=[1, 1],
        transposed=False,
        output_padding=[0, 0],
        groups=len(weight),
        output_mask=_ALL_GRADIENTS,
    )
    return dx.permute(0, 2, 3, 1), dweight, dbias


def _norm_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return aten.gelu_(layer_norm(x, weight.to(x.dtype), bias.to(x.dtype)))


def _recompute_norm_gelu(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """Return the output of :func:`_norm_gelu`, and the function from its gradient to those of the arguments."""
    dtype = x.dtype
    if x.is_cpu:  # only on a GPU does PyTorch sum 16-bit gradients in 32 bits
        x = x.to(weight.dtype)
    weight = weight.to(x.dtype)
    bias = bias.to(x.dtype)
    normed, mean, rstd = torch.native_layer_norm(x, weight.shape, weight, bias, EPS)

    def backward(dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        dnormed = aten.gelu_backward.grad_input(dy.to(x.dtype), normed, grad_input=normed)  # overwrites normed
        dx, dweight, dbias = aten.native_layer_norm_backward(
            dnormed, x, weight.shape, mean, rstd, weight, bias, _ALL_GRADIENTS
        )
        return dx.to(dtype), dweight, dbias

    return F.gelu(normed).to(dtype), backward


def _chain_forward(hidden: Tensor, weights: FFNWeights, save: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
    conv_weight = weights.dwconv_weight.to(hidden.dtype)
    conv_bias = weights.dwconv_bias.to(hidden.dtype)
    conv_out = depthwise_conv(_norm_gelu(hidden, weights.norm1_weight, weights.norm1_bias), conv_weight, conv_bias)
    out = _norm_gelu(conv_out, weights.norm2_weight, weights.norm2_bias)
    saved = (conv_out, conv_weight) if save else ()
    return out, saved


def _chain_backward(dout: Tensor, hidden: Tensor, saved: tuple[Tensor, ...], weights: FFNWeights) -> tuple[Tensor, ...]:
    conv_out, conv_weight = saved
    out, norm2_backward = _recompute_norm_gelu(conv_out, weights.norm2_weight, weights.norm2_bias)
    dconv_out, *dnorm2 = norm2_backward(dout)
    conv_in, norm1_backward = _recompute_norm_gelu(hidden, weights.norm1_weight, weights.norm1_bias)
    del norm2_backward  # this and the next del free large tensors early
    dconv_in, *dconv = _depthwise_conv_backward(dconv_out, conv_in, conv_weight)
    del dconv_out, conv_in
    dhidden, *dnorm1 = norm1_backward(dconv_in)
    dfc1_bias = dhidden.sum((0, 1, 2))
    return out, dhidden, dfc1_bias, *dnorm1, *dconv, *dnorm2


CHAIN = Chain(_chain_forward, _chain_backward)


def ccf_ffn(x: Tensor, weights: FFNWeights, chain: Chain = CHAIN) -> Tensor:
    """Compute the FFN of a ``(B, H, W, C)`` feature map, without the residual."""
    if x.is_cpu and not needs_gradient(x, weights):
        return _predict_in_bands(x, weights, chain)
    return recomputing_ffn(x, weights, chain)


def _predict_in_bands(x: Tensor, weights: FFNWeights, chain: Chain) -> Tensor:
    """Compute a few images or a few rows at a time, so that the hidden feature maps stay in the CPU's cache."""
    _, height, width, _ = x.shape
    values_per_row = width * len(weights.fc1_bias)
    max_rows = max(chain.band_factor * BAND_SIZE // values_per_row, _MIN_BAND_ROWS)
    if max_rows >= height:
        return torch.cat([recomputing_ffn(images, weights, chain) for images in x.split(max_rows // height)])

    band_count = math.ceil(height / max_rows)
    rows = math.ceil(height / band_count)
    out = torch.empty_like(x, dtype=compute_dtype(x))
    for image, image_out in zip(x.split(1), out.split(1), strict=True):
        for top in range(0, height, rows):
            rows_above = min(top, 1)  # the convolution also reads one row on each side of the band
            band = recomputing_ffn(image[:, top - rows_above : top + rows + 1], weights, chain)
            image_out[:, top : top + rows] = band[:, rows_above : rows_above + rows]
    return out
