import pytest

from plgvit_mm.config.loading import load_config

from .recipe import lr_curve, optimiser_groups

DETECTORS = [f'mask_rcnn_plgvit_{size}_{schedule}' for size in 'tsb' for schedule in ('1x', '3x')]
DETECTORS += ['faster_rcnn_plgvit_t_1x', 'retinanet_plgvit_t_1x']


@pytest.mark.parametrize('name', DETECTORS)
def test_optimiser_groups(name):
    cfg = load_config(name)
    wrapper, groups = optimiser_groups(cfg)
    assert type(wrapper.optimizer).__name__ == 'AdamW' and wrapper.clip_grad_kwargs is None
    assert len(wrapper.optimizer.param_groups) == 2
    for key, group in groups.items():
        exempt = 'norm' in key or 'bias_table' in key
        assert (group['lr'], group['weight_decay']) == (1e-4, 0 if exempt else 0.05), key
    assert cfg.total_batch_size == 16
    assert cfg.model.backbone.drop_path_rate == (0.3 if '_b_' in name else 0.2)


@pytest.mark.parametrize('name', DETECTORS)
def test_learning_rate_curve(name):
    epochs, first, second = (36, 27, 33) if '3x' in name else (12, 8, 11)
    curve = lr_curve(load_config(name), steps_per_epoch=100)
    assert len(curve) == epochs * 100
    assert [curve[0], curve[250], curve[499]] == pytest.approx([1e-7, 5.015e-5, 1e-4], rel=1e-3)
    around = [curve[epoch * 100 + offset] for epoch in (first, second) for offset in (-1, 0)]
    assert around == pytest.approx([1e-4, 1e-5, 1e-5, 1e-6])


@pytest.mark.parametrize('schedule, sides', [('1x', {800}), ('3x', set(range(480, 801, 32)))])
def test_training_scales(schedule, sides):
    import numpy as np
    from mmengine.dataset import Compose
    from mmengine.registry import init_default_scope

    init_default_scope('mmdet')
    steps = load_config(f'mask_rcnn_plgvit_t_{schedule}').train_dataloader.dataset.pipeline
    pipeline = Compose(steps[2:-1])
    np.random.seed(0)
    shapes = [pipeline(dict(img=np.zeros((50, 50, 3), np.uint8)))['img_shape'] for _ in range(150)]
    assert {min(shape) for shape in shapes} == sides
    assert any(height != width for height, width in shapes) == (schedule == '3x')  # the crop branch
