import random
import shutil
import sys

import pytest
import torch

from plgvit_mm.ops import ffn_lean, native
from plgvit_mm.ops.paths import NATIVE, PLAIN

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
