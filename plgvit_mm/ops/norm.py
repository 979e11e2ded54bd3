"""LayerNorm over the channels."""

import torch.nn.functional as F
from torch import Tensor

from .precision import compute_dtype

EPS = 1e-5  # of every LayerNorm in the model


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """In the weights' type, as under CUDA's autocast. On a CPU, 16 bits would also sum their gradients in 16 bits."""
    return F.layer_norm(x.to(weight.dtype), weight.shape, weight, bias, EPS)


def layer_norm_for_products(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Cast once. Autocast would leave float32, which each layer after it would then cast or save."""
    return layer_norm(x, weight, bias).to(compute_dtype(x))
