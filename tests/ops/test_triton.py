"""Each Triton kernel against its plain definition: on a GPU if there is one, otherwise in Triton's interpreter."""

import pytest
import torch

from plgvit_mm.ops import dispatch
from plgvit_mm.ops.dispatch import PLAIN

from . import plain
from .cases import assert_agrees, attention_arguments, ffn_weights, half_of_a_map

pytest.importorskip('triton', minversion='3.4')
FUSED = dispatch.fused_ops()
DTYPES = [torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(autouse=True)
def few_programs(monkeypatch):
    """Make programs loop over several tiles, as they do at real sizes."""
    monkeypatch.setattr('plgvit_mm.ops.triton.common.TARGET_PROGRAMS', 3)


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
@pytest.mark.parametrize('shape', [(2, 9, 11, 96), (1, 1, 1, 8), (1, 2, 3, 2100)], ids=str)
def test_layer_norm(shape, dtype):
    arguments = torch.randn(shape) + 3, torch.randn(shape[3]), torch.randn(shape[3])
    assert_agrees(FUSED.layer_norm_for_matmul, plain.layer_norm, arguments, dtype)


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
@pytest.mark.parametrize('shape', [(2, 5, 7, 24), (3, 1, 4, 8), (1, 3, 1, 64)], ids=str)
def test_ffn(shape, dtype):
    assert_agrees(FUSED.ccf_ffn, plain.ccf_ffn, (torch.randn(shape), ffn_weights(shape[3])), dtype)


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
@pytest.mark.parametrize(
    'case',
    [
        (2, 9, 15, 2, 24, 7),
        (1, 1, 3, 1, 32, 7),
        (2, 14, 14, 1, 32, 14, False),
        (1, 11, 5, 2, 4, 9),
        (1, 3, 3, 1, 80, 2),
    ],
    ids=str,
)
def test_window_attention(case, dtype):
    if dtype == torch.bfloat16 and not torch.cuda.is_available():
        pytest.skip("Triton's interpreter cannot multiply bfloat16 matrices")
    assert_agrees(FUSED.window_attention, plain.window_attention, attention_arguments(*case), dtype)


@pytest.mark.parametrize('pooling, dtype', [('max', DTYPES[0]), ('avg', DTYPES[0]), *(('max+avg', d) for d in DTYPES)])
@pytest.mark.parametrize('shape, size', [((2, 11, 37, 5), 3), ((1, 2, 1, 40), 5), ((1, 4, 7, 3), 4)], ids=str)
def test_pooling(shape, size, pooling, dtype):
    x = half_of_a_map(*shape).mul_(2).round_()  # with ties for the maximum
    assert_agrees(FUSED.patch_sample, PLAIN.patch_sample, (x, size, pooling), dtype)


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
@pytest.mark.parametrize('shape, size', [((2, 3, 3, 5), (11, 37)), ((1, 5, 5, 40), (2, 1)), ((1, 1, 1, 3), (4, 7))])
def test_resize(shape, size, dtype):
    assert_agrees(FUSED.resize, PLAIN.resize, (torch.randn(shape), *size), dtype)
