"""Hooks, adapters, pruning, quantisation and changed settings take effect on the fast paths too."""

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

from plgvit_mm import PLGViT

from ..helpers import narrow, scrambled

LAYERS = (nn.Linear, nn.LayerNorm, nn.Conv2d)
ONE_BLOCK = dict(arch=dict(embed_dims=16, depths=(1, 1, 1, 1), head_dim=8), out_indices=0, global_window_size=2)


@pytest.mark.parametrize('impl', ['plain', 'auto'])
def test_a_hook_fires_on_every_layer_and_changes_nothing(impl):
    model = scrambled(narrow(impl=impl))
    x = torch.randn(1, 3, 64, 64)
    before = model(x)
    layers = [layer for layer in model.modules() if isinstance(layer, LAYERS)]
    called = []
    for layer in layers:
        layer.register_forward_hook(lambda layer, *_: called.append(layer))
    assert_close(model(x), before, atol=1e-4, rtol=1e-4)
    assert sorted(map(id, called)) == sorted(map(id, layers))


@pytest.mark.parametrize('impl', ['lean', 'native', 'fused'])
@pytest.mark.parametrize(
    'layer, setting, value',
    [
        ('stem.downsample.norm', 'eps', 1.0),
        ('stages.0.blocks.0.norm1', 'eps', 1.0),
        ('stages.0.blocks.0.norm2', 'eps', 1.0),
        ('stages.0.blocks.0.ffn.norm1', 'eps', 1.0),
        ('stages.0.blocks.0.ffn.norm2', 'eps', 1.0),
        ('norm0', 'eps', 1.0),
        ('stages.0.blocks.0.ffn.dwconv', 'padding_mode', 'replicate'),
        ('stages.0.blocks.0.ffn.dwconv', 'bias', None),
        ('stages.0.blocks.0.attn.local_branch.qkv', 'bias', None),
        ('stem.downsample.dwconv', 'padding_mode', 'replicate'),
        ('stem.downsample.reduction', 'padding_mode', 'replicate'),
    ],
)
@torch.no_grad()
def test_a_layers_changed_setting_takes_effect(impl, layer, setting, value):
    model = scrambled(PLGViT(impl='plain', **ONE_BLOCK))
    x = torch.randn(1, 3, 12, 16)
    (unchanged,) = model(x)
    setattr(model.get_submodule(layer), setting, value)
    (expected,) = model(x)
    assert (expected - unchanged).abs().max() > 0.01

    model.impl = impl
    (actual,) = model(x)
    if model.path != impl:
        pytest.skip(f'the {impl} path cannot run on this CPU')
    assert_close(actual, expected, atol=1e-4, rtol=1e-4)


class Adapter(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base
        self.extra = nn.Linear(base.in_features, base.out_features)

    def forward(self, x):
        return self.base(x) + self.extra(x)


def test_an_adapter_learns_and_pruning_holds():
    model = scrambled(narrow())
    block = model.stages[0].blocks[0]
    adapter = Adapter(block.attn.local_branch.qkv)
    block.attn.local_branch.qkv = adapter
    pruned = prune.l1_unstructured(block.ffn.fc1, 'weight', 0.5)
    for _ in range(2):  # a stale pruned weight would fail the second backward pass
        sum(out.square().sum() for out in model(torch.randn(1, 3, 64, 64))).backward()
    assert adapter.extra.weight.grad.any()
    assert torch.equal(pruned.weight_orig.grad != 0, pruned.weight_mask.bool())


@torch.no_grad()
def test_dynamic_quantisation_is_used_and_close():
    model = narrow().eval()
    quantised = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    x = torch.randn(1, 3, 64, 64)
    expected = model(x)[-1]
    error = (quantised(x)[-1] - expected).norm() / expected.norm()
    assert 1e-4 < error < 0.1
