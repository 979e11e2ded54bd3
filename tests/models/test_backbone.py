import copy
import math
import random

import pytest
import torch
from torch.testing import assert_close

from plgvit_mm import PLGViT

from ..helpers import NARROW, gradients, narrow, python, scrambled


@pytest.mark.parametrize('arch, millions, width', [('tiny', 26.128, 64), ('small', 50.885, 96), ('base', 90.055, 128)])
def test_sizes(arch, millions, width):
    with torch.device('meta'):
        model = PLGViT(arch)
    assert round(sum(p.numel() for p in model.parameters()) / 1e6, 3) == millions
    assert model.out_channels == (width, 2 * width, 4 * width, 8 * width)


@pytest.mark.parametrize(
    'arch, windows',
    [
        ('nano', (4, 8)),
        ('N', (4, 8)),
        ('tiny', (7, 14)),
        (dict(embed_dims=48, depths=(1, 1, 3, 2), head_dim=24), (7, 14)),  # Nano's sizes, as configs store them
    ],
)
def test_only_a_named_size_has_its_own_default_windows(arch, windows):
    with torch.device('meta'):
        design = PLGViT(arch, out_indices=0).design
    assert (design.window_size, design.global_window_size) == windows


@pytest.mark.parametrize('downsample', ['conv', 'patch'])
def test_any_size_gives_maps_rounded_up(downsample):
    model = narrow(in_channels=5, downsample=downsample).eval()
    rng = random.Random(0)
    for height, width in [(32, 32), (33, 257), *((rng.randint(32, 150), rng.randint(32, 150)) for _ in range(12))]:
        with torch.no_grad():
            outs = model(torch.randn(1, 5, height, width))
        wanted = [(1, 4 * s, math.ceil(height / s), math.ceil(width / s)) for s in (4, 8, 16, 32)]
        assert [out.shape for out in outs] == wanted
        assert all(out.isfinite().all() for out in outs)
        assert all(out.is_contiguous() for out in outs)


@pytest.mark.parametrize('out_indices', [(0,), (1, 2, 3), (0, 2), (3,), -1])
def test_every_parameter_learns_whatever_the_outputs(out_indices):
    full = scrambled(narrow())
    model = narrow(out_indices=out_indices)
    model.load_state_dict(full.state_dict(), strict=False)
    x = torch.randn(2, 3, 64, 64)
    outs, grads = gradients(model, x)
    assert_close(outs, tuple(full(x)[index] for index in model.out_indices))
    assert [name for name, grad in grads.items() if grad is None or not grad.any()] == []


def test_checkpointing_keeps_the_gradients_with_drop_path_on():
    results = []
    for with_cp in (False, True):
        torch.manual_seed(0)
        results.append(gradients(scrambled(narrow(with_cp=with_cp, drop_path_rate=0.5)), torch.randn(4, 3, 40, 40)))
    assert_close(*results)


def test_drop_path_rises_linearly_and_keeps_the_mean():
    model = narrow(drop_path_rate=0.4)
    blocks = [block for stage in model.stages for block in stage.blocks]
    assert [block.drop_path for block in blocks] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    block = scrambled(blocks[-1])
    x = torch.randn(1, 2, 2, 128)
    with torch.no_grad():
        block.ffn.fc2.weight.zero_()
        block.ffn.fc2.bias.zero_()
        whole = block.eval()(x) - x
        ratios = ((block.train()(x.expand(2000, -1, -1, -1)) - x) * whole).sum((1, 2, 3)) / whole.square().sum()
    assert ratios.round(decimals=3).unique().tolist() == pytest.approx([0, 1 / 0.6], abs=1e-3)
    assert ratios.mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize('with_cp', [False, True])
def test_frozen_stages_are_frozen_from_construction(with_cp):
    model = narrow(frozen_stages=2, with_cp=with_cp, drop_path_rate=0.1)
    frozen = ('stem.', 'stages.0.', 'stages.1.', 'norm0.', 'norm1.')
    assert all(p.requires_grad != name.startswith(frozen) for name, p in model.named_parameters())
    assert [stage.training for stage in model.train().stages] == [False, False, True, True]
    _, grads = gradients(model, torch.randn(8, 3, 64, 64))
    assert all(grad.any() for grad in grads.values())


@pytest.mark.skipif(torch.__version__ < '2.3', reason='CPU autocast is incomplete')
@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float16])
def test_mixed_precision_stays_near_float32(dtype):
    model = narrow()
    x = torch.randn(2, 3, 70, 50)
    wanted_outs, wanted = gradients(copy.deepcopy(model), x)
    outs, grads = gradients(model, x, dtype)
    assert_close(outs, wanted_outs, atol=0.2, rtol=0, check_dtype=False)
    ours, theirs = (torch.cat([grad.flatten() for grad in each.values()]) for each in (grads, wanted))
    assert (ours - theirs).norm() < 0.05 * theirs.norm()


@pytest.mark.parametrize(
    'options, message',
    [
        (dict(arch='huge'), "arch must be 'nano', 'tiny', 'small', 'base' or a dict"),
        (dict(arch=dict(embed_dims=64)), 'arch must be'),
        (dict(arch={**NARROW, 'head_dim': 5}), 'whole heads of 5'),
        (dict(arch={**NARROW, 'depths': (1, 1)}), 'depths must be four'),
        (dict(out_indices=(2, 1)), 'out_indices must be rising'),
        (dict(out_indices=(4,)), 'out_indices'),
        (dict(pooling='sum'), 'pooling must be one of'),
        (dict(window_size=0), 'window_size must be a positive'),
        (dict(drop_path_rate=1), 'drop_path_rate'),
        (dict(frozen_stages=5), 'frozen_stages'),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        narrow(**options)


def test_parameter_names_are_the_released_ones():
    layers = ['norm1', 'norm2', 'ffn.fc1', 'ffn.norm1', 'ffn.dwconv', 'ffn.norm2', 'ffn.fc2']
    layers += [f'attn.{side}_branch.{layer}' for side in ('local', 'global') for layer in ('qkv', 'proj')]
    block = {f'{layer}.{kind}' for layer in layers for kind in ('weight', 'bias')}
    block |= {f'attn.{side}_branch.relative_position_bias_table' for side in ('local', 'global')}
    down = {f'{layer}.weight' for layer in ['dwconv', 'se.fc1', 'se.fc2', 'pwconv', 'reduction', 'norm']} | {
        'norm.bias'
    }
    wanted = {'stem.conv.weight', 'stem.conv.bias', 'norm1.weight', 'norm1.bias'}
    wanted |= {f'{owner}.downsample.{name}' for owner in ('stem', 'stages.1') for name in down}
    wanted |= {f'stages.{stage}.blocks.0.{name}' for stage in (0, 1) for name in block}
    assert set(narrow(out_indices=1).state_dict()) == wanted


@pytest.mark.parametrize('scope', ['mmdet', 'mmseg', 'mmpretrain'])
def test_builds_in_each_scope(scope):
    registry = pytest.importorskip(f'{scope}.registry').MODELS
    assert isinstance(registry.build(dict(type='PLGViT', arch=NARROW)), PLGViT)


def test_the_backbone_imports_no_task_library():
    code = (
        'import sys; from plgvit_mm import PLGViT; print([m for m in ("mmdet", "mmseg", "mmcv") if m in sys.modules])'
    )
    assert python(code).splitlines()[-1] == '[]'
