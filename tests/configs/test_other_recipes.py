import math

import numpy as np
import pytest
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope

from plgvit_mm.config.loading import load_config

from .recipe import lr_curve, optimiser_groups


@pytest.mark.parametrize('size', 'tsb')
def test_upernet_groups(size):
    cfg = load_config(f'upernet_plgvit_{size}_160k')
    wrapper, groups = optimiser_groups(cfg)
    assert type(wrapper.optimizer).__name__ == 'AdamW'
    for key, group in groups.items():
        exempt = any(part in key for part in ('norm', '.bn.', 'bias_table'))
        assert (group['lr'], group['weight_decay']) == (6e-5, 0 if exempt else 0.01), key
    assert (cfg.total_batch_size, cfg.model.backbone.drop_path_rate) == (16, 0.2)


def test_upernet_curve():
    curve = lr_curve(load_config('upernet_plgvit_t_160k'), 0)
    assert len(curve) == 160_000
    assert [curve[750], curve[1500], curve[80_750], curve[-1]] == pytest.approx([3e-5, 6e-5, 3e-5, 0], abs=3e-8)


def test_the_multi_scale_test_has_twelve_views():
    init_default_scope('mmseg')
    resize, flip, _, pack = load_config('upernet_plgvit_t_160k').tta_pipeline[1].transforms
    views = Compose([dict(type='TestTimeAug', transforms=[resize, flip, pack])])(
        dict(img=np.zeros((300, 400, 3), 'uint8'))
    )
    seen = [(image.shape[1], view.flip) for image, view in zip(views['inputs'], views['data_samples'], strict=True)]
    assert seen == [(side, flipped) for side in range(256, 897, 128) for flipped in (False, True)]


@pytest.mark.parametrize('size, drop_path', [('t', 0.2), ('s', 0.3), ('b', 0.5)])
def test_imagenet_groups(size, drop_path):
    cfg = load_config(f'plgvit_{size}_in1k')
    wrapper, groups = optimiser_groups(cfg)
    for key, group in groups.items():
        exempt = 'norm' in key or key.endswith(('bias', 'bias_table'))
        assert (group['lr'], group['weight_decay']) == (1e-3, 0 if exempt else 0.05), key
    assert (cfg.total_batch_size, cfg.model.backbone.drop_path_rate) == (1024, drop_path)
    assert wrapper.clip_grad_kwargs == dict(max_norm=1)


def test_imagenet_curve_moves_every_step():
    curve = lr_curve(load_config('plgvit_t_in1k'), 10)
    assert len(curve) == 3000 and curve[100] == pytest.approx(5e-4, rel=0.01)
    cosine = [1e-7 + (1e-3 - 1e-7) * (1 + math.cos(math.pi * step / 2800)) / 2 for step in range(2800)]
    assert curve[200:] == pytest.approx(cosine, rel=1e-6)


@pytest.mark.parametrize('name, scale, classes', [('bdd100k', (1280, 720), 10), ('agar', (1536, 1536), 5)])
@pytest.mark.parametrize('model', ['faster_rcnn_plgvit_t', 'retinanet_plgvit_t', 'retinanet_swin_t'])
def test_table_3_datasets(model, name, scale, classes):
    cfg = load_config(f'{model}_1x_{name}')
    for split in ('train', 'val', 'test'):
        assert [step.scale for step in cfg[f'{split}_dataloader'].dataset.pipeline if 'scale' in step] == [scale]
    assert cfg.model.get('roi_head', cfg.model).bbox_head.num_classes == classes
    assert cfg.model.test_cfg.get('rcnn', cfg.model.test_cfg).max_per_img == (1000 if name == 'agar' else 100)
    assert (cfg.total_batch_size, cfg.optim_wrapper.optimizer.type, cfg.train_cfg.max_epochs) == (16, 'AdamW', 12)
