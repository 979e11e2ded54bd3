"""Inputs that PyTorch's own operations refuse on some devices."""

from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch.testing import assert_close

from plgvit_mm.ops.reference import attention, sampling


def test_attention_takes_at_most_65535_windows_at_a_time(monkeypatch):
    qkv = torch.randn(65_537, 2, 6, requires_grad=True)
    bias = torch.randn(1, 1, 2, 2, requires_grad=True)
    q, k, v = qkv.chunk(3, dim=-1)
    expected = (q @ k.mT / 2**0.5 + bias[0]).softmax(-1) @ v
    batch_sizes = []
    original = F.scaled_dot_product_attention

    def counting(query, *arguments):
        batch_sizes.append(len(query))
        return original(query, *arguments)

    monkeypatch.setattr(F, 'scaled_dot_product_attention', counting)
    out = attention.attend(qkv, bias, heads=1)
    assert batch_sizes == [65_535, 2]
    assert_close(out, expected)
    gradients = torch.autograd.grad(out.square().sum(), (qkv, bias))
    assert_close(gradients, torch.autograd.grad(expected.square().sum(), (qkv, bias)), atol=1e-3, rtol=1e-3)


def test_apples_gpu_pools_one_axis_at_a_time():
    assert sampling._needs_separable(SimpleNamespace(is_meta=False, is_mps=True))
    assert not sampling._needs_separable(torch.zeros(1))
