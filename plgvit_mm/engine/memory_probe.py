"""The memory probe: before the first step, it finds the largest micro-batch that fits on the GPU."""

import copy
import itertools
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.model import BaseModel
from mmengine.structures import InstanceData, PixelData
from torch import Tensor
from torch.utils.data import DataLoader

from ..checkpoints.fitting import bare
from .batch import BatchPlan
from .distributed import reduce_over_ranks

if TYPE_CHECKING:
    from .runner import PLGViTRunner

# Training also holds the optimiser's two moments and its temporaries, each as large as the weights.
# The copy of the model that the probe runs is the margin.
_SPARE_COPIES_OF_WEIGHTS = 3


def fit_micro_batch(runner: 'PLGViTRunner', size: tuple[int, int]) -> BatchPlan:
    """Halve the micro-batch until a forward and a backward pass fit in memory on every rank.

    The model, the optimiser and the random number generators are left as they were.

    Args:
        runner: A runner that has built its training loop and its optimiser.
        size: The height and the width of the largest input.

    Returns:
        The runner's batch plan, with a limit on the micro-batch that is the same on all ranks.
    """
    plan = runner.plan
    with _without_collectives(), _keeping_random_state():
        while plan.micro_batch_sizes()[0] > 1:
            batch_size = plan.micro_batch_sizes()[0]
            fits = _fits(runner, batch_size, size)
            torch.cuda.empty_cache()
            if fits:
                break
            plan = replace(plan, max_micro_batch=math.ceil(batch_size / 2))
    smallest_limit = int(reduce_over_ranks(plan.max_micro_batch, 'min'))
    return replace(plan, max_micro_batch=smallest_limit)


@contextmanager
def _without_collectives() -> Iterator[None]:
    """Make this rank look like a single process.

    A rank that runs out of memory skips the rest of its pass, so the others would wait for it for ever in
    ``reduce_mean`` or SyncBN. Both ask ``is_initialized`` before they communicate.
    """
    with mock.patch.object(torch.distributed, 'is_initialized', lambda: False):
        yield


@contextmanager
def _keeping_random_state() -> Iterator[None]:
    """Restore every random number generator, so that a seed gives the same run with or without the probe."""
    generators = [torch.default_generator, *torch.cuda.default_generators]
    torch_states = [generator.get_state() for generator in generators]
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    try:
        yield
    finally:
        for generator, state in zip(generators, torch_states, strict=True):
            generator.set_state(state)
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def _fits(runner: 'PLGViTRunner', batch_size: int, size: tuple[int, int]) -> bool:
    """Say whether a forward and a backward pass on that many images of that size fit in memory."""
    batch = _padded_batch(runner.train_dataloader, batch_size, size)
    try:
        model = _copy_of_model(runner)
        weights = list(model.parameters())
        spare = weights[0].new_empty(_SPARE_COPIES_OF_WEIGHTS * sum(weight.numel() for weight in weights))
        with runner.optim_wrapper.optim_context(model):
            losses = model._run_forward(model.data_preprocessor(batch, True), mode='loss')
        loss, _ = model.parse_losses(losses)
        loss.backward()
        del spare
    except torch.cuda.OutOfMemoryError:
        return False
    return True


def _copy_of_model(runner: 'PLGViTRunner') -> BaseModel:
    """Copy the model, so that the probe changes no gradient, statistic or counter, and DDP does not see it."""
    return copy.deepcopy(bare(runner.model)).train()


def _padded_batch(loader: DataLoader[Any], batch_size: int, size: tuple[int, int]) -> dict[str, Any]:
    """Make a batch of training samples that are padded to ``size``, in the orientation of the first sample.

    No image is cropped, so labels of every kind stay valid. A sample that does not fit, such as a portrait among
    landscapes, is replaced by a copy of one that does. If the first is larger than ``size``, the batch grows with it.
    """
    dataset: Any = loader.dataset
    samples = [dataset[index % len(dataset)] for index in range(batch_size)]
    first_height, first_width = samples[0]['inputs'].shape[-2:]
    height, width = sorted(size, reverse=first_height > first_width)
    height = max(height, first_height)
    width = max(width, first_width)

    fitting = []
    for sample in samples:
        if sample['inputs'].shape[-2] <= height and sample['inputs'].shape[-1] <= width:
            fitting.append(sample)
    chosen = itertools.islice(itertools.cycle(fitting), batch_size)
    return loader.collate_fn([_padded_sample(sample, height, width) for sample in chosen])


def _padded_sample(sample: dict[str, Any], height: int, width: int) -> dict[str, Any]:
    """Copy a sample, and pad its image, its masks and its semantic maps at the bottom and the right."""
    sample = copy.deepcopy(sample)
    image_shape = tuple(sample['inputs'].shape[-2:])
    sample['inputs'] = _pad(sample['inputs'], height, width)
    labels = sample['data_samples']
    for name, field in list(labels.items()):
        if isinstance(field, InstanceData) and 'masks' in field:
            field.masks = field.masks.pad((height, width))
        elif isinstance(field, PixelData) and field.shape == image_shape:
            maps = {key: _pad(value, height, width) for key, value in field.items()}
            setattr(labels, name, PixelData(metainfo=field.metainfo, **maps))
    return sample


def _pad(pixels: Tensor, height: int, width: int) -> Tensor:
    return F.pad(pixels, (0, width - pixels.shape[-1], 0, height - pixels.shape[-2]))
