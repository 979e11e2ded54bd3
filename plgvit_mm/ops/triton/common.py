"""Helpers for defining and launching the Triton kernels."""

from collections.abc import Callable
from typing import Any

import torch
import triton
from torch import Tensor

TARGET_PROGRAMS = 1024  # enough to fill a GPU
MAX_STEPS = 64  # the most tiles that one program loops over


def kernel(*size_arguments: str) -> Callable[[Callable[..., None]], Any]:
    """Return ``triton.jit`` for a kernel whose arguments of these names vary with the size of the input."""
    return triton.jit(do_not_specialize=list(size_arguments))


def launch(function: Any, grid: tuple[int, ...], first: Tensor, /, *args: Any, **constants: Any) -> None:
    """Launch a kernel on the device of its first argument."""
    with torch.cuda.device_of(first):
        function[grid](first, *args, **constants)


def ceil_div(a: int, b: int) -> int:
    """Divide, and round up."""
    return (a + b - 1) // b


def next_power_of_two(n: int) -> int:
    """Return the smallest power of two that is at least ``n``."""
    return 1 << (n - 1).bit_length()


def divide_work(tiles: int, other_axes: int = 1) -> tuple[int, int]:
    """Share tiles among the programs on the first axis of a grid.

    Args:
        tiles: The number of tiles to compute.
        other_axes: The product of the lengths of the grid's other axes.

    Returns:
        The number of programs, and the number of tiles that each loops over.
    """
    steps = min(MAX_STEPS, ceil_div(tiles * other_axes, TARGET_PROGRAMS))
    return ceil_div(tiles, steps), steps


def pixel_rows(x: Tensor) -> Tensor:
    """Reshape a feature map to ``(pixels, C)`` with adjacent channels. A slice of the channels needs no copy."""
    rows = x.reshape(-1, x.shape[-1])
    return rows if rows.stride(1) == 1 else rows.contiguous()
