"""Window attention (Eq. 2) from weights that may have been prepared for a whole stage."""

from torch import Tensor

from ..reference.attention import attend, merge, partition, position_bias
from .linear import linear


def window_attention(
    x: Tensor, weight: Tensor, bias: Tensor, bias_table: Tensor | None, heads: int, window: int
) -> Tensor:
    """Project a feature map to queries, keys and values, and attend within windows.

    Args:
        x: The ``(B, H, W, C)`` feature map.
        weight: The weight of the qkv projection.
        bias: Its bias, which is also the value of a padding token. Padding is not masked, as in Swin.
        bias_table: The relative position bias table, or what :func:`position_bias` has made of it.
        heads: The number of attention heads.
        window: The side of a window.

    Returns:
        A ``(B, H, W, C)`` feature map, before the output projection.
    """
    qkv = linear(partition(x, window).unsqueeze(0), weight, bias).squeeze(0)
    if bias_table is not None and bias_table.ndim == 2:
        bias_table = position_bias(bias_table, window)
    return merge(attend(qkv, bias_table, heads), window, x.shape[1], x.shape[2])
