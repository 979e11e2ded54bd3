"""The lean path's operations against the plain path."""

import pytest
import torch
import torch.nn.functional as F

from plgvit_mm.ops.dispatch import LEAN, PLAIN
from plgvit_mm.ops.lean import ffn, linear, sampling

from . import plain
from .cases import assert_agrees, attention_arguments, ffn_weights, half_of_a_map

DTYPES = [torch.float32]
if torch.__version__ >= '2.3':
    DTYPES += [torch.bfloat16, torch.float16]


@pytest.fixture(autouse=True)
def through_onednn(monkeypatch):
    monkeypatch.setattr(linear, '_PREFER_ONEDNN', linear._HAS_ONEDNN)
    monkeypatch.setattr(linear, '_MIN_MULTIPLICATIONS', 0)


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
@pytest.mark.parametrize('shape', [(2, 53, 9, 8), (7, 5, 3, 8), (1, 47, 1, 8), (2, 120, 130, 8)], ids=str)
def test_ffn_whole_and_in_bands(shape, dtype, monkeypatch):
    monkeypatch.setattr(ffn, 'BAND_SIZE', 1)
    assert_agrees(LEAN.ccf_ffn, plain.ccf_ffn, (torch.randn(shape), ffn_weights(shape[3])), dtype)


@pytest.mark.parametrize('inputs, outputs', [(6, 40), (40, 6), (1, 1)])
@pytest.mark.parametrize('shape', [(2, 9, 11), (1, 1, 1)], ids=str)
@pytest.mark.parametrize('biased', [True, False])
def test_linear_on_half_of_a_map(shape, inputs, outputs, biased):
    arguments = half_of_a_map(*shape, inputs), torch.randn(outputs, inputs), torch.randn(outputs) if biased else None
    assert_agrees(LEAN.linear, F.linear, arguments)


@pytest.mark.parametrize(
    'description, vectors, slow',
    [
        ('processor\t: 0\nvendor_id\t: AuthenticAMD\n', 'AVX512', True),
        ('AMD64 Family 25 Model 17 Stepping 1, AuthenticAMD', 'AVX512', True),
        ('processor\t: 0\nvendor_id\t: AuthenticAMD\n', 'AVX2', False),
        ('processor\t: 0\nvendor_id\t: GenuineIntel\n', 'AVX512', False),
    ],
)
def test_only_amd_with_avx512_leaves_mkl(description, vectors, slow, monkeypatch):
    monkeypatch.setattr(linear.cpu, 'description', lambda: description)
    monkeypatch.setattr(torch.backends.cpu, 'get_cpu_capability', lambda: vectors)
    assert linear._mkl_is_slow() == slow


def test_attention():
    assert_agrees(LEAN.window_attention, plain.window_attention, attention_arguments(2, 19, 23, 2, 24, 7))


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
@pytest.mark.parametrize('height, width', [(37, 50), (5, 14), (15, 9)])
def test_the_sampling_that_gpus_take(height, width, dtype):
    for pooling in ('max', 'avg', 'max+avg'):
        arguments = half_of_a_map(2, height, width, 6), 14, pooling
        assert_agrees(sampling.pool_by_matmul, PLAIN.patch_sample, arguments, dtype)
    assert_agrees(sampling.resize_by_matmul, PLAIN.resize, (torch.randn(2, 14, 14, 6), height, width), dtype)


def test_matrices_made_for_inference_serve_training():
    x = torch.randn(1, 5, 5, 2, requires_grad=True)
    with torch.inference_mode():
        sampling.resize_by_matmul(x, 41, 43)
    sampling.resize_by_matmul(x, 41, 43).sum().backward()
    assert x.grad.sum().item() == pytest.approx(41 * 43 * 2)
