"""Training one detector on several datasets, of which some label only a part of the classes.

Pascal VOC's photos show cups and books, but do not label them. Without this module, the detector would learn that
those objects are background.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import GFLHead
from mmengine.registry import MODELS, TRANSFORMS
from mmengine.structures import InstanceData
from torch import Tensor

_CERTAINLY_ABSENT = -30.0  # a logit whose loss, against a target of 0, is 0 in float32


@TRANSFORMS.register_module()
class MarkLabelledClasses:
    """Record which classes a dataset labels. List ``labelled_classes`` in the ``meta_keys`` of ``PackDetInputs``.

    Args:
        labels: The indices of those classes.
    """

    def __init__(self, labels: Sequence[int]) -> None:
        self.labels = list(labels)

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        return dict(sample, labelled_classes=self.labels)


@MODELS.register_module()
class PartialLabelGFLHead(GFLHead):
    """GFL's head, whose loss leaves out the classes that an image's dataset does not label.

    It has the same weights and predictions as ``GFLHead``.
    """

    def loss_by_feat(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict[str, Any]],
        batch_gt_instances_ignore: list[InstanceData] | None = None,
    ) -> dict[str, list[Tensor]]:
        """Compute GFL's losses, with no gradient for the scores of unlabelled classes."""
        unlabelled = torch.zeros(len(batch_img_metas), self.num_classes, 1, 1, dtype=torch.bool)
        for index, image_meta in enumerate(batch_img_metas):
            if 'labelled_classes' in image_meta:
                unlabelled[index] = True
                unlabelled[index, image_meta['labelled_classes']] = False
        unlabelled = unlabelled.to(cls_scores[0].device)
        cls_scores = [scores.masked_fill(unlabelled, _CERTAINLY_ABSENT) for scores in cls_scores]
        return super().loss_by_feat(
            cls_scores, bbox_preds, batch_gt_instances, batch_img_metas, batch_gt_instances_ignore
        )
