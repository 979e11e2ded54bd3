"""Each compute path that a CPU has, against the independent implementation in reference.py."""

import pytest
import torch
from torch.testing import assert_close

from plgvit_mm import PLGViT
from plgvit_mm.ops.cpu import library

from ..helpers import gradients, narrow, scrambled
from . import reference

ARCH = dict(embed_dims=16, depths=(1, 1, 2, 1), head_dim=8)  # the narrowest that every C kernel takes
SMALL = dict(global_window_size=4, window_size=3)
C_KERNELS = {f'{name}_{direction}' for name in ('attention', 'chain', 'norm') for direction in ('forward', 'backward')}
DESIGNS = [
    {},
    SMALL,
    dict(SMALL, pooling='max'),
    dict(SMALL, pooling='avg'),
    dict(SMALL, global_branch='ppm'),
    dict(SMALL, global_branch='none'),
    dict(SMALL, channel_split=False),
    dict(SMALL, rel_pos_bias=False),
    dict(SMALL, ffn='mlp'),
    dict(SMALL, downsample='patch'),
]


class Naive(torch.nn.Module):
    """Runs the independent implementation with a backbone's parameters."""

    def __init__(self, model, options):
        super().__init__()
        self.model = model
        self.options = options

    def forward(self, images):
        weights = dict(self.model.named_parameters())
        outputs = []
        for image in images.permute(0, 2, 3, 1):
            outputs.append(reference.backbone(image, weights, ARCH['depths'], ARCH['head_dim'], **self.options))
        return tuple(torch.stack(level).permute(0, 3, 1, 2) for level in zip(*outputs, strict=True))


def results(model, images):
    """Return the outputs, and the gradients of the images and of the parameters, by name."""
    images = images.clone().requires_grad_()
    outputs, parameter_gradients = gradients(model, images)
    named = {name.removeprefix('model.'): gradient for name, gradient in parameter_gradients.items()}
    named.update({f'output {index}': output for index, output in enumerate(outputs)})
    named['images'] = images.grad
    return named


@pytest.fixture(scope='module', params=DESIGNS, ids=str)
def case(request):
    """A design, weights and images that float32 holds exactly, and the equations' results for them in float64."""
    options = request.param
    torch.manual_seed(0)
    model = scrambled(PLGViT(ARCH, **options)).double()
    images = torch.randn(2, 3, 61, 43).double()
    return options, model.state_dict(), images, results(Naive(model, options), images)


@pytest.mark.parametrize('impl', ['plain', 'lean'])
def test_the_pytorch_paths_follow_the_equations(case, impl):
    options, weights, images, expected = case
    model = PLGViT(ARCH, impl=impl, **options).double()
    model.load_state_dict(weights)
    assert_close(results(model, images), expected, rtol=1e-8, atol=1e-8)
    assert model.path == impl


def test_the_c_kernels_follow_the_equations(case, monkeypatch):
    options, weights, images, expected = case
    reason = library.unsupported_reason(images.float())
    if reason:
        pytest.skip(reason)
    compiled = library._load_library(torch.float32)
    called = set()

    class Spy:
        def __getattr__(self, name):
            called.add(name)
            return getattr(compiled, name)

    monkeypatch.setattr(library, '_load_library', lambda dtype: Spy())
    model = PLGViT(ARCH, impl='native', **options)
    model.load_state_dict(weights)
    actual = results(model, images.float())
    assert called == C_KERNELS
    for name, value in expected.items():
        assert (actual[name] - value).norm() < 1e-4 * value.norm(), name


@pytest.mark.parametrize('global_branch, reaches', [('attention', True), ('none', False)])
def test_a_far_pixel_reaches_an_output_only_through_the_global_branch(global_branch, reaches):
    # Patches replace the convolutional stem, whose squeeze-and-excitation also sees the whole image.
    model = scrambled(narrow(global_branch=global_branch, downsample='patch', out_indices=0)).double()
    x = torch.randn(1, 3, 224, 224, dtype=torch.float64, requires_grad=True)
    model(x)[0][0, 0, 0, 0].backward()
    assert x.grad[..., 0, 0].abs().sum() > 0
    assert (x.grad[..., -1, -1].abs().sum() > 0) == reaches
