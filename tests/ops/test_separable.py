"""Pooling and resizing one axis at a time, against PyTorch's own functions."""

import random

import pytest
import torch
from torch.testing import assert_close

from plgvit_mm.ops import separable
from plgvit_mm.ops.reference import sampling

from ..helpers import gradients, narrow, scrambled


def same_with_gradient(ours, theirs, x):
    a, b = ours(x), theirs(x)
    assert_close(a, b)
    seed = torch.randn_like(a)
    assert_close(torch.autograd.grad(a, x, seed), torch.autograd.grad(b, x, seed))


@pytest.mark.parametrize('seed', range(20))
def test_pooling_and_resize_equal_pytorchs(seed):
    rng = random.Random(seed)
    height, width, size = rng.randint(1, 45), rng.randint(1, 45), rng.choice([1, 3, 7, 14])
    x = torch.randn(2, height, width, 3, dtype=torch.float64).round(decimals=seed % 2 * 9).requires_grad_()  # ties too
    for pooling in ('max', 'avg', 'max+avg'):
        same_with_gradient(
            lambda x, p=pooling: separable.patch_sample(x, size, p),
            lambda x, p=pooling: sampling.patch_sample(x, size, p),
            x,
        )
    same_with_gradient(lambda x: separable.resize(x, width, size), lambda x: sampling.resize(x, width, size), x)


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
