"""mmcv-lite has no sigmoid focal loss, which RetinaNet calls on a GPU. The one in torchvision is the same function."""

import importlib

import torch
from torch import Tensor

from .missing_extension import COMPILED
from .table import Change


def sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = 'mean',
) -> Tensor:
    """Compute the focal loss as ``mmcv.ops.sigmoid_focal_loss`` does.

    Args:
        input: Logits of shape ``(N, num_classes)``.
        target: ``N`` labels. The label ``num_classes`` is the background.
        gamma: The exponent that lowers the loss of easy examples.
        alpha: The weight of positive examples.
        weight: A weight for each label.
        reduction: ``'none'``, ``'sum'`` or ``'mean'``. As in mmcv, the mean divides the sum by ``N``.
    """
    from torchvision import ops

    logits = input.to(torch.promote_types(input.dtype, torch.float32))
    one_hot = target[:, None] == torch.arange(input.shape[1], device=input.device)
    loss = ops.sigmoid_focal_loss(logits, one_hot.to(logits.dtype), alpha, gamma)
    if weight is not None:
        loss = loss * weight[target][:, None]
    if reduction == 'none':
        return loss
    divisors = {'sum': 1, 'mean': len(input)}
    return loss.sum() / divisors[reduction]


def list_changes() -> list[Change]:
    """Replace mmcv's function, unless mmcv is compiled."""
    if COMPILED:
        return []
    module = importlib.import_module('mmcv.ops.focal_loss')
    return [(module, 'sigmoid_focal_loss', sigmoid_focal_loss)]
