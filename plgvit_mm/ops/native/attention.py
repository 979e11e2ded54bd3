"""Window attention through ``attention.c``."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .. import attention
from ..linear import linear
from ..strides import keep_strides
from .library import LANES, call, floats, workers_for


def _work(qkv: Tensor, heads: int, window: int) -> tuple[int, Tensor, tuple[int, ...]]:
    """The number of workers, their scratch, and the sizes that end a kernel's arguments."""
    batch, height, width, channels = qkv.shape
    head = channels // (3 * heads)
    workers = workers_for(heads * batch * -(-height // window) * -(-width // window))
    tokens, padded = (-(-count // LANES) * LANES for count in (window**2, head))
    return workers, floats(workers, tokens, 6 * padded + 4 * tokens + 2), (batch, height, width, heads, head, window)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, pad: Tensor, tables: Tensor, window: int) -> Tensor:
        workers, scratch, sizes = _work(qkv, len(tables), window)
        out = qkv.new_empty(*qkv.shape[:3], qkv.shape[3] // 3)
        call('attention_forward', workers, scratch, qkv, pad, tables, out, *sizes)
        ctx.window = window
        ctx.save_for_backward(qkv, pad, tables)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor) -> Any:
        qkv, pad, tables = ctx.saved_tensors
        workers, scratch, sizes = _work(qkv, len(tables), ctx.window)
        dqkv, dpads, dtables = torch.empty_like(qkv), floats(workers, *pad.shape), floats(workers, *tables.shape)
        call('attention_backward', workers, scratch, qkv, pad, tables, dout.contiguous(), dqkv, dpads, dtables, *sizes)
        return dqkv, dpads.sum(0), dtables.sum(0), None


def window_attention(x: Tensor, weight: Tensor, bias: Tensor, table: Tensor | None, heads: int, window: int) -> Tensor:
    if len(weight) % (3 * heads * LANES // 2):
        return attention.window_attention(x, weight, bias, table, heads, window, linear)
    shape = heads, (2 * window - 1) ** 2
    tables = floats(*shape) if table is None else keep_strides(table).float().t().reshape(shape).contiguous()
    return _Attention.apply(linear(x, weight, bias), bias.float().contiguous(), tables, window)
