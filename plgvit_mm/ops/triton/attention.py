"""Window attention (Eq. 2) that reads its windows and the bias table in place. It serves both branches.

As in FlashAttention, a window's tokens are taken one tile at a time, and the attention matrix is never stored.
A token beyond the edge of the feature map is the padding token, which is the bias of the qkv projection.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..lean import attention as lean
from ..lean.linear import linear
from ..precision import allows_tf32
from .common import ceil_div, divide_work, kernel, launch, next_power_of_two

MAX_WINDOW = 18
MAX_HEAD_DIM = 64
TILE = tl.constexpr(64)  # the tokens in a tile
_BACKWARD_WARPS = 8


@triton.jit
def _locate(window: int, tile: int, height: int, width: int, WINDOW: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return the pixel of each token in a tile of a window, and whether it lies inside the feature map."""
    window_rows = tl.cdiv(height, WINDOW)
    window_columns = tl.cdiv(width, WINDOW)
    token = tl.arange(0, TILE) + tile * TILE
    y = window // window_columns % window_rows * WINDOW + token // WINDOW
    x = window % window_columns * WINDOW + token % WINDOW
    image = window // (window_columns * window_rows)
    pixel = (image * height + y) * width + x
    inside = (token < WINDOW * WINDOW) & (y < height) & (x < width)
    return pixel.to(tl.int64)[:, None], inside[:, None]


@triton.jit
def _load_tokens(
    qkv_ptr: tl.tensor,
    pad_ptr: tl.tensor,
    pixel: tl.tensor,
    inside: tl.tensor,
    channel: tl.tensor,
    channel_mask: tl.tensor,
    C: tl.constexpr,
) -> tl.tensor:
    """Load some channels of a tile of tokens, with the padding token for those outside the feature map."""
    value = tl.load(qkv_ptr + pixel * (3 * C) + channel, inside & channel_mask, 0.0)
    padding = tl.load(pad_ptr + channel, channel_mask, 0.0).to(value.dtype)
    return tl.where(inside, value, padding)


@triton.jit
def _load_bias(
    table_ptr: tl.tensor, query_tile: int, key_tile: int, WINDOW: tl.constexpr, HEADS: tl.constexpr
) -> tl.tensor:
    """Return this head's position bias between two tiles. It is -inf for the keys that only fill up the tile."""
    query = (tl.arange(0, TILE) + query_tile * TILE)[:, None]
    key = (tl.arange(0, TILE) + key_tile * TILE)[None, :]
    bias = tl.zeros((TILE, TILE), tl.float32)
    if table_ptr is not None:
        y_offset = query // WINDOW - key // WINDOW
        x_offset = query % WINDOW - key % WINDOW
        row = (y_offset + WINDOW - 1) * (2 * WINDOW - 1) + x_offset + WINDOW - 1
        in_window = (query < WINDOW * WINDOW) & (key < WINDOW * WINDOW)
        bias = tl.load(table_ptr + row * HEADS + tl.program_id(1), in_window, 0.0).to(tl.float32)
    return tl.where(key < WINDOW * WINDOW, bias, float('-inf'))


