import importlib

import pytest
import torch

from ..engine.toy import toy_run
from ..helpers import plgvit, state_of


@pytest.mark.parametrize(
    'constructor, settings',
    [
        ('MergedGroupsConstructor', dict(layer_decay_rate=0.5)),
        ('mmdet.LearningRateDecayOptimizerConstructor', dict(decay_rate=0.5, decay_type='layer_wise', num_layers=12)),
        ('mmseg.LayerDecayOptimizerConstructor', dict(layer_decay_rate=0.5, num_layers=12)),
        ('mmpretrain.LearningRateDecayOptimWrapperConstructor', dict(layer_decay_rate=0.5)),
    ],
)
def test_each_layer_gets_half_the_learning_rate_of_the_next(constructor, settings):
    if constructor.startswith('mmpretrain'):
        importlib.import_module('mmpretrain.engine')
    extra = f"""
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01, weight_decay=0.1))
optim_wrapper.update(constructor={constructor!r}, paramwise_cfg={settings})
param_scheduler = []
"""
    assert plgvit('train', *toy_run('run', extra=extra)) == 0
    groups = torch.load('run/epoch_1.pth', weights_only=True)['optimizer']['param_groups']
    assert sorted({group['lr'] for group in groups}) == pytest.approx([0.01 * 0.5**n for n in range(4, -1, -1)])


@pytest.mark.slow
def test_a_compiled_run_equals_a_plain_one():
    extra = "optim_wrapper.update(constructor='MergedGroupsConstructor', paramwise_cfg=dict(norm_decay_mult=0))\n"
    extra += "optim_wrapper['optimizer']['weight_decay'] = 0.01\n"
    assert plgvit('train', *toy_run('plain', extra=extra)) == 0
    assert plgvit('train', *toy_run('compiled', extra=f"{extra}compile = dict(backend='aot_eager')")) == 0
    torch.testing.assert_close(state_of('compiled/epoch_2.pth'), state_of('plain/epoch_2.pth'), atol=1e-4, rtol=1e-3)
