"""Lets the ranks of a distributed run agree on a value. Every rank must make the same calls, in the same order."""

from typing import Literal, TypeVar

import torch
from mmengine.dist import all_reduce, broadcast_object_list

T = TypeVar('T')


def reduce_over_ranks(value: float, op: Literal['max', 'min', 'sum'] = 'max') -> float:
    """Return the largest of the ranks' values, the smallest, or their sum."""
    tensor = torch.tensor([float(value)])
    all_reduce(tensor, op)
    return tensor.item()


def broadcast_from_main(value: T) -> T:
    """Return the main process's value on every rank."""
    values = [value]
    broadcast_object_list(values)
    return values[0]
