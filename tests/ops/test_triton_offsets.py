"""Maps of over 2³¹ values. Only the programs of the last image run, so the memory before it is never touched."""

import pytest
import torch

from .cases import ffn_weights

pytest.importorskip('triton', minversion='3.4')
pytestmark = [pytest.mark.slow, pytest.mark.skipif(torch.cuda.is_available(), reason="needs Triton's interpreter")]
SIDE = 7
C = 64
BATCH = 2**31 // (SIDE * SIDE * C) + 2


@pytest.fixture(autouse=True)
def last_programs_only(monkeypatch):
    from triton.runtime import interpreter

    builder = interpreter.interpreter_builder
    call = interpreter.GridExecutor.__call__
    set_index = builder.set_grid_idx

    def run(self, *args, **kwargs):
        skipped = max(0, self.grid[0] - (2 if self.fn.__code__.co_varnames.count('steps') else 8))
        if '_table' not in self.fn.__name__ and skipped > 1000:
            self.grid = self.grid[0] - skipped, *self.grid[1:]
            monkeypatch.setattr(
                builder, 'set_grid_idx', lambda x, y, z: setattr(builder, 'grid_idx', (x + skipped, y, z))
            )
        call(self, *args, **kwargs)
        monkeypatch.setattr(builder, 'set_grid_idx', set_index)

    monkeypatch.setattr(interpreter.GridExecutor, '__call__', run)
    monkeypatch.setattr('plgvit_mm.ops.triton.common.MAX_STEPS', 16)


def ending_in(image, batch):
    big = torch.empty(batch, *image.shape[1:], dtype=image.dtype)
    big[-1:] = image
    return big


def assert_last_image_is_right(function, x, batch=BATCH):
    small = x.half().requires_grad_()
    big = ending_in(x.half(), batch).requires_grad_()
    expected = function(small)
    out = function(big)
    assert max(big.numel(), out.numel()) > 2**31
    torch.testing.assert_close(out[-1:], expected)
    dout = torch.randn_like(expected)
    [expected_gradient] = torch.autograd.grad(expected, small, dout)
    [gradient] = torch.autograd.grad(out, big, ending_in(dout, batch))
    torch.testing.assert_close(gradient[-1:], expected_gradient)


def test_sampling():
    from plgvit_mm.ops.triton import sampling

    assert_last_image_is_right(lambda x: sampling.patch_sample(x, 2, 'max+avg'), torch.randn(1, SIDE, SIDE, C))
    assert_last_image_is_right(lambda x: sampling.resize(x, SIDE, SIDE), torch.randn(1, 2, 2, C))


def test_attention():
    from plgvit_mm.ops.triton.attention import Attention

    pad = torch.randn(3 * C)
    table = torch.randn(169, 1)
    qkv = torch.randn(1, SIDE, SIDE, 3 * C)
    assert_last_image_is_right(lambda x: Attention.apply(x, pad, table, 1, 7), qkv, BATCH // 3 + 2)


def test_ffn_chain():
    from plgvit_mm.ops.triton.ffn import CHAIN

    w = ffn_weights(C // 4)
    hidden, dout = torch.randn(2, 1, SIDE, SIDE, C).half()
    results = []
    for batch in (1, BATCH):
        out, kept = CHAIN.forward(ending_in(hidden, batch), w, True)
        again, dhidden, *_ = CHAIN.backward(ending_in(dout, batch), ending_in(hidden, batch), kept, w)
        results.append([tensor[-1].clone() for tensor in (out, again, dhidden)])
    torch.testing.assert_close(*results)
