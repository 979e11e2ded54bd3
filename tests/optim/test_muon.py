import copy

import pytest
import torch
from torch.testing import assert_close

from plgvit_mm.optim import muon
from plgvit_mm.optim.muon import MuonAdamW
from plgvit_mm.optim.param_groups import MergedGroupsConstructor

from ..engine.toy import ToyModel


def orthogonalise(matrix):
    return muon.orthogonalise([matrix])[0]


@pytest.mark.parametrize(
    'shape, bands', [((16, 64), 1), ((200, 48), 1), ((384, 1536), 3), ((768, 192), 2), ((131, 600), 1)]
)
def test_each_band_gets_near_its_polar_factor(shape, bands):
    matrix = torch.randn(shape) * 1e-3
    found = orthogonalise(matrix).float()
    assert found.shape == shape
    if shape[0] > shape[1]:
        matrix, found = matrix.T, found.T
    for given, band in zip(matrix.chunk(bands), found.chunk(bands), strict=True):
        u, _, vh = torch.linalg.svd(given, full_matrices=False)
        values = torch.linalg.svdvals(band)
        assert values.min() > 0.6
        assert values.max() < 1.25
        assert torch.cosine_similarity(band.flatten(), (u @ vh).flatten(), 0) > 0.97


def stepped(kind, weights, gradients, **settings):
    parameters = [torch.nn.Parameter(weight.clone()) for weight in weights]
    optimiser = kind(parameters, **{'lr': 0.01, 'weight_decay': 0.1, **settings})
    for step in gradients:
        for parameter, gradient in zip(parameters, step, strict=True):
            parameter.grad = gradient.clone()
        optimiser.step()
    return parameters, optimiser


def test_matrices_move_as_under_pytorchs_muon():
    if not hasattr(torch.optim, 'Muon'):
        pytest.skip('this PyTorch has no Muon')
    weights, gradients = [torch.randn(32, 96) / 10], torch.randn(5, 1, 32, 96)
    [ours], _ = stepped(MuonAdamW, weights, gradients)
    [theirs], _ = stepped(torch.optim.Muon, weights, gradients, adjust_lr_fn='match_rms_adamw')
    assert (ours - theirs).norm() < 0.03 * (theirs - weights[0]).norm()


def test_the_rest_moves_as_under_adamw():
    weights = [torch.randn(shape) for shape in ((32,), (32, 1, 3, 3), (3, 64))]
    gradients = [[torch.randn_like(weight) for weight in weights] for _ in range(3)]
    assert_close(stepped(MuonAdamW, weights, gradients)[0], stepped(torch.optim.AdamW, weights, gradients)[0])


@pytest.mark.parametrize('bfloat16', [False, True])
def test_a_loaded_state_goes_on_alike_and_gradients_stay(monkeypatch, bfloat16):
    monkeypatch.setattr(muon, 'has_fast_bfloat16', lambda device: bfloat16)
    weights = [torch.randn(16, 4, 3, 3), torch.randn(16)]
    gradients = [[torch.randn_like(weight) for weight in weights] for _ in range(3)]
    parameters, first = stepped(MuonAdamW, weights, gradients[:2])
    second = MuonAdamW(parameters)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    for parameter, gradient in zip(parameters, gradients[2], strict=True):
        parameter.grad = gradient.clone()
    second.step()
    assert_close(parameters, stepped(MuonAdamW, weights, gradients)[0], rtol=0, atol=0)
    assert_close([parameter.grad for parameter in parameters], gradients[2], rtol=0, atol=0)


def test_the_backbones_own_rate_leaves_the_decay_rules_on():
    model = ToyModel(dict(type='PLGViT', arch=dict(embed_dims=8, depths=(1, 1, 1, 1), head_dim=4)))
    settings = dict(optimizer=dict(type='AdamW', lr=0.4, weight_decay=0.1))
    wrapper = MergedGroupsConstructor(settings, dict(backbone_lr_mult=0.25, norm_decay_mult=0.0))(model)
    of = {p: (group['lr'], group['weight_decay']) for group in wrapper.optimizer.param_groups for p in group['params']}
    layers = model.head, model.backbone.stem.conv, model.backbone.norm0
    assert [of[layer.weight] for layer in layers] == [(0.4, 0.1), (0.1, 0.1), (0.1, 0.0)]


