import pytest
import torch
from torch.testing import assert_close

from ..helpers import NARROW, gradients, narrow, scrambled
from . import reference

SMALL = dict(global_window_size=4, window_size=3)


class Naive(torch.nn.Module):
    def __init__(self, model, options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, images):
        weights = dict(self.model.named_parameters())
        outs = [
            reference.backbone(image.permute(1, 2, 0), weights, NARROW['depths'], NARROW['head_dim'], **self.options)
            for image in images
        ]
        return tuple(torch.stack(level).permute(0, 3, 1, 2) for level in zip(*outs, strict=True))


@pytest.mark.parametrize(
    'options',
    [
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
    ],
    ids=str,
)
@pytest.mark.parametrize('impl', ['plain', 'auto'])
def test_values_and_gradients_follow_the_equations(options, impl):
    model = scrambled(narrow(**options, impl=impl)).double()
    x = torch.randn(2, 3, 61, 43, dtype=torch.float64, requires_grad=True)
    outs, grads = gradients(model, x)
    input_grad, x.grad = x.grad, None
    wanted_outs, wanted = gradients(Naive(model, options), x)
    assert_close(outs, wanted_outs, rtol=1e-9, atol=1e-9)
    assert_close(input_grad, x.grad, rtol=1e-8, atol=1e-8)
    assert_close(grads, {name.removeprefix('model.'): grad for name, grad in wanted.items()}, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize('global_branch, reaches', [('attention', True), ('none', False)])
def test_a_far_pixel_reaches_an_output_only_through_the_global_branch(global_branch, reaches):
    # Patches in place of the convolutional stem, whose squeeze-and-excitation also sees the whole image.
    model = scrambled(narrow(global_branch=global_branch, downsample='patch', out_indices=0)).double()
    x = torch.randn(1, 3, 224, 224, dtype=torch.float64, requires_grad=True)
    model(x)[0][0, 0, 0, 0].backward()
    assert x.grad[..., 0, 0].abs().sum() > 0
    assert (x.grad[..., -1, -1].abs().sum() > 0) == reaches
