"""Multi-head attention inside square windows, with a relative position bias (Eq. 2)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..layers import keep_strides
from ..tracing import is_being_traced, is_compiling

# In older versions of PyTorch, the memory-efficient attention kernel fails on a larger batch.
_MAX_WINDOWS_PER_CALL = 65_535
# On CUDA, that kernel needs each row of the bias to start at a multiple of this many elements.
_BIAS_ALIGNMENT = 8


def position_bias(table: Tensor, window: int) -> Tensor:
    """Expand a ``((2w-1)², heads)`` table over all query and key pairs: ``(1, heads, w², w²)``.

    Row ``(dy + w - 1) * (2w - 1) + dx + w - 1`` holds the bias of a query that lies ``(dy, dx)``
    from its key, as in Swin. Sliding windows over the table need no index buffer, and their
    backward pass is deterministic.
    """
    span = 2 * window - 1
    grid = keep_strides(table).t().reshape(-1, span, span)
    pairs = grid.unfold(1, window, 1).unfold(2, window, 1).flip(3, 4)
    return pairs.reshape(1, -1, window * window, window * window).contiguous()


def partition(x: Tensor, window: int) -> Tensor:
    """Zero-pad ``(B, H, W, C)`` on the right and bottom and cut it into ``(windows, w², C)``."""
    batch, height, width, channels = x.shape
    rows = (height + window - 1) // window
    columns = (width + window - 1) // window
    if is_being_traced() or (rows * window, columns * window) != (height, width):
        x = F.pad(x, (0, 0, 0, columns * window - width, 0, rows * window - height))
    x = x.reshape(batch, rows, window, columns, window, channels)
    return x.transpose(2, 3).reshape(-1, window * window, channels)


def merge(windows: Tensor, window: int, height: int, width: int) -> Tensor:
    """Undo :func:`partition`: join the windows into a ``(B, height, width, C)`` feature map."""
    rows = (height + window - 1) // window
    columns = (width + window - 1) // window
    channels = windows.shape[-1]
    x = windows.reshape(-1, rows, columns, window, window, channels).transpose(2, 3)
    x = x.reshape(-1, rows * window, columns * window, channels)[:, :height, :width]
    if is_compiling():
        # Otherwise the compiler makes one graph for sizes that need padding and another for those that do not.
        return x.clone(memory_format=torch.contiguous_format)
    return x


def _align_rows(bias: Tensor) -> Tensor:
    """Return the same ``(1, heads, N, N)`` bias, with each row starting where CUDA's attention kernel needs it.

    PyTorch would otherwise pad the bias itself, in four dimensions. Its compiler then saves that tensor for the
    backward pass with the heads last, as if it were a feature map, and the kernel refuses it.
    """
    tokens = bias.shape[-1]
    rows = bias.reshape(-1, tokens)
    padding = -tokens % _BIAS_ALIGNMENT  # up to the next multiple
    padded_rows = F.pad(rows, (0, padding))
    return padded_rows[:, :tokens].view(bias.shape)


def attend(qkv: Tensor, bias: Tensor | None, heads: int) -> Tensor:
    """Compute attention among the tokens of each window: ``(windows, N, 3C)`` to ``(windows, N, C)``."""
    windows, tokens, channels = qkv.shape
    if not is_being_traced() and windows > _MAX_WINDOWS_PER_CALL:
        return torch.cat([attend(part, bias, heads) for part in qkv.split(_MAX_WINDOWS_PER_CALL)])

    head_dim = channels // (3 * heads)
    q, k, v = qkv.reshape(windows, tokens, 3, heads, head_dim).permute(2, 0, 3, 1, 4).unbind(0)
    if bias is not None:
        bias = bias.to(q.dtype)
        if is_compiling() and bias.requires_grad:
            bias = _align_rows(bias)
    out = F.scaled_dot_product_attention(q, k, v, bias)
    return out.transpose(1, 2).reshape(windows, tokens, channels // 3)
