"""Window attention (Eq. 2) through the kernels of ``attention.c``."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..layers import keep_strides
from ..lean import attention as lean
from ..lean.linear import linear
from .library import LANES, call_kernel, float_zeros, worker_count


def window_attention(
    x: Tensor, weight: Tensor, bias: Tensor, bias_table: Tensor | None, heads: int, window: int
) -> Tensor:
    """Compute what :func:`plgvit_mm.ops.lean.attention.window_attention` does."""
    head_dim = len(weight) // (3 * heads)
    if head_dim % (LANES // 2):
        return lean.window_attention(x, weight, bias, bias_table, heads, window)
    table_size = (2 * window - 1) ** 2
    if bias_table is None:
        head_tables = float_zeros(heads, table_size)
    else:
        head_tables = keep_strides(bias_table).float().t().reshape(heads, table_size).contiguous()
    qkv = linear(x, weight, bias)
    pad_token = bias.float().contiguous()
    return _Attention.apply(qkv, pad_token, head_tables, window)


def _plan(qkv: Tensor, heads: int, window: int) -> tuple[int, Tensor, tuple[int, ...]]:
    """Return the number of workers, their scratch memory, and the sizes that are a kernel's last arguments."""
    batch, height, width, qkv_channels = qkv.shape
    head_dim = qkv_channels // (3 * heads)
    windows = batch * math.ceil(height / window) * math.ceil(width / window)
    workers = worker_count(heads * windows)
    padded_tokens = math.ceil(window**2 / LANES) * LANES
    padded_dim = math.ceil(head_dim / LANES) * LANES
    # This is the layout of `Scratch` in attention.c.
    scratch = float_zeros(workers, padded_tokens, 6 * padded_dim + 4 * padded_tokens + 2)
    return workers, scratch, (batch, height, width, heads, head_dim, window)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, pad_token: Tensor, tables: Tensor, window: int) -> Tensor:
        workers, scratch, sizes = _plan(qkv, len(tables), window)
        out = qkv.new_empty(*qkv.shape[:3], qkv.shape[3] // 3)
        call_kernel('attention_forward', workers, scratch, qkv, pad_token, tables, out, *sizes)
        ctx.window = window
        ctx.save_for_backward(qkv, pad_token, tables)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor) -> Any:
        qkv, pad_token, tables = ctx.saved_tensors
        workers, scratch, sizes = _plan(qkv, len(tables), ctx.window)
        dqkv = torch.empty_like(qkv)
        pad_sums = float_zeros(workers, *pad_token.shape)
        table_sums = float_zeros(workers, *tables.shape)
        inputs = (qkv, pad_token, tables, dout.contiguous())
        call_kernel('attention_backward', workers, scratch, *inputs, dqkv, pad_sums, table_sums, *sizes)
        return dqkv, pad_sums.sum(0), table_sums.sum(0), None