@kernel('windows', 'height', 'width', 'steps')
def _forward_kernel(
    qkv_ptr: tl.tensor,
    pad_ptr: tl.tensor,
    table_ptr: tl.tensor,
    out_ptr: tl.tensor,
    lse_ptr: tl.tensor,
    windows: int,
    height: int,
    width: int,
    steps: int,
    C: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
    SCALE: tl.constexpr,
    WINDOW: tl.constexpr,
    TILES: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Each program computes one head and one tile of queries, for ``steps`` windows."""
    first_window = tl.program_id(0) * steps
    head = tl.program_id(1)
    query_tile = tl.program_id(2)
    channel_mask = tl.arange(0, BLOCK)[None, :] < C // HEADS
    channel = head * (C // HEADS) + tl.arange(0, BLOCK)[None, :]
    single_tile_bias = _load_bias(table_ptr, query_tile, 0, WINDOW, HEADS)  # stays in registers if TILES is 1
    for window in range(first_window, tl.minimum(first_window + steps, windows)):
        pixel, inside = _locate(window, query_tile, height, width, WINDOW)
        q = _load_tokens(qkv_ptr, pad_ptr, pixel, inside, channel, channel_mask, C)
        # The softmax is computed online: its sums are rescaled whenever the largest score so far grows.
        maximum = tl.full((TILE, 1), float('-inf'), tl.float32)
        denominator = tl.zeros((TILE, 1), tl.float32)
        out = tl.zeros((TILE, BLOCK), tl.float32)
        for key_tile in range(TILES):
            key_pixel, key_inside = _locate(window, key_tile, height, width, WINDOW)
            k = _load_tokens(qkv_ptr, pad_ptr, key_pixel, key_inside, C + channel, channel_mask, C)
            v = _load_tokens(qkv_ptr, pad_ptr, key_pixel, key_inside, 2 * C + channel, channel_mask, C)
            scores = tl.dot(q, tl.trans(k), input_precision=PRECISION) * SCALE
            scores += single_tile_bias if TILES == 1 else _load_bias(table_ptr, query_tile, key_tile, WINDOW, HEADS)
            new_maximum = tl.maximum(maximum, tl.max(scores, 1)[:, None])
            rescale = tl.exp(maximum - new_maximum)
            p = tl.exp(scores - new_maximum)
            denominator = denominator * rescale + tl.sum(p, 1)[:, None]
            out = out * rescale + tl.dot(p.to(v.dtype), v, input_precision=PRECISION)
            maximum = new_maximum
        tl.store(out_ptr + pixel * C + channel, out / denominator, inside & channel_mask)
        tl.store(lse_ptr + pixel * HEADS + head, maximum + tl.log(denominator), inside)


@kernel('pixels', 'windows', 'height', 'width', 'steps')
def _backward_kernel(
    qkv_ptr: tl.tensor,
    pad_ptr: tl.tensor,
    table_ptr: tl.tensor,
    out_ptr: tl.tensor,
    lse_ptr: tl.tensor,
    dout_ptr: tl.tensor,
    dqkv_ptr: tl.tensor,
    dpad_ptr: tl.tensor,
    dbias_ptr: tl.tensor,
    pixels: tl.tensor,
    windows: int,
    height: int,
    width: int,
    steps: int,
    C: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK: tl.constexpr,
    SCALE: tl.constexpr,
    WINDOW: tl.constexpr,
    TILES: tl.constexpr,
    PRECISION: tl.constexpr,
    WHOLE_BIAS: tl.constexpr,
) -> None:
    """Each program computes one head and one pair of a query tile and a key tile, for ``steps`` windows.

    ``dqkv`` has a plane for each tile, and the planes are summed afterwards. What a pair adds to the tokens of one of
    its tiles goes to the plane of the other tile, so no two programs write to the same place.

    ``dpad`` gets partial sums of the padding token's gradient. With ``WHOLE_BIAS`` they are of the whole gradient of
    the qkv projection's bias, which is also part of every real token.
    """
    program = tl.program_id(0)
    head = tl.program_id(1)
    pair = tl.program_id(2)
    query_tile = pair // TILES
    key_tile = pair % TILES
    channel_mask = tl.arange(0, BLOCK)[None, :] < C // HEADS
    channel = head * (C // HEADS) + tl.arange(0, BLOCK)[None, :]
    bias = _load_bias(table_ptr, query_tile, key_tile, WINDOW, HEADS)
    dbias = tl.zeros((TILE, TILE), tl.float32)
    dq_sum = tl.zeros((TILE, BLOCK), tl.float32)
    dk_sum = tl.zeros((TILE, BLOCK), tl.float32)
    dv_sum = tl.zeros((TILE, BLOCK), tl.float32)
    for window in range(program * steps, tl.minimum((program + 1) * steps, windows)):
        pixel, inside = _locate(window, query_tile, height, width, WINDOW)
        key_pixel, key_inside = _locate(window, key_tile, height, width, WINDOW)
        q = _load_tokens(qkv_ptr, pad_ptr, pixel, inside, channel, channel_mask, C)
        k = _load_tokens(qkv_ptr, pad_ptr, key_pixel, key_inside, C + channel, channel_mask, C)
        v = _load_tokens(qkv_ptr, pad_ptr, key_pixel, key_inside, 2 * C + channel, channel_mask, C)
        dout = tl.load(dout_ptr + pixel * C + channel, inside & channel_mask, 0.0)
        out = tl.load(out_ptr + pixel * C + channel, inside & channel_mask, 0.0)
        lse = tl.load(lse_ptr + pixel * HEADS + head, inside, float('inf'))

        # Recompute the attention probabilities p, and go back through the softmax.
        p = tl.exp(tl.dot(q, tl.trans(k), input_precision=PRECISION) * SCALE + bias - lse)
        mean_dp = tl.sum(dout.to(tl.float32) * out.to(tl.float32), 1)[:, None]
        dscores = p * (tl.dot(dout, tl.trans(v), input_precision=PRECISION) - mean_dp)
        dbias += dscores

        dq = tl.dot(dscores.to(k.dtype), k, input_precision=PRECISION) * SCALE
        tl.store(dqkv_ptr + (key_tile * pixels.to(tl.int64) + pixel) * (3 * C) + channel, dq, inside & channel_mask)
        key_token_ptr = dqkv_ptr + (query_tile * pixels.to(tl.int64) + key_pixel) * (3 * C) + channel
        dk = tl.dot(tl.trans(dscores.to(q.dtype)), q, input_precision=PRECISION) * SCALE
        tl.store(key_token_ptr + C, dk, key_inside & channel_mask)
        dv = tl.dot(tl.trans(p.to(dout.dtype)), dout, input_precision=PRECISION)
        tl.store(key_token_ptr + 2 * C, dv, key_inside & channel_mask)
        if WHOLE_BIAS:  # the sum of dk is zero, since the softmax ignores what all keys share
            dq_sum += dq
            dv_sum += dv
        else:  # a padding query has no gradient, since its output is cropped
            dk_sum += tl.where(key_inside, 0.0, dk)
            dv_sum += tl.where(key_inside, 0.0, dv)
    sums_ptr = dpad_ptr + (program.to(tl.int64) * TILES * TILES + pair) * (3 * C) + channel
    tl.store(sums_ptr, tl.sum(dq_sum, 0)[None, :], channel_mask)
    tl.store(sums_ptr + C, tl.sum(dk_sum, 0)[None, :], channel_mask)
    tl.store(sums_ptr + 2 * C, tl.sum(dv_sum, 0)[None, :], channel_mask)
    if table_ptr is not None:
        query = ((program.to(tl.int64) * HEADS + head) * TILES + query_tile) * TILE + tl.arange(0, TILE)[:, None]
        tl.store(dbias_ptr + (query * TILES + key_tile) * TILE + tl.arange(0, TILE)[None, :], dbias)


@kernel()
def _table_backward_kernel(
    dbias_ptr: tl.tensor,
    dtable_ptr: tl.tensor,
    HEADS: tl.constexpr,
    WINDOW: tl.constexpr,
    SIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Each program sums the gradient of one entry of the table, over the pairs of tokens that share it."""
    row = tl.program_id(0)
    head = tl.program_id(1)
    query = tl.arange(0, BLOCK)
    key_y = query // WINDOW - (row // (2 * WINDOW - 1) - (WINDOW - 1))
    key_x = query % WINDOW - (row % (2 * WINDOW - 1) - (WINDOW - 1))
    in_window = (query < WINDOW * WINDOW) & (key_y >= 0) & (key_y < WINDOW) & (key_x >= 0) & (key_x < WINDOW)
    dbias = tl.load(dbias_ptr + (head * SIDE + query) * SIDE + key_y * WINDOW + key_x, in_window, 0.0)
    tl.store(dtable_ptr + row * HEADS + head, tl.sum(dbias, 0))


def _window_count(qkv: Tensor, window: int) -> int:
    batch, height, width, _ = qkv.shape
    return batch * ceil_div(height, window) * ceil_div(width, window)


def _constants(qkv: Tensor, heads: int, window: int) -> dict[str, Any]:
    """Return the constants that are compiled into both the forward and the backward kernel."""
    channels = qkv.shape[3] // 3
    head_dim = channels // heads
    needs_full_precision = qkv.dtype == torch.float32 and not allows_tf32()
    return dict(
        C=channels,
        HEADS=heads,
        BLOCK=max(16, next_power_of_two(head_dim)),
        SCALE=head_dim**-0.5,
        WINDOW=window,
        TILES=ceil_div(window**2, TILE.value),
        PRECISION='ieee' if needs_full_precision else 'tf32',
        num_stages=1,
    )


def forward(qkv: Tensor, pad_token: Tensor, table: Tensor | None, heads: int, window: int) -> tuple[Tensor, Tensor]:
    """Return the output for a ``(B, H, W, 3C)`` input, and ``lse``, the logarithm of each softmax's denominator."""
    batch, height, width, qkv_channels = qkv.shape
    windows = _window_count(qkv, window)
    constants = _constants(qkv, heads, window)
    tiles = constants['TILES']
    programs, steps = divide_work(windows, heads * tiles)
    out = qkv.new_empty(batch, height, width, qkv_channels // 3)
    lse = qkv.new_empty(batch, height, width, heads, dtype=torch.float32)
    if table is not None:
        table = table.contiguous()
    arguments = (qkv, pad_token, table, out, lse, windows, height, width, steps)
    warps = 8 if qkv.dtype == torch.float32 else 4
    launch(_forward_kernel, (programs, heads, tiles), *arguments, num_warps=warps, **constants)
    return out, lse


def backward(
    qkv: Tensor,
    pad_token: Tensor,
    table: Tensor | None,
    out: Tensor,
    lse: Tensor,
    dout: Tensor,
    window: int,
    whole_bias: bool,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return the gradients of ``qkv``, of the padding token and of the table.

    With ``whole_bias``, the second is the whole gradient of the qkv projection's bias instead.
    """
    batch, height, width, qkv_channels = qkv.shape
    heads = lse.shape[3]
    windows = _window_count(qkv, window)
    constants = _constants(qkv, heads, window)
    tiles = constants['TILES']
    pairs = tiles**2
    programs, steps = divide_work(windows, heads * pairs)

    dqkv_planes = qkv.new_empty(tiles, *qkv.shape)
    pad_sums = lse.new_empty(programs * pairs, qkv_channels)
    bias_sums = None
    if table is not None:
        table = table.contiguous()
        padded_tokens = tiles * TILE.value
        bias_sums = lse.new_empty(programs, heads, padded_tokens, padded_tokens)
    tensors = (qkv, pad_token, table, out, lse, dout.contiguous(), dqkv_planes, pad_sums, bias_sums)
    sizes = (batch * height * width, windows, height, width, steps)
    grid = (programs, heads, pairs)
    launch(_backward_kernel, grid, *tensors, *sizes, WHOLE_BIAS=whole_bias, num_warps=_BACKWARD_WARPS, **constants)

    dtable = None
    if table is not None and bias_sums is not None:
        dtable = _table_gradient(table, bias_sums.sum(0), window)
    dqkv = dqkv_planes[0] if tiles == 1 else dqkv_planes.sum(0)
    return dqkv, pad_sums.sum(0), dtable


def _table_gradient(table: Tensor, dbias: Tensor, window: int) -> Tensor:
    """Reduce the gradient of each head's bias between all pairs of tokens to the gradient of the table."""
    heads, padded_tokens, _ = dbias.shape
    dtable = torch.empty_like(table)
    constants = dict(HEADS=heads, WINDOW=window, SIDE=padded_tokens, BLOCK=next_power_of_two(padded_tokens))
    launch(_table_backward_kernel, tuple(table.shape), dbias, dtable, **constants)
    return dtable


class Attention(torch.autograd.Function):
    """Attention within the windows of a ``(B, H, W, 3C)`` tensor of queries, keys and values."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, pad_token: Tensor, table: Tensor | None, heads: int, window: int) -> Tensor:
        out, lse = forward(qkv, pad_token, table, heads, window)
        ctx.window = window
        ctx.save_for_backward(qkv, pad_token, table, out, lse)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor) -> Any:
        qkv, pad_token, table, out, lse = ctx.saved_tensors
        dqkv, dpad_token, dtable = backward(qkv, pad_token, table, out, lse, dout, ctx.window, whole_bias=False)
        return dqkv, dpad_token, dtable, None, None


def is_supported(window: int, head_dim: int) -> bool:
    """Say whether the kernels can take windows and heads of these sizes."""
    return window <= MAX_WINDOW and head_dim <= MAX_HEAD_DIM


def window_attention(
    x: Tensor, weight: Tensor, bias: Tensor, bias_table: Tensor | None, heads: int, window: int
) -> Tensor:
    """Compute what :func:`plgvit_mm.ops.lean.attention.window_attention` does."""
    if not is_supported(window, x.shape[3] // heads):
        return lean.window_attention(x, weight, bias, bias_table, heads, window)
    return Attention.apply(linear(x, weight, bias), bias, bias_table, heads, window)
