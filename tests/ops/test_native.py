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
from plgvit_mm.ops import ffn_lean, native
from plgvit_mm.ops.native import library
from plgvit_mm.ops.paths import LEAN, NATIVE, PLAIN, choose

from ..helpers import gradients, scrambled
from .cases import DEVICE, assert_agrees, attention_arguments, ffn_weights, half_of_a_map

pytestmark = [
    pytest.mark.skipif(DEVICE != 'cpu', reason='the cases run on the GPU where there is one'),
    pytest.mark.skipif(sys.platform != 'linux' or not shutil.which('cc'), reason='needs Linux and a C compiler'),
]
DTYPES = [torch.float32, *([torch.bfloat16] if torch.__version__ >= '2.3' else [])]


@pytest.fixture(autouse=True)
def threads():
    assert native.obstacle(torch.empty(1)) is None
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def random_map(seed):
    """Its size, with a number of threads whose shares begin and end inside images."""
    rng = random.Random(seed)
    torch.set_num_threads(rng.choice([1, 2, 3, 5]))
    return rng, (rng.randint(1, 3), rng.choice([1, 2, 7, 18, 35]), rng.choice([1, 3, 8, 17, 26]))


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
@pytest.mark.parametrize('seed', range(12))
def test_values_and_gradients(seed, dtype, monkeypatch):
    monkeypatch.setattr(ffn_lean, 'BAND', 1)
    rng, size = random_map(seed)
    dim = rng.choice([6, 16, 48, 80])  # the first is left to the lean path
    window = rng.choice([1, 2, 4, 7, 14])
    cases = dict(
        ccf_ffn=(torch.randn(*size, dim), ffn_weights(dim)),
        layer_norm=(half_of_a_map(*size, dim) + 3, torch.randn(dim), torch.randn(dim)),
        depthwise_gelu=(half_of_a_map(*size, dim), torch.randn(dim, 1, 3, 3)),
        window_attention=attention_arguments(*size, rng.randint(1, 3), rng.choice([4, 8, 24, 32]), window, seed % 4),
    )
    for name, arguments in cases.items():
        assert_agrees(getattr(NATIVE, name), getattr(PLAIN, name), arguments, dtype)


@pytest.mark.parametrize('dtype', DTYPES, ids=str)
def test_large_values_are_exact_and_a_nan_is_not_lost(dtype):
    x, taps = (
        torch.linspace(-12, 12, 4096).mul(torch.tensor([[1], [1e4]])).view(2, 16, 16, 16),
        torch.zeros(16, 1, 3, 3),
    )
    taps[:, :, 1, 1] = 1
    assert_agrees(NATIVE.depthwise_gelu, PLAIN.depthwise_gelu, (x[:1], taps), dtype)
    assert_agrees(NATIVE.depthwise_gelu, PLAIN.depthwise_gelu, (x[1:], taps), dtype)
    x, *attention = attention_arguments(1, 9, 9, 2, 8, 4)
    x[0, 5, 5, 3] = torch.nan
    cases = dict(ccf_ffn=[ffn_weights(16)], layer_norm=torch.ones(2, 16), window_attention=attention)
    for name, arguments in cases.items():
        with torch.autocast('cpu', torch.bfloat16, dtype != torch.float32):
            ours, theirs = (getattr(ops, name)(x.to(dtype), *arguments).isnan() for ops in (NATIVE, PLAIN))
        assert ours[0, 5, 5].all() and not (ours & ~theirs).any()


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """As in a new process with an empty cache."""
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    monkeypatch.setattr(library, '_library', functools.cache(library._library.__wrapped__))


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
    assert choose('native', x)[0] is LEAN and reason in choose('native', x)[1]


def test_the_model_takes_the_kernels_where_they_can_serve():
    model, x = scrambled(PLGViT('nano')), torch.randn(2, 3, 75, 90)
    found = gradients(model, x)
    assert model.path == 'native'
    with FlopCounterMode(display=False):
        assert choose('auto', x)[0] is LEAN
    assert choose('auto', x.double())[0] is LEAN
    model.impl = 'plain'
    torch.testing.assert_close(found, gradients(model, x), atol=2e-3, rtol=1e-3)
