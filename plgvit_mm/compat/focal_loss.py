"""mmcv-lite has no sigmoid focal loss, which RetinaNet calls on CUDA. torchvision's is the same function."""

import sys

import torch
from torch import Tensor

from .missing_extension import COMPILED


def sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = 'mean',
) -> Tensor:
    """``input`` holds ``(N, classes)`` logits, and ``target`` N labels, of which ``classes`` is the background."""
    from torchvision import ops

    logits = input.to(torch.promote_types(input.dtype, torch.float32))
    hits = target[:, None] == torch.arange(input.shape[1], device=input.device)
    loss = ops.sigmoid_focal_loss(logits, hits.to(logits.dtype), alpha, gamma)
    if weight is not None:
        loss = loss * weight[target][:, None]
    if reduction == 'none':
        return loss
    return loss.sum() / {'sum': 1, 'mean': len(input)}[reduction]  # mmcv's mean is over rows


if not COMPILED:
    vars(sys.modules['mmcv.ops.focal_loss'])['sigmoid_focal_loss'] = sigmoid_focal_loss
