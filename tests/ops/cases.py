"""Arguments for each hot operation, and its values and gradients on any path."""

from contextlib import nullcontext

import torch

from plgvit_mm.ops.ffn import FFNWeights

DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'


def half_of_a_map(batch, height, width, channels):
    return torch.randn(batch, height, width, 2 * channels)[..., channels:]


def ffn_weights(dim):
    wide = 4 * dim
    shapes = [(wide, dim), *[(wide,)] * 3, (wide, 1, 3, 3), *[(wide,)] * 3, (dim, wide), (dim,)]
    return FFNWeights._make(torch.randn(shape) / (dim if len(shape) == 2 else 1) ** 0.5 for shape in shapes)


def attention_arguments(batch, height, width, heads, head_dim, window, table=True):
    dim = heads * head_dim
    weights = torch.randn(3 * dim, dim) / dim**0.5, torch.randn(3 * dim)
    bias = torch.randn((2 * window - 1) ** 2, heads) if table else None
    return half_of_a_map(batch, height, width, dim), *weights, bias, heads, window


def run(function, arguments, dtype, weight_dtype):
    """The output and all gradients, in float64. The first argument is the map."""
    leaves = []

    def leaf(value, kind=weight_dtype):
        if isinstance(value, FFNWeights):
            return FFNWeights._make(map(leaf, value))
        if torch.is_tensor(value):
            value = torch.empty_strided(value.shape, value.stride(), dtype=kind, device=DEVICE).copy_(value)
            leaves.append(value.requires_grad_())
        return value

    with torch.autocast(DEVICE, dtype) if dtype.itemsize == 2 else nullcontext():
        given = leaf(arguments[0], dtype), *map(leaf, arguments[1:])
        out = function(*given)
        with torch.no_grad():
            inferred = function(*given)
    torch.manual_seed(1)
    grads = torch.autograd.grad(out, leaves, half_of_a_map(*out.shape).to(out))
    return [tensor.detach().double() for tensor in (out, inferred, *grads)]


def assert_agrees(function, plain, arguments, dtype=torch.float32):
    """Against the plain definition in float64, on an input that `dtype` holds exactly."""
    arguments[0].copy_(arguments[0].to(dtype))
    wanted = run(plain, arguments, torch.float64, torch.float64)
    tolerance = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 4e-2}[dtype]  # the plain path reaches 2e-2
    for index, (ours, theirs) in enumerate(zip(run(function, arguments, dtype, torch.float32), wanted, strict=True)):
        assert ours.shape == theirs.shape
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max().clamp(min=0.5), index
