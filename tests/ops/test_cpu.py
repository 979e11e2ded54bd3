"""The C kernels against the plain path, and what happens if they cannot be built."""

import functools
import platform
import random
import shutil
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from plgvit_mm import PLGViT
from plgvit_mm.ops.cpu import library
from plgvit_mm.ops.dispatch import LEAN, NATIVE, choose
from plgvit_mm.ops.lean import ffn as lean_ffn

from ..helpers import gradients, scrambled
from . import plain
from .cases import DEVICE, assert_agrees, attention_arguments, ffn_weights, half_of_a_map

pytestmark = [
    pytest.mark.skipif(DEVICE != 'cpu', reason='the cases run on the GPU where there is one'),
    pytest.mark.skipif(sys.platform != 'linux' or not shutil.which('cc'), reason='needs Linux and a C compiler'),
]
DTYPES = [torch.float32]
if torch.__version__ >= '2.3':
    DTYPES.append(torch.bfloat16)


@pytest.fixture(autouse=True)
def threads():
    assert library.unsupported_reason(torch.empty(1)) is None
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def random_map(seed):
    """Draw the size of a feature map, and set a number of threads whose shares begin and end inside images."""
    rng = random.Random(seed)
    torch.set_num_threads(rng.choice([1, 2, 3, 5]))
    return rng, (rng.randint(1, 3), rng.choice([1, 2, 7, 18, 35]), rng.choice([1, 3, 8, 17, 26]))


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
@pytest.mark.parametrize('seed', range(12))
def test_values_and_gradients(seed, dtype, monkeypatch):
    monkeypatch.setattr(lean_ffn, 'BAND_SIZE', 1)
    rng, size = random_map(seed)
    dim = rng.choice([6, 16, 48, 80])  # the first is left to the lean path
    window = rng.choice([1, 2, 4, 7, 14])
    ffn = (torch.randn(*size, dim), ffn_weights(dim))
    norm = (half_of_a_map(*size, dim) + 3, torch.randn(dim), torch.randn(dim))
    depthwise = (half_of_a_map(*size, dim), torch.randn(dim, 1, 3, 3))
    heads = rng.randint(1, 3)
    attention = attention_arguments(*size, heads, rng.choice([4, 8, 24, 32]), window, has_table=seed % 4 != 0)
    assert_agrees(NATIVE.ccf_ffn, plain.ccf_ffn, ffn, dtype)
    assert_agrees(NATIVE.layer_norm_for_matmul, plain.layer_norm, norm, dtype)
    assert_agrees(NATIVE.depthwise_gelu, plain.depthwise_gelu, depthwise, dtype)
    assert_agrees(NATIVE.window_attention, plain.window_attention, attention, dtype)


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
@pytest.mark.parametrize('largest', [12, 120_000])
def test_the_gelu_is_exact_for_large_values(largest, dtype):
    x = torch.linspace(-largest, largest, 4096).view(1, 16, 16, 16)
    identity_filter = torch.zeros(16, 1, 3, 3)
    identity_filter[:, :, 1, 1] = 1
    assert_agrees(NATIVE.depthwise_gelu, plain.depthwise_gelu, (x, identity_filter), dtype)


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
def test_a_nan_is_not_lost_and_does_not_spread(dtype):
    x, *attention_weights = attention_arguments(1, 9, 9, 2, 8, 4)
    x[0, 5, 5, 3] = torch.nan
    cases = [
        (NATIVE.ccf_ffn, plain.ccf_ffn, [ffn_weights(16)]),
        (NATIVE.layer_norm_for_matmul, plain.layer_norm, torch.ones(2, 16)),
        (NATIVE.window_attention, plain.window_attention, attention_weights),
    ]
    for function, plain_function, weights in cases:
        with torch.autocast('cpu', torch.bfloat16, dtype != torch.float32):
            is_nan = function(x.to(dtype), *weights).isnan()
            plain_is_nan = plain_function(x.to(dtype), *weights).isnan()
        assert is_nan[0, 5, 5].all()
        assert not (is_nan & ~plain_is_nan).any()


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """As in a new process with an empty cache."""
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    monkeypatch.setattr(library, '_load_library', functools.cache(library._load_library.__wrapped__))


@pytest.mark.skipif(platform.machine() != 'x86_64', reason="the flags are x86's")
@pytest.mark.parametrize('without', ['-mno-avx512f', '-mno-avx'])
def test_narrower_vectors(without, fresh, monkeypatch):
    monkeypatch.setattr(library, '_FLAGS', [*library._FLAGS, without])
    for seed in range(4):
        test_values_and_gradients(seed, DTYPES[seed % len(DTYPES)], monkeypatch)
    assert len(list(Path('plgvit_mm').glob('*.so'))) == len(DTYPES)


@pytest.mark.parametrize(
    'variable, value, reason',
    [
        ('CC', 'no-such-compiler', 'install gcc'),
        ('CC', 'cc -fno-such-flag', 'no-such-flag'),
        ('XDG_CACHE_HOME', __file__, 'cannot be built'),
    ],
)
def test_kernels_that_cannot_be_built_leave_the_lean_path(variable, value, reason, fresh, monkeypatch):
    monkeypatch.setenv(variable, value)
    x = torch.ones(1, 3, 32, 32)
    assert choose('auto', x) == (LEAN, '')
    assert choose('native', x)[0] is LEAN
    assert reason in choose('native', x)[1]


def test_the_model_takes_the_kernels_where_they_can_serve():
    model = scrambled(PLGViT('nano'))
    x = torch.randn(2, 3, 75, 90)
    native_results = gradients(model, x)
    assert model.path == 'native'
    with FlopCounterMode(display=False):
        assert choose('auto', x)[0] is LEAN
    assert choose('auto', x.double())[0] is LEAN
    model.impl = 'plain'
    torch.testing.assert_close(native_results, gradients(model, x), atol=2e-3, rtol=1e-3)
