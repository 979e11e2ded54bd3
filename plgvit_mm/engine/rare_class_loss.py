"""A segmentation loss with which a short run also learns the classes that cover few pixels."""

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class RareClassLoss(nn.Module):
    """Cross-entropy that gives rare classes more weight, plus the Lovász-softmax loss (Berman et al., 2018).

    Args:
        balance: A pixel's weight is ``count ** -balance``, where ``count`` is the number of pixels of its class in the
            batch. With 0 all pixels weigh the same, and with 1 all classes do.
        stride: The subsampling factor for the Lovász term, which is slow because it sorts the pixels for each class.
    """

    loss_name = 'loss_pixels'

    def __init__(self, balance: float = 0.5, stride: int = 2) -> None:
        super().__init__()
        self.balance = balance
        self.stride = stride

    def forward(self, logits: Tensor, labels: Tensor, weight: Tensor | None = None, ignore_index: int = 255) -> Tensor:
        """Compute the loss.

        Args:
            logits: The predictions, of shape ``(N, classes, H, W)``.
            labels: The class indices, of shape ``(N, H, W)``.
            weight: A pixel sampler's weight for each pixel. It applies to the cross-entropy alone.
            ignore_index: The label of the pixels that do not count.
        """
        log_probs = logits.float().log_softmax(1)
        cross_entropy = self._cross_entropy(log_probs, labels, weight, ignore_index)
        return cross_entropy + self._lovasz(log_probs, labels, ignore_index)

    def _cross_entropy(self, log_probs: Tensor, labels: Tensor, weight: Tensor | None, ignore_index: int) -> Tensor:
        is_labelled = labels != ignore_index
        targets = labels * is_labelled  # an ignored pixel gets class 0, and no weight
        counts = torch.bincount(labels[is_labelled], minlength=log_probs.shape[1]).clamp(min=1)
        class_weights = counts.pow(-float(self.balance))
        pixel_weights = class_weights[targets] * is_labelled
        if weight is not None:
            pixel_weights = pixel_weights * weight
        target_log_probs = log_probs.gather(1, targets.unsqueeze(1)).squeeze(1)
        return -(target_log_probs * pixel_weights).sum() / pixel_weights.sum().clamp(min=1e-12)

    def _lovasz(self, log_probs: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
        from mmseg.models.losses.lovasz_loss import lovasz_softmax

        probs = log_probs[..., :: self.stride, :: self.stride].exp()
        labels = labels[..., :: self.stride, :: self.stride].contiguous()
        # Without a labelled pixel, upstream returns an empty tensor, whose sum is 0.
        return lovasz_softmax(probs, labels, ignore_index=ignore_index).sum()
