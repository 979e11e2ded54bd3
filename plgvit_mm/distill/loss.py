"""The distillation loss: the cosine distance to the teacher's features, after each channel is standardised.

Raw features are dominated by their mean and by a few large channels, which a constant prediction would match.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def update_moments(moments: Tensor, count: Tensor, target: Tensor, min_momentum: float) -> None:
    """Add a batch to the running mean and mean square of each channel, in place.

    Args:
        moments: The running mean and mean square. Its first two dimensions are ``(2, C)``.
        count: The number of batches seen so far.
        target: The teacher's features, ``(B, C, H, W)``.
        min_momentum: The smallest weight that a new batch gets. Until then, all batches count equally.
    """
    count += 1
    mean = target.mean((0, 2, 3))
    mean_square = target.square().mean((0, 2, 3))
    batch_moments = torch.stack([mean, mean_square]).view_as(moments)
    momentum = (1 / count).clamp(min=min_momentum)
    moments.lerp_(batch_moments, momentum)


def standardise(target: Tensor, moments: Tensor) -> Tensor:
    """Give each channel of ``target``, ``(B, C, H, W)``, zero mean and about unit variance."""
    mean, mean_square = moments.view(2, -1, 1, 1)
    variance = (mean_square - mean.square()).clamp(min=0)
    # Without a floor, a channel that is nearly always zero would be magnified to the size of the others.
    variance = variance + 0.01 * variance.mean() + 1e-12
    return (target - mean) * variance.rsqrt()


def cosine_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """Return one minus the cosine similarity of two ``(B, C, H, W)`` feature maps, averaged over all positions."""
    return 1 - F.cosine_similarity(prediction.float(), target, dim=1).mean()
