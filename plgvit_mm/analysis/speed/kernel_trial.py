"""The trial of the Triton kernels or of CUDA graphs. :mod:`plgvit_mm.ops.selftest` runs it in a child process."""

import json
import statistics
import time
from typing import Any

import torch
from torch import Tensor

from ...models import PLGViT
from ...models.cuda_graphs import STREAK, Graphs
from ...ops.precision import autocast_to
from .agreement import Trial, distance, results

_FLOAT32_LIMIT = 5e-3
_HALF_LIMIT_FACTOR = 3  # in a 16-bit type, the limit is this many times the plain path's own error


def main(request: str) -> None:
    """Run the trial that a JSON request describes, and print its measurements as one line of JSON."""
    settings = json.loads(request)
    device = torch.device(settings['device'])
    if device.type == 'cuda':
        torch.cuda.set_device(device)
    torch.backends.cudnn.allow_tf32 = False
    measured = trial(device, settings['design'], getattr(torch, settings['dtype']))
    print('\n' + json.dumps(measured), flush=True)  # a library may have left its line unfinished


def trial(device: torch.device, design: dict[str, Any], dtype: torch.dtype) -> dict[str, float]:
    """Measure the error and the speed of the Triton kernels, or of CUDA graphs.

    Args:
        device: The device to run on.
        design: The fields of the backbone's design. If it also has the key ``graphs_of``, the trial is of CUDA graphs
            of the compute path with that name.
        dtype: The type to compute in.

    Returns:
        The ``error`` against the plain path, its ``limit``, and the ``speed`` as a ratio to the path that is replaced.
    """
    options = dict(design)
    arch = {key: options.pop(key) for key in ('embed_dims', 'depths', 'head_dim')}
    graphed_path = options.pop('graphs_of', None)
    plain = PLGViT(arch, impl='plain', **options).to(device)
    baseline = PLGViT(arch, impl=graphed_path or 'lean', **options).to(device)
    candidate = PLGViT(arch, impl=graphed_path or 'fused', **options).to(device)

    if graphed_path:
        # They are recorded with other images and weights than they are checked with, which a replay must follow.
        _record_graphs(candidate, Trial(device).images(seed=1), dtype)
    weights = {key: value + 0.02 * torch.randn_like(value) for key, value in plain.state_dict().items()}
    for model in (plain, baseline, candidate):
        model.load_state_dict(weights)

    images = Trial(device).images()
    expected = _train_and_predict(plain, images, torch.float32)
    limit = _FLOAT32_LIMIT
    if dtype != torch.float32:
        limit = _HALF_LIMIT_FACTOR * distance(_train_and_predict(plain, images, dtype), expected)
    error = distance(_train_and_predict(candidate, images, dtype), expected)
    if candidate.path != candidate.impl:
        raise RuntimeError('the kernels cannot run here')

    return dict(error=error, limit=limit, speed=_speedup(candidate, baseline, images, dtype))


def _speedup(candidate: PLGViT, baseline: PLGViT, images: Tensor, dtype: torch.dtype) -> float:
    """Return how many times faster the candidate trains. The two take turns, so that any drift affects both."""
    warm_up_rounds = 3 if images.is_cuda else 0
    timed_rounds = 7 if images.is_cuda else 1
    baseline_times = []
    candidate_times = []
    for _ in range(warm_up_rounds + timed_rounds):
        baseline_times.append(_training_time(baseline, images, dtype))
        candidate_times.append(_training_time(candidate, images, dtype))
    return statistics.median(baseline_times[warm_up_rounds:]) / statistics.median(candidate_times[warm_up_rounds:])


def _training_time(model: PLGViT, images: Tensor, dtype: torch.dtype) -> float:
    start = _clock(images.device)
    _train(model, images, dtype)
    return _clock(images.device) - start


def _clock(device: torch.device) -> float:
    """Wait until the device has finished its work, and return the time in seconds."""
    if device.type == 'cuda':
        torch.cuda.synchronize(device)
    return time.perf_counter()


def _record_graphs(model: PLGViT, images: Tensor, dtype: torch.dtype) -> None:
    model._graphs = Graphs(trusted=True)
    for _ in range(STREAK):
        _train(model, images, dtype)
    for _ in range(STREAK):
        _predict(model, images, dtype)


def _train(model: PLGViT, images: Tensor, dtype: torch.dtype) -> list[Tensor]:
    """Return the outputs and the gradients of a forward and a backward pass."""
    model.zero_grad()
    return results(model, images, dtype)


@torch.no_grad()
def _predict(model: PLGViT, images: Tensor, dtype: torch.dtype) -> list[Tensor]:
    with autocast_to(dtype, images):
        return list(model(images))


def _train_and_predict(model: PLGViT, images: Tensor, dtype: torch.dtype) -> list[Tensor]:
    return _train(model, images, dtype) + _predict(model, images, dtype)
