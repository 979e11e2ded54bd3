"""Casts all the weights of a stage with one kernel launch.

With many small blocks, a GPU spends its time waiting for launches, and autocast makes one for each weight.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .reference.attention import position_bias

# Returns the prepared form of a weight. It returns anything else, including None, as it is.
Precast = Callable[[Any], Any]


def precast(weights: Sequence[Tensor], bias_tables: Sequence[tuple[Tensor, int]], dtype: torch.dtype) -> Precast:
    """Prepare weights together, and return the function that looks the results up.

    Args:
        weights: The tensors to cast.
        bias_tables: Relative position bias tables, each with its window size. They are cast too, and are expanded to
            a bias for each pair of tokens.
        dtype: The type to cast to.
    """
    prepared: dict[Tensor, Tensor] = {}
    to_cast = [weight for weight in weights if weight.dtype != dtype]
    if to_cast:
        prepared.update(zip(to_cast, _CastAll.apply(dtype, *to_cast), strict=True))

    tables_by_window = defaultdict(list)
    for table, window in bias_tables:
        tables_by_window[window].append(table)
    for window, tables in tables_by_window.items():
        all_heads = torch.cat([table.t() for table in tables]).t()
        biases = position_bias(all_heads, window).to(dtype)
        head_counts = [table.shape[1] for table in tables]
        prepared.update(zip(tables, biases.split(head_counts, 1), strict=True))

    return lambda tensor: prepared.get(tensor, tensor)


def _cast_all(sources: Sequence[Tensor], dtypes: Sequence[torch.dtype]) -> list[Tensor]:
    targets = [source.new_empty(source.shape, dtype=dtype) for source, dtype in zip(sources, dtypes, strict=True)]
    if targets:
        torch._foreach_copy_(targets, list(sources))
    return targets


class _CastAll(torch.autograd.Function):
    """Casts tensors to one type, and their gradients back, with one launch in each direction."""

    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, *weights: Tensor) -> tuple[Tensor, ...]:
        ctx.dtypes = [weight.dtype for weight in weights]
        ctx.set_materialize_grads(False)
        casts = _cast_all(weights, [dtype] * len(weights))
        frozen = [cast for cast, needs_grad in zip(casts, ctx.needs_input_grad[1:], strict=True) if not needs_grad]
        ctx.mark_non_differentiable(*frozen)
        return tuple(casts)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        indices = [index for index, gradient in enumerate(gradients) if gradient is not None]
        casts = _cast_all([gradients[index] for index in indices], [ctx.dtypes[index] for index in indices])
        results: list[Tensor | None] = [None] * len(gradients)
        for index, cast in zip(indices, casts, strict=True):
            results[index] = cast
        return None, *results