def test_matrices_that_go_together_keep_their_own_results():
    matrices = [scale * torch.randn(shape) for shape in ((256, 300), (300, 128), (20, 30)) for scale in (1, 50)]
    torch.testing.assert_close(muon.orthogonalise(matrices), list(map(orthogonalise, matrices)), atol=0.01, rtol=0)


@pytest.mark.parametrize('shape', [(128, 1536), (192, 48), (16, 32)])
@pytest.mark.parametrize('decades', [0, 3, 8, 100])
def test_float32_keeps_to_float64_however_low_the_rank(monkeypatch, shape, decades):
    monkeypatch.setattr(muon, 'has_fast_bfloat16', lambda device: False)
    u, values, vh = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = u * torch.logspace(0, -decades, len(values)) @ vh
    exact = orthogonalise(matrix.double())
    assert (orthogonalise(matrix) - exact).norm() < 3e-3 * exact.norm()


def test_muon_stays_on_without_weight_decay():
    weights = [torch.randn(32, 96) / 10]
    gradients = torch.randn(3, 1, 32, 96)
    without_decay, _ = stepped(MuonAdamW, weights, gradients, weight_decay=0)
    tiny_decay, _ = stepped(MuonAdamW, weights, gradients, weight_decay=1e-12)
    assert_close(without_decay, tiny_decay)


def test_a_saved_adamw_state_goes_on_with_adamw():
    weights = [torch.randn(32, 96) / 10]
    gradients = torch.randn(3, 1, 32, 96)
    parameters, saved = stepped(torch.optim.AdamW, weights, gradients[:2], weight_decay=0)
    resumed = MuonAdamW(parameters)
    resumed.load_state_dict(saved.state_dict())
    parameters[0].grad = gradients[2, 0].clone()
    resumed.step()
    assert_close(parameters, stepped(torch.optim.AdamW, weights, gradients, weight_decay=0)[0])


@pytest.mark.skipif(torch.__version__ < '2.4', reason='fused AdamW and GradScaler need a GPU on this PyTorch')
def test_fused_muon_skips_an_overflow_and_unscales_its_gradients():
    start = [torch.randn(32, 32), torch.randn(32)]
    gradients = [torch.randn_like(weight) for weight in start]
    parameters = [torch.nn.Parameter(weight.clone()) for weight in start]
    optimiser = MuonAdamW(parameters, lr=0.01, weight_decay=0.1, fused=True)
    scaler = torch.amp.GradScaler('cpu')

    for factor in (float('inf'), 1.0):
        optimiser.zero_grad()
        loss = sum((weight * gradient).sum() for weight, gradient in zip(parameters, gradients, strict=True))
        scaler.scale(loss * factor).backward()
        scaler.step(optimiser)
        scaler.update()

    expected, reference = stepped(MuonAdamW, start, [gradients])
    assert_close(parameters, expected)
    assert_close(optimiser.state[parameters[0]]['momentum'], reference.state[expected[0]]['momentum'])


def test_position_biases_stay_with_adamw_however_many_heads_there_are():
    model = ToyModel(dict(type='PLGViT', arch=dict(embed_dims=8, depths=(1, 1, 1, 1), head_dim=2)))
    optimiser = MergedGroupsConstructor(dict(optimizer=dict(type='MuonAdamW', lr=0.1)))(model).optimizer
    tables = [weight for name, weight in model.named_parameters() if name.endswith('bias_table')]
    assert min(tables[-1].shape) >= 16
    tables[-1].grad = torch.ones_like(tables[-1])
    optimiser.step()
    assert 'exp_avg' in optimiser.state[tables[-1]]
