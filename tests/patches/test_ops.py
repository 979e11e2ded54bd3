"""The three ops, against their definitions on either stack, and against compiled mmcv where there is one."""

import mmcv.ops
import pytest
import torch
from torch.testing import assert_close

from plgvit_mm.patches import focal_loss, missing_extension, roi_align

compiled = pytest.mark.skipif(not missing_extension.COMPILED, reason='needs compiled mmcv: make test-compiled')
lite = pytest.mark.skipif(missing_extension.COMPILED, reason='needs mmcv-lite')


def boxes(count, side=100):
    corner = torch.rand(count, 2) * side * 0.8
    return torch.cat([corner, corner + 1 + torch.rand(count, 2) * side * 0.4], 1)


def test_nms_is_greedy_suppression():
    from mmdet.structures.bbox import bbox_overlaps

    found, scores = boxes(200), torch.rand(200)
    overlaps, wanted = bbox_overlaps(found, found), []
    for index in scores.argsort(descending=True).tolist():
        if all(overlaps[index, kept] <= 0.4 for kept in wanted):
            wanted.append(index)
    assert mmcv.ops.nms(found, scores, 0.4)[1].tolist() == wanted


def test_roi_align_reads_a_ramp_at_the_bin_centres():
    ramp = torch.arange(20.0).expand(1, 1, 20, 20).contiguous()
    out = mmcv.ops.RoIAlign(2, spatial_scale=0.5)(ramp, torch.tensor([[0.0, 8, 8, 24, 24]]))
    assert_close(out, torch.tensor([5.5, 9.5]).expand(1, 1, 2, 2))


@pytest.mark.parametrize('reduction', ['none', 'sum', 'mean'])
def test_focal_loss_equals_mmdetections_definition(reduction):
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

    logits, labels = torch.randn(40, 5, dtype=torch.float64).mul(4).requires_grad_(), torch.randint(6, (40,))
    terms = py_sigmoid_focal_loss(logits, torch.eye(6)[labels, :5], gamma=1.5, alpha=0.3, reduction='none')
    wanted = {'none': terms, 'sum': terms.sum(), 'mean': terms.sum() / 40}[reduction]
    ours = focal_loss.sigmoid_focal_loss(logits, labels, 1.5, 0.3, None, reduction)
    assert_close(ours, wanted)
    assert_close(torch.autograd.grad(ours.sum(), logits), torch.autograd.grad(wanted.sum(), logits))


@lite
def test_retinanets_cuda_branch_gets_our_focal_loss():
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

    logits, labels, weight = torch.randn(40, 5), torch.randint(6, (40,)), torch.rand(40)
    wanted = py_sigmoid_focal_loss(logits, torch.eye(6)[labels, :5], weight, avg_factor=7)
    assert_close(sigmoid_focal_loss(logits, labels, weight, avg_factor=7), wanted)


@lite
def test_any_other_op_is_refused_with_its_name_and_the_remedy():
    with pytest.raises(NotImplementedError, match='softnms needs compiled mmcv.*install compiled mmcv'):
        mmcv.ops.soft_nms(boxes(3), torch.rand(3))
    with pytest.raises(NotImplementedError, match="pool_mode='max'"):
        mmcv.ops.RoIAlign(2, pool_mode='max')(torch.ones(1, 1, 4, 4), torch.zeros(1, 5))


@compiled
def test_compiled_mmcv_is_left_alone():
    assert mmcv.ops.roi_align.__self__.__name__ == 'RoIAlignFunction'
    assert mmcv.ops.sigmoid_focal_loss.__self__.__name__ == 'SigmoidFocalLossFunction'
    assert len(mmcv.ops.soft_nms(boxes(3), torch.rand(3))[1]) == 3


@compiled
@pytest.mark.parametrize('offset', [0, 1])
def test_nms_equals_compiled(offset):
    found, scores = boxes(2000), torch.rand(2000)
    wanted = mmcv.ops.nms(found, scores, 0.5, offset)[1]
    assert torch.equal(missing_extension.StandIn.nms(found, scores, 0.5, offset), wanted)


@compiled
@pytest.mark.parametrize('sampling_ratio', [0, 2])
@pytest.mark.parametrize('aligned', [True, False])
def test_roi_align_equals_compiled(sampling_ratio, aligned):
    x = torch.randn(2, 4, 25, 27, requires_grad=True)
    arguments = (x, torch.cat([torch.randint(2, (60, 1)), boxes(60)], 1), (7, 5), 0.25, sampling_ratio, 'avg', aligned)
    ours, theirs = roi_align.roi_align(*arguments), mmcv.ops.roi_align(*arguments)
    seed = torch.randn_like(ours)
    assert_close(ours, theirs)
    assert_close(torch.autograd.grad(ours, x, seed), torch.autograd.grad(theirs, x, seed))


@compiled
def test_focal_loss_equals_compiled():
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    logits, labels = torch.randn(40, 5, device=device, requires_grad=True), torch.randint(6, (40,), device=device)
    try:
        theirs = mmcv.ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, 'mean')
    except RuntimeError as error:
        assert 'implementation for device cpu not found' in str(error)
        pytest.skip("compiled mmcv's focal loss has no CPU kernel; MMDetection's definition stands in for it above")
    ours = focal_loss.sigmoid_focal_loss(logits, labels)
    assert_close(ours, theirs)
    assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(theirs, logits))


def test_bfloat16_features_do_not_round_the_rois():
    from mmdet.models import SingleRoIExtractor

    from plgvit_mm.patches.applying import patches_for_run

    extractor = SingleRoIExtractor(dict(type='RoIAlign', output_size=2), 1, [1])
    features, rois = torch.randn(1, 1, 8, 1200).bfloat16(), torch.tensor([[0, 1101.5, 1, 1106.5, 6]])
    with patches_for_run('mmdet', by_name=False):
        assert_close(extractor([features], rois), extractor([features.float()], rois).bfloat16())


@pytest.mark.parametrize('sampling_ratio', [0, 2])
@pytest.mark.parametrize('aligned', [True, False])
def test_the_deterministic_roi_align_has_torchvisions_gradient(sampling_ratio, aligned):
    import torchvision

    from plgvit_mm.patches.deterministic_roi_align import DeterministicRoIAlign

    x = torch.randn(3, 2, 25, 27, requires_grad=True)  # the last image has no RoI
    rois = torch.cat([torch.randint(2, (20, 1)), boxes(20)], 1)
    arguments = (x, rois, (7, 5), 0.25, sampling_ratio, aligned)
    expected = torchvision.ops.roi_align(*arguments)
    actual = DeterministicRoIAlign.apply(*arguments)
    seed = torch.randn_like(expected)
    assert_close(torch.autograd.grad(actual, x, seed), torch.autograd.grad(expected, x, seed))


def test_overlaps_in_chunks_equal_mmdetections(monkeypatch):
    from mmdet.models.task_modules import BboxOverlaps2D

    from plgvit_mm.patches import crowded_overlaps

    monkeypatch.setattr(crowded_overlaps, 'MAX_PAIRS_PER_CHUNK', 40)
    objects = boxes(10)
    anchors = boxes(13)
    overlaps = BboxOverlaps2D()
    assert torch.equal(crowded_overlaps.overlaps_in_chunks(overlaps, objects, anchors), overlaps(objects, anchors))
