"""Gradients with their weights' strides. DDP warns of any others, even in a dimension of size 1."""

from torch import Tensor, is_grad_enabled


def keep_strides(weight: Tensor) -> Tensor:
    """A view of ``weight``, through which a gradient comes back with contiguous strides."""
    return weight.flatten().view(weight.shape) if weight.requires_grad and is_grad_enabled() else weight
