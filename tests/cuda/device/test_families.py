"""Each family of models takes a step, validates and predicts on a CUDA device, in both 16-bit types."""

import math
from pathlib import Path

import pytest
import torch
from mmengine import ConfigDict

import plgvit_mm
from plgvit_mm.patches.applying import patches_for_run

from ... import folders
from ...configs.small import DETECTORS, small_detector
from ...helpers import log_of, scalars_of

pytestmark = pytest.mark.slow

DTYPES = ('float16', 'bfloat16')
# The models that `init` writes, each with a layout of data that it can learn from.
INIT_LAYOUTS = dict(gfl='voc', semantic_fpn='masks', upernet='masks', classifier='folders')
# test_commands.py runs these in float16.
ONLY_IN_BFLOAT16 = ('mask_rcnn_plgvit_t_1x', 'gfl', 'upernet')


def families_and_dtypes():
    cases = []
    for family in (*DETECTORS, *INIT_LAYOUTS):
        cases.append((family, 'bfloat16'))
        if family not in ONLY_IN_BFLOAT16:
            cases.append((family, 'float16'))
    return cases


def small_config(family, shapes):
    """Return the path of a config that takes one step, and the options that it needs."""
    if family in DETECTORS:
        return small_detector(family, shapes), {}

    layout = INIT_LAYOUTS[family]
    folders.WRITERS[layout](Path(layout))
    config = plgvit_mm.init(layout, f'{family}.py', model=family, epochs=1, image_size=64, batch_size=6)
    options = {}
    for split in ('train', 'val'):
        options[f'{split}_dataloader.num_workers'] = 0
        options[f'{split}_dataloader.pin_memory'] = False
    if family == 'classifier':
        options['model.train_cfg'] = dict(_delete_=True, augments=dict(type='Mixup', alpha=0.8))
    return config, options


@pytest.mark.parametrize('family, dtype', families_and_dtypes())
def test_a_family_steps_validates_and_predicts(shapes, family, dtype):
    if dtype == 'bfloat16' and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip('this GPU has no bfloat16')
    config, options = small_config(family, shapes)
    options['model.backbone.impl'] = 'lean'  # or a real GPU would compile the kernels for each of these backbones
    options['optim_wrapper.dtype'] = dtype
    options['optim_wrapper.loss_scale'] = dict(init_scale=8.0)
    options['val_cfg'] = dict(fp16=True)

    run = plgvit_mm.train(config, work_dir='run', amp=True, options=options)
    assert f'Device: {torch.cuda.get_device_name()}' in log_of('run')
    assert f'Precision: {dtype}, mixed' in log_of('run')
    assert 0 < scalars_of('run')[0]['loss'] < math.inf
    assert run.metrics

    result = plgvit_mm.load(run.last, amp=True).predict(shapes / 'val2017/val_0000.png', threshold=0)
    assert sum(result.counts().values()) > 0


@pytest.mark.parametrize('dtype', DTYPES)
def test_a_large_roi_is_pooled_from_its_level(dtype):
    from mmdet.models import SingleRoIExtractor

    dtype = getattr(torch, dtype)
    strides = [4, 8, 16, 32]
    extractor = SingleRoIExtractor(dict(type='RoIAlign', output_size=2), 1, strides)
    feature_maps = []
    for level, stride in enumerate(strides):
        side = 512 // stride
        feature_maps.append(torch.full((1, 1, side, side), float(level), dtype=dtype, device='cuda'))
    roi = torch.tensor([[0.0, 10, 10, 310, 310]], device='cuda')  # its area overflows float16
    with patches_for_run('mmdet'), torch.autocast('cuda', dtype):
        pooled = extractor(feature_maps, roi)
    assert pooled.mean().item() == 2


@pytest.mark.parametrize('dtype', DTYPES)
def test_nms_keeps_every_separate_box_of_a_large_image(dtype):
    from mmdet.models import RPNHead

    dtype = getattr(torch, dtype)
    head = RPNHead(
        1,
        anchor_generator=dict(type='mmdet.AnchorGenerator', scales=[0.5], ratios=[1.0], strides=[16]),
        bbox_coder=dict(type='mmdet.DeltaXYWHBBoxCoder'),
        loss_cls=dict(type='mmdet.CrossEntropyLoss', use_sigmoid=True),
        loss_bbox=dict(type='mmdet.L1Loss'),
    )
    limits = ConfigDict(nms_pre=20_000, max_per_img=20_000, nms=dict(type='nms', iou_threshold=0.7), min_bbox_size=0)
    scores = torch.zeros(1, 1, 100, 120, dtype=dtype, device='cuda')
    offsets = torch.zeros(1, 4, 100, 120, dtype=dtype, device='cuda')
    with patches_for_run('mmdet'), torch.autocast('cuda', dtype):
        [boxes] = head.predict_by_feat([scores], [offsets], batch_img_metas=[dict(img_shape=(1600, 1920))], cfg=limits)
    assert len(boxes) == 12_000
    assert boxes.bboxes[:, 2].max().item() == 1908


def roi_align_gradient(feature_map, rois):
    from mmcv.ops import RoIAlign

    feature_map = feature_map.clone().requires_grad_()
    RoIAlign(output_size=3)(feature_map, rois).square().sum().backward()
    return feature_map.grad.cpu()


def test_deterministic_roi_align_has_the_gradient_of_the_cpu():
    feature_map = torch.randn(2, 3, 16, 12)
    rois = torch.tensor([[0, 1.5, 2.0, 9.0, 14.5], [1, 0.0, 3.0, 11.0, 7.0]])
    expected = roi_align_gradient(feature_map, rois)
    torch.use_deterministic_algorithms(True, warn_only=True)
    gradient = roi_align_gradient(feature_map.to('cuda'), rois.to('cuda'))
    torch.testing.assert_close(gradient, expected, atol=1e-3, rtol=1e-3)
