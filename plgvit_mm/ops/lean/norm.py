"""LayerNorm over the channels of a feature map."""

import torch.nn.functional as F
from torch import Tensor

from ..layers import EPS
from ..precision import compute_dtype


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Normalise in the type of the weights, as :class:`plgvit_mm.ops.layers.LayerNorm` does."""
    return F.layer_norm(x.to(weight.dtype), weight.shape, weight, bias, EPS)


def layer_norm_for_matmul(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Normalise, and cast the result to the type of the matrix multiplications that follow.

    Autocast would leave it in float32, and each layer that reads it would then cast it or save it again.
    """
    return layer_norm(x, weight, bias).to(compute_dtype(x))
