"""Narrow models of every kind, each trained for an epoch from the config that `plgvit init` wrote."""

from functools import cache

import pytest

from .folders import initialised
from .helpers import NARROW, plgvit

WIDTHS = [16, 32, 64, 128]
TWO_STAGE = dict(
    neck=dict(in_channels=WIDTHS, out_channels=16),
    rpn_head=dict(in_channels=16, feat_channels=16),
    roi_head=dict(bbox_roi_extractor=dict(out_channels=16), bbox_head=dict(in_channels=16, fc_out_channels=32)),
    test_cfg=dict(rpn=dict(max_per_img=60), rcnn=dict(max_per_img=20)),
)
MASK_HEAD = dict(mask_roi_extractor=dict(out_channels=16), mask_head=dict(in_channels=16, conv_out_channels=16))
MODELS = dict(
    faster_rcnn=('voc', TWO_STAGE),
    mask_rcnn=('coco', dict(TWO_STAGE, roi_head=TWO_STAGE['roi_head'] | MASK_HEAD)),
    retinanet=(
        'yolo',
        dict(
            neck=dict(in_channels=WIDTHS[1:], out_channels=16),
            bbox_head=dict(in_channels=16, feat_channels=16, init_cfg=dict(type='Xavier', layer='Conv2d')),
        ),
    ),
    gfl=(
        'voc',
        dict(
            neck=dict(in_channels=WIDTHS[1:], out_channels=16),
            bbox_head=dict(in_channels=16, feat_channels=16),
            test_cfg=dict(score_thr=0.0),
        ),
    ),
    semantic_fpn=('masks', dict(neck=dict(in_channels=WIDTHS))),
    upernet=(
        'masks',
        dict(decode_head=dict(in_channels=WIDTHS, channels=16), auxiliary_head=dict(in_channels=64, channels=16)),
    ),
    classifier=('folders', dict(head=dict(in_channels=128))),
)


@pytest.fixture(scope='session')
def trained(tmp_path_factory):
    """Gives a model's config and checkpoint."""

    @cache
    def train(name):
        layout, model = MODELS[name]
        folder = tmp_path_factory.mktemp(name)
        flags = ('--model', name, '--scratch', '--epochs', 1, '--image-size', 96, '--batch-size', 2)
        initialised(layout, *flags, root=folder / 'data', **(dict(outlines=True) if layout == 'coco' else {}))
        model = dict(model, backbone=dict(arch=dict(NARROW, _delete_=True)))
        loaders = 'train_dataloader = dict(num_workers=0)\nval_dataloader = test_dataloader = dict(num_workers=0)'
        config = folder / 'narrow.py'
        config.write_text(f"_base_ = './my.py'\nmodel = {model!r}\nrandomness = dict(seed=0)\n{loaders}\n")
        assert plgvit('train', config, '--work-dir', folder / 'run') == 0
        return config, folder / 'run/epoch_1.pth'

    return train
