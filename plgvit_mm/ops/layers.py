"""The basic layers of the model, and the test of whether a fast path may read their weights and skip their call."""

import torch
from torch import Tensor, nn

EPS = 1e-5  # of LayerNorm. It is compiled into the kernels.

_GLOBAL_HOOKS = vars(nn.modules.module)


class LayerNorm(nn.LayerNorm):
    """A LayerNorm that computes in the type of its weights, as CUDA's autocast does.

    On a CPU, autocast would compute it in 16 bits, and would also sum the weights' gradients in 16 bits.
    """

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.to(self.weight.dtype))


class DepthwiseConv2d(nn.Conv2d):
    """A depthwise 3×3 convolution whose gradient has the same strides as its weight. See :func:`keep_strides`."""

    def __init__(self, dim: int, bias: bool) -> None:
        super().__init__(dim, dim, 3, padding=1, groups=dim, bias=bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return super()._conv_forward(input, keep_strides(weight), bias)


def convolve(conv: nn.Module, x: Tensor) -> Tensor:
    """Apply a convolution layer to a ``(B, H, W, C)`` feature map."""
    return conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def keep_strides(weight: Tensor) -> Tensor:
    """Return a view of ``weight`` through which its gradient comes back with contiguous strides.

    A channels-last feature map gives a gradient other strides. DDP warns of that, even in a dimension of size 1.
    """
    if weight.requires_grad and torch.is_grad_enabled():
        return weight.flatten().view(weight.shape)
    return weight


def is_hooked(layer: nn.Module) -> bool:
    """Say whether calling a layer does more than its class's ``forward``. Pruning, for one, works by a hook."""
    if _GLOBAL_HOOKS['_global_forward_hooks'] or _GLOBAL_HOOKS['_global_forward_pre_hooks']:
        return True
    if 'forward' in vars(layer):
        return True
    return bool(layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks)


def is_standard(layer: nn.Module) -> bool:
    """Say whether a layer computes exactly what the fast paths assume.

    It does not if it has a hook, if its settings were changed, or if an adapter or a quantised layer replaced it.
    """
    if is_hooked(layer):
        return False
    if type(layer) is nn.Linear:
        return layer.bias is not None
    if type(layer) is LayerNorm:
        return layer.eps == EPS and layer.bias is not None
    if type(layer) is DepthwiseConv2d:
        return _has_geometry(layer, kernel_size=3)
    if type(layer) is nn.Conv2d:
        return layer.groups == 1 and _has_geometry(layer, kernel_size=1)
    return False


def is_standard_halving(layer: nn.Module) -> bool:
    """Say whether a layer is exactly the convolution that halves a feature map in a downsampling block."""
    if type(layer) is not nn.Conv2d or is_hooked(layer):
        return False
    return layer.groups == 1 and layer.bias is None and _has_geometry(layer, kernel_size=3, stride=2)


def _has_geometry(conv: nn.Conv2d, kernel_size: int, stride: int = 1) -> bool:
    """Say whether a convolution has this kernel size and stride, and pads with zeros by half of its kernel."""
    padding = kernel_size // 2
    return (
        conv.kernel_size == (kernel_size, kernel_size)
        and conv.padding == (padding, padding)
        and conv.padding_mode == 'zeros'
        and conv.stride == (stride, stride)
        and conv.dilation == (1, 1)
    )
