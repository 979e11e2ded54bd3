"""Pooling and resizing one axis at a time, against PyTorch's own functions."""

import random

import pytest
import torch
from torch.testing import assert_close

from plgvit_mm.ops import separable
from plgvit_mm.ops.reference import sampling

from ..helpers import gradients, narrow, scrambled


def assert_same_values_and_gradients(function, reference, x, *arguments):
    actual = function(x, *arguments)
    expected = reference(x, *arguments)
    assert_close(actual, expected)
    dout = torch.randn_like(actual)
    assert_close(torch.autograd.grad(actual, x, dout), torch.autograd.grad(expected, x, dout))


@pytest.mark.parametrize('seed', range(20))
def test_pooling_and_resize_equal_pytorchs(seed):
    rng = random.Random(seed)
    height = rng.randint(1, 45)
    width = rng.randint(1, 45)
    size = rng.choice([1, 3, 7, 14])
    x = torch.randn(2, height, width, 3, dtype=torch.float64)
    if seed % 2 == 0:
        x = x.round()  # so that the maximum has ties
    x.requires_grad_()
    for pooling in ('max', 'avg', 'max+avg'):
        assert_same_values_and_gradients(separable.patch_sample, sampling.patch_sample, x, size, pooling)
    assert_same_values_and_gradients(separable.resize, sampling.resize, x, width, size)


def test_deterministic_mode_avoids_the_ops_that_raise_on_cuda():
    model = scrambled(narrow())
    x = torch.randn(2, 3, 75, 53)
    torch.use_deterministic_algorithms(True)
    with torch.profiler.profile() as profile:
        first = gradients(model, x)
    assert_close(gradients(model, x), first, rtol=0, atol=0)
    used = {event.name for event in profile.events()}
    assert 'aten::addmm' in used
    assert [name for name in used if 'adaptive_' in name or 'upsample' in name] == []
