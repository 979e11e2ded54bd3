import torch
from mmengine import ConfigDict

from plgvit_mm.data.object_masks import encode


def test_masks_pasted_in_chunks_equal_mmdetections(monkeypatch):
    from mmdet.models import FCNMaskHead

    from plgvit_mm.patches import whole_masks

    monkeypatch.setattr(whole_masks, 'MAX_PIXELS_PER_CHUNK', 2 * 40 * 60)
    head = FCNMaskHead(0, in_channels=1, conv_out_channels=1, num_classes=2, loss_mask=dict(type='mmdet.L1Loss'))
    logits = torch.randn(3, 2, 8, 8)
    labels = torch.tensor([0, 1, 0])
    boxes = torch.tensor([[0.0, 0, 10, 10], [5, 5, 25, 15], [10, 2, 28, 18]])
    image = dict(ori_shape=(40, 60), scale_factor=(0.5, 0.5))
    options = dict(rcnn_test_cfg=ConfigDict(mask_thr_binary=0.5), rescale=True)

    expected = head._predict_by_feat_single(logits, boxes.clone(), labels, image, **options)
    assert whole_masks.paste_masks_in_chunks(head, logits, boxes, labels, image, **options) == encode(expected.numpy())
    assert boxes[2].tolist() == [20, 4, 56, 36]
