"""A compiled block must hand CUDA's attention kernel a bias whose rows are contiguous, in both passes.

The kernel is replaced by one for the CPU that makes the same demand, and PyTorch's real compiler lays out the tensors.
"""

import shutil

import pytest
import torch
import torch.nn.functional as F

from plgvit_mm import PLGViT

from ..helpers import scrambled

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which('g++'), reason='torch.compile needs g++')]

FORWARD = torch.ops.aten._scaled_dot_product_efficient_attention.default
BACKWARD = torch.ops.aten._scaled_dot_product_efficient_attention_backward.default

# CUDA's kernel pads the last dimension of these tensors to a multiple of these numbers, and the compiler expects that.
BIAS_ALIGNMENT = 8
BIAS_GRADIENT_ALIGNMENT = 16
LOG_SUM_EXP_ALIGNMENT = 32


def pad_rows(tensor, multiple):
    """Pad the last dimension with zeros, up to the next multiple."""
    padding = -tensor.shape[-1] % multiple
    return F.pad(tensor, (0, padding))


def attention_weights(query, key, bias):
    if bias.stride(-1) != 1:
        raise RuntimeError(f'The last dimension of the bias must be contiguous, and its strides are {bias.stride()}.')
    logits = query @ key.mT * query.shape[-1] ** -0.5
    return (logits + bias).softmax(-1)


def with_tokens_before_heads(tensor):
    return tensor.transpose(1, 2).contiguous().transpose(1, 2)


def forward_kernel(query, key, value, bias, *unused):
    output = attention_weights(query, key, bias) @ value
    windows, heads, tokens, _ = query.shape
    log_sum_exp = pad_rows(query.new_zeros(windows, heads, tokens), LOG_SUM_EXP_ALIGNMENT)
    return with_tokens_before_heads(output), log_sum_exp, torch.tensor(0), torch.tensor(0)


def backward_kernel(doutput, query, key, value, bias, *unused):
    weights = attention_weights(query, key, bias)
    dweights = doutput @ value.mT
    dlogits = weights * (dweights - (dweights * weights).sum(-1, keepdim=True))
    scale = query.shape[-1] ** -0.5
    dquery = with_tokens_before_heads(dlogits @ key * scale)
    dkey = with_tokens_before_heads(dlogits.mT @ query * scale)
    dvalue = with_tokens_before_heads(weights.mT @ doutput)
    tokens = bias.shape[-1]
    dbias = pad_rows(dlogits, BIAS_GRADIENT_ALIGNMENT)[..., :tokens]
    return dquery, dkey, dvalue, dbias


def attention_as_on_cuda(query, key, value, bias):
    """Pad the bias if its rows are not aligned, and call the kernel."""
    tokens = bias.shape[-1]
    if bias.stride(-2) % BIAS_ALIGNMENT:
        bias = pad_rows(bias, BIAS_ALIGNMENT)[..., :tokens]
    output, *_ = FORWARD(query, key, value, bias.expand(*query.shape[:3], tokens), True)
    return output


def test_a_compiled_block_has_the_gradients_of_an_eager_one(monkeypatch):
    from torch._inductor import config, lowering

    model = scrambled(PLGViT(dict(embed_dims=32, depths=(1, 1, 1, 1), head_dim=16), impl='plain'))
    block = model.stages[2].blocks[0]  # it has both branches
    x = torch.randn(2, 9, 9, 128)
    weights = list(block.parameters())
    expected = torch.autograd.grad(block(x).square().mean(), weights)

    monkeypatch.setattr(F, 'scaled_dot_product_attention', attention_as_on_cuda)
    monkeypatch.setattr(config, 'force_disable_caches', True)
    # On a CPU the compiler would copy the saved bias to the right layout. On CUDA it passes it on as it is.
    monkeypatch.setitem(lowering._maybe_layout_constraints, BACKWARD, None)
    with torch.library._scoped_library('aten', 'IMPL') as library:
        library.impl(FORWARD, forward_kernel, 'CPU')
        library.impl(BACKWARD, backward_kernel, 'CPU')
        output = torch.compile(block, fullgraph=True)(x)
        gradients = torch.autograd.grad(output.square().mean(), weights)
    torch.testing.assert_close(gradients, expected, atol=1e-5, rtol=1e-3)
