"""``total_batch_size``: the same recipe on any number of ranks.

Each rank loads its whole share of a batch, and takes it through the model in as many passes as
``train_dataloader.batch_size`` demands. An iteration is therefore always one optimiser step, so
schedules, intervals and checkpoints mean the same on any hardware.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from mmengine.optim import OptimWrapper
from torch import Tensor, nn

from ..errors import UserError
from ..models.arch import is_count


@dataclass(frozen=True)
class BatchPlan:
    ranks: int
    share: int  # images that a rank takes for one optimiser step
    limit: int  # the most of them in one pass

    @property
    def total(self) -> int:
        return self.ranks * self.share

    def passes(self, images: int | None = None) -> list[int]:
        """Pass sizes, as equal as they can be, for a full share or for a shorter one at an epoch's end."""
        images = images or self.share
        count = -(-images // self.limit)
        return [images // count + (index < images % count) for index in range(count)]

    def __str__(self) -> str:
        sizes = self.passes()
        return f'{self.total} images a step: {self.ranks} rank(s), {len(sizes)} pass(es) each of at most {sizes[0]}'


def plan_batch(cfg: Mapping[str, Any], ranks: int) -> BatchPlan:
    total, limit = cfg.get('total_batch_size'), cfg['train_dataloader'].get('batch_size', 1)
    if not is_count(limit):
        raise UserError(f'train_dataloader.batch_size must be a positive integer, not {limit!r}.')
    if total is None:
        return BatchPlan(ranks, limit, limit)
    if not is_count(total):
        raise UserError(f'total_batch_size must be a positive integer or None, not {total!r}.')
    if total % ranks:
        counts = ', '.join(str(count) for count in range(1, min(total, 1024) + 1) if total % count == 0)
        raise UserError(
            f'total_batch_size={total} cannot be split evenly over {ranks} ranks. Use one of {counts} ranks, '
            f'or leave the recipe with --cfg-options total_batch_size={-(-total // ranks) * ranks}.'
        )
    if cfg['optim_wrapper'].get('accumulative_counts', 1) != 1:
        raise UserError(
            'total_batch_size already accumulates gradients. Remove optim_wrapper.accumulative_counts, '
            'or set total_batch_size=None.'
        )
    return BatchPlan(ranks, total // ranks, limit)


class _Pass:
    """What ``train_step`` gets in place of the optimiser wrapper. Only the last pass synchronises and steps."""

    def __init__(self, wrapper: OptimWrapper, weight: float, last: bool) -> None:
        self.wrapper, self.weight, self.last = wrapper, weight, last

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        no_sync: Any = nullcontext if self.last else getattr(model, 'no_sync', nullcontext)
        with no_sync(), self.wrapper.optim_context(model):
            yield

    def update_params(self, loss: Tensor) -> None:
        self.wrapper.backward(loss * self.weight)
        if self.last:
            self.wrapper.step()
            self.wrapper.zero_grad()


def _cut(data: Any, part: slice) -> Any:
    return {key: _cut(value, part) for key, value in data.items()} if isinstance(data, Mapping) else data[part]


def step_in_passes(
    train_step: Callable[..., dict[str, Tensor]], plan: BatchPlan, data: dict[str, Any], optim_wrapper: OptimWrapper
) -> dict[str, Tensor]:
    """One optimiser step on a rank's share. Losses are weighted by the images in each pass."""
    images, start = len(data['data_samples']), 0
    logs: dict[str, Any] = {}
    for size in plan.passes(images):
        weight, part = size / images, slice(start, start + size)
        start += size
        for name, value in train_step(_cut(data, part), _Pass(optim_wrapper, weight, start == images)).items():
            logs[name] = logs.get(name, 0) + value.detach() * weight
    return logs


def check_pooled_batch_norm(model: nn.Module, plan: BatchPlan, last_batch: int = 0) -> None:
    """Refuse a pass of one image where a head, as UPerNet's does, pools to 1×1 and then takes batch statistics."""
    smallest = min(plan.passes() + plan.passes(last_batch))
    for module in model.modules():
        pooled = isinstance(module, nn.Sequential) and any(
            isinstance(layer, nn.AdaptiveAvgPool2d) and layer.output_size in (1, (1, 1)) for layer in module
        )
        for norm in module.modules() if pooled else ():
            images = smallest * (plan.ranks if isinstance(norm, nn.SyncBatchNorm) else 1)
            if isinstance(norm, nn.modules.batchnorm._BatchNorm) and images == 1:
                remedy = 'Set train_dataloader.batch_size to 2 or more, and total_batch_size to an even number a rank'
                if min(plan.passes()) > 1:
                    remedy = "It is an epoch's last batch. Set train_dataloader.drop_last=True"
                raise UserError(
                    "A pass would hold one image, and the batch norm in the model's pooling head needs two. "
                    f'{remedy}. To save memory, use model.backbone.with_cp=True or --amp.'
                )
