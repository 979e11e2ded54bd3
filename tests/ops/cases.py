"""Makes arguments for the fast operations, and compares their values and gradients with the plain path's."""

from contextlib import nullcontext

import torch

from plgvit_mm.ops.weights import FFNWeights

DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
# In bfloat16, the plain path's own error reaches 2e-2.
TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 4e-2}


def half_of_a_map(batch, height, width, channels):
    """Return half of the channels of a feature map, which is not contiguous, as an attention branch gets it."""
    return torch.randn(batch, height, width, 2 * channels)[..., channels:]


def ffn_weights(dim):
    hidden = 4 * dim
    return FFNWeights(
        fc1_weight=torch.randn(hidden, dim) / dim**0.5,
        fc1_bias=torch.randn(hidden),
        norm1_weight=torch.randn(hidden),
        norm1_bias=torch.randn(hidden),
        dwconv_weight=torch.randn(hidden, 1, 3, 3),
        dwconv_bias=torch.randn(hidden),
        norm2_weight=torch.randn(hidden),
        norm2_bias=torch.randn(hidden),
        fc2_weight=torch.randn(dim, hidden) / dim**0.5,
        fc2_bias=torch.randn(dim),
    )


def attention_arguments(batch, height, width, heads, head_dim, window, has_table=True):
    dim = heads * head_dim
    weight = torch.randn(3 * dim, dim) / dim**0.5
    bias = torch.randn(3 * dim)
    table = torch.randn((2 * window - 1) ** 2, heads) if has_table else None
    return half_of_a_map(batch, height, width, dim), weight, bias, table, heads, window


def run(function, arguments, dtype, weight_dtype):
    """Return the output in training and in inference, and all gradients. The first argument is the feature map."""
    leaves = []

    def as_leaf(value, leaf_dtype=weight_dtype):
        if isinstance(value, FFNWeights):
            return FFNWeights._make(as_leaf(weight) for weight in value)
        if torch.is_tensor(value):
            value = torch.empty_strided(value.shape, value.stride(), dtype=leaf_dtype, device=DEVICE).copy_(value)
            leaves.append(value.requires_grad_())
        return value

    x = as_leaf(arguments[0], dtype)
    others = [as_leaf(argument) for argument in arguments[1:]]
    with torch.autocast(DEVICE, dtype) if dtype.itemsize == 2 else nullcontext():
        out = function(x, *others)
        with torch.no_grad():
            inferred = function(x, *others)
    torch.manual_seed(1)
    gradients = torch.autograd.grad(out, leaves, half_of_a_map(*out.shape).to(out))
    return [tensor.detach().double() for tensor in (out, inferred, *gradients)]


def assert_agrees(function, plain_function, arguments, dtype=torch.float32):
    """Compare with the plain path in float64, on an input that `dtype` holds exactly."""
    arguments[0].copy_(arguments[0].to(dtype))
    expected_results = run(plain_function, arguments, torch.float64, torch.float64)
    actual_results = run(function, arguments, dtype, torch.float32)
    for index, (actual, expected) in enumerate(zip(actual_results, expected_results, strict=True)):
        assert actual.shape == expected.shape
        assert (actual - expected).abs().max() <= TOLERANCES[dtype] * expected.abs().max().clamp(min=0.5), index
