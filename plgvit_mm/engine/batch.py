"""Implements ``total_batch_size``, which keeps a recipe the same on any number of ranks.

Each rank loads its whole part of a batch, and accumulates gradients over micro-batches of at most
``train_dataloader.batch_size`` images. An iteration is therefore always one optimiser step, so schedules, intervals and
checkpoints mean the same on any hardware.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from mmengine.config import Config
from mmengine.optim import OptimWrapper
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..errors import UserError, counted
from ..models.arch import is_count

_MAX_SUGGESTED_RANKS = 1024


@dataclass(frozen=True)
class BatchPlan:
    """How the images of one optimiser step are split over ranks and micro-batches.

    Attributes:
        ranks: The number of processes.
        images_per_rank: The images that each rank takes for one optimiser step.
        max_micro_batch: The most images in one forward and backward pass.
    """

    ranks: int
    images_per_rank: int
    max_micro_batch: int

    @property
    def total(self) -> int:
        """The images in an optimiser step, over all ranks."""
        return self.ranks * self.images_per_rank

    def micro_batch_sizes(self, images: int | None = None) -> list[int]:
        """Split a rank's images as evenly as possible, with the larger micro-batches first.

        Args:
            images: The size of a shorter batch at the end of an epoch. The default is a full batch.
        """
        images = images or self.images_per_rank
        count = math.ceil(images / self.max_micro_batch)
        size, remainder = divmod(images, count)
        return [size + 1] * remainder + [size] * (count - remainder)

    def __str__(self) -> str:
        sizes = self.micro_batch_sizes()
        return (
            f'{counted(self.total, "image")} per step, on {counted(self.ranks, "rank")}, '
            f'each with {counted(len(sizes), "micro-batch")} of at most {sizes[0]}'
        )


def plan_batch(cfg: Config, ranks: int) -> BatchPlan:
    """Split a config's ``total_batch_size`` over that many ranks. Without that key, nothing is accumulated."""
    batch_size = cfg['train_dataloader'].get('batch_size', 1)
    if not is_count(batch_size):
        raise UserError(f'train_dataloader.batch_size must be a positive integer, not {batch_size!r}.')

    total = cfg.get('total_batch_size')
    if total is None:
        return BatchPlan(ranks, images_per_rank=batch_size, max_micro_batch=batch_size)
    if not is_count(total):
        raise UserError(f'total_batch_size must be a positive integer or None, not {total!r}.')
    if total % ranks != 0:
        divisors = [str(count) for count in range(1, _MAX_SUGGESTED_RANKS + 1) if total % count == 0]
        next_multiple = math.ceil(total / ranks) * ranks
        raise UserError(
            f'total_batch_size={total} cannot be split evenly over {ranks} ranks. Use one of {", ".join(divisors)} '
            f'ranks, or change the recipe with --cfg-options total_batch_size={next_multiple}.'
        )
    if cfg['optim_wrapper'].get('accumulative_counts', 1) != 1:
        raise UserError(
            'total_batch_size already accumulates gradients. Remove optim_wrapper.accumulative_counts, '
            'or set total_batch_size=None.'
        )
    return BatchPlan(ranks, images_per_rank=total // ranks, max_micro_batch=batch_size)


class _MicroBatchOptimWrapper:
    """Takes the place of the optimiser wrapper for one micro-batch. Only the last one synchronises and steps."""

    def __init__(self, wrapper: OptimWrapper, loss_weight: float, is_last: bool) -> None:
        self.wrapper = wrapper
        self.loss_weight = loss_weight
        self.is_last = is_last

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with ExitStack() as stack:
            no_sync = getattr(model, 'no_sync', None)
            if no_sync is not None and not self.is_last:
                stack.enter_context(no_sync())
            stack.enter_context(self.wrapper.optim_context(model))
            yield

    def update_params(self, loss: Tensor) -> None:
        self.wrapper.backward(loss * self.loss_weight)
        if self.is_last:
            self.wrapper.step()
            self.wrapper.zero_grad()


def _slice_batch(data: Any, start: int, end: int) -> Any:
    """Take the same range of images from every field of a batch."""
    if isinstance(data, Mapping):
        return {key: _slice_batch(value, start, end) for key, value in data.items()}
    return data[start:end]


def step_in_micro_batches(
    train_step: Callable[..., dict[str, Tensor]], plan: BatchPlan, data: dict[str, Any], optim_wrapper: OptimWrapper
) -> dict[str, Tensor]:
    """Take one optimiser step, and accumulate its gradients over micro-batches.

    Args:
        train_step: The model's own method of that name.
        plan: How to split the batch.
        data: This rank's part of the batch.
        optim_wrapper: The real optimiser wrapper.

    Returns:
        The values to log. Like the losses, they are weighted by the number of images in each micro-batch.
    """
    images = len(data['data_samples'])
    logged: dict[str, Tensor] = {}
    start = 0
    for size in plan.micro_batch_sizes(images):
        end = start + size
        weight = size / images
        wrapper = _MicroBatchOptimWrapper(optim_wrapper, weight, is_last=end == images)
        outputs = train_step(_slice_batch(data, start, end), wrapper)
        for name, value in outputs.items():
            logged[name] = logged.get(name, 0) + value.detach() * weight
        start = end
    return logged


def _pools_to_one_pixel(layer: nn.Module) -> bool:
    return isinstance(layer, nn.AdaptiveAvgPool2d) and layer.output_size in (1, (1, 1))


def _pooled_batch_norms(model: nn.Module) -> list[_BatchNorm]:
    """List the batch norms that see one value for each image and channel, as in UPerNet's pooling head."""
    norms = []
    for module in model.modules():
        if isinstance(module, nn.Sequential) and any(_pools_to_one_pixel(layer) for layer in module):
            norms += [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]
    return norms


def check_pooled_batch_norm(model: nn.Module, plan: BatchPlan, last_batch: int = 0) -> None:
    """Refuse a plan in which a batch norm would have to take its statistics from a single value.

    Args:
        model: The model to train.
        plan: How a batch is split.
        last_batch: A rank's images in the shorter batch at the end of an epoch, or 0 if there is none.
    """
    smallest_regular = min(plan.micro_batch_sizes())
    smallest_in_last_batch = min(plan.micro_batch_sizes(last_batch))
    if smallest_regular == 1:
        remedy = 'Set train_dataloader.batch_size to 2 or more, and total_batch_size to an even number for each rank.'
    elif smallest_in_last_batch == 1:
        remedy = 'That happens in the last batch of each epoch. Set train_dataloader.drop_last=True.'
    else:
        return

    for norm in _pooled_batch_norms(model):
        sees_other_ranks = isinstance(norm, nn.SyncBatchNorm) and plan.ranks > 1
        if not sees_other_ranks:
            raise UserError(
                "A micro-batch would hold one image, and the batch norm in the model's pooling head needs two. "
                f'{remedy} To save memory, use model.backbone.with_cp=True or --amp.'
            )
