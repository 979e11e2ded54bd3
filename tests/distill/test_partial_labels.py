import torch
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData
from torch.testing import assert_close

from plgvit_mm.distill.partial_labels import MarkLabelledClasses, PartialLabelGFLHead


def gradients_of(head, image_metas):
    """Return the gradients of the class scores and of the box predictions, for two images with one object each."""
    torch.manual_seed(0)
    scores = torch.randn(2, 3, 4, 4, requires_grad=True)
    boxes = torch.randn(2, 4 * (head.reg_max + 1), 4, 4, requires_grad=True)
    objects = InstanceData(bboxes=torch.tensor([[2.0, 2.0, 26.0, 26.0]]), labels=torch.tensor([0]))
    losses = head.loss_by_feat([scores], [boxes], [objects, objects], image_metas)
    total = sum(level_losses[0] for level_losses in losses.values())
    total.backward()
    return scores.grad, boxes.grad


def test_only_unlabelled_classes_lose_their_gradient():
    from mmdet.models import GFLHead

    arguments = dict(
        num_classes=3,
        in_channels=32,
        feat_channels=32,
        stacked_convs=1,
        anchor_generator=dict(type='AnchorGenerator', ratios=[1.0], scales=[3], strides=[8]),
        loss_cls=dict(type='QualityFocalLoss', use_sigmoid=True),
        loss_bbox=dict(type='GIoULoss'),
        train_cfg=ConfigDict(assigner=dict(type='ATSSAssigner', topk=9), allowed_border=-1, pos_weight=-1),
    )
    fully_labelled = dict(img_shape=(32, 32), pad_shape=(32, 32))
    image_metas = [MarkLabelledClasses([0, 2])(fully_labelled), fully_labelled]
    with DefaultScope.overwrite_default_scope('mmdet'):
        scores, boxes = gradients_of(PartialLabelGFLHead(**arguments), image_metas)
        stock_scores, stock_boxes = gradients_of(GFLHead(**arguments), image_metas)

    assert stock_scores[0, 1].all()
    assert not scores[0, 1].any()
    assert_close(scores[0, [0, 2]], stock_scores[0, [0, 2]])
    assert_close(scores[1], stock_scores[1])
    assert stock_boxes.any()
    assert_close(boxes, stock_boxes)
