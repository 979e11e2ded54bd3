"""The stride-2 convolution's own backward pass, on any CPU."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from plgvit_mm.ops.lean import downsample


@pytest.mark.parametrize('height, width', [(1, 1), (2, 7), (9, 6)])
def test_its_gradients_equal_pytorchs(height, width, monkeypatch):
    monkeypatch.setattr(downsample, '_SLOW_FILTER_GRADIENT', True)
    x = torch.randn(3, height, width, 5, requires_grad=True)
    weight = torch.randn(4, 5, 3, 3, requires_grad=True)
    expected = F.conv2d(x.permute(0, 3, 1, 2), weight, stride=2, padding=1).permute(0, 2, 3, 1)
    actual = downsample.halving_conv(x, weight)
    assert 'HalvingConv' in actual.grad_fn.next_functions[0][0].name()
    assert_close(actual, expected)

    dy = torch.randn(expected.shape)
    gradients = torch.autograd.grad(actual, (x, weight), dy)
    assert_close(gradients, torch.autograd.grad(expected, (x, weight), dy), rtol=1e-4, atol=1e-4)
