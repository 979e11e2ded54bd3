"""Checks that a compute path gives the same outputs and gradients as the plain path, on this device."""

import copy
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from ...models import PLGViT
from ...models.arch import ARCHS
from ...ops.precision import autocast_to

# Even in float32, rounding can move a maximum, and with it a gradient, to another pixel.
_FLOAT32_LIMIT = 5e-3
_TRAINING_LOSS_LIMIT = 0.05


@dataclass(frozen=True)
class Check:
    """The relative error that one check measured, and the largest error that passes."""

    name: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        """Whether the error is within the limit."""
        return self.error <= self.limit


@dataclass(frozen=True)
class Trial:
    """Makes the model and the images of a check. Without a GPU they are small enough for Triton's interpreter."""

    device: torch.device

    def model(self, impl: str, arch: str = 'tiny', **options: Any) -> PLGViT:
        """Build a backbone. Its weights are the same for every ``impl``."""
        torch.manual_seed(0)
        if self.device.type == 'cuda':
            model = PLGViT(arch, impl=impl, **options)
        else:
            shallow = {**ARCHS[arch], 'depths': (1, 1, 1, 1)}
            model = PLGViT(shallow, impl=impl, out_indices=0, global_window_size=2, **options)
        # Biases start at zero, where a path that ignored them would pass.
        with torch.no_grad():
            for parameter in model.parameters():
                parameter += 0.02 * torch.randn_like(parameter)
        return model.to(self.device)

    def images(self, seed: int = 0) -> Tensor:
        """Return a batch of two random images."""
        size = (333, 515) if self.device.type == 'cuda' else (19, 33)
        generator = torch.Generator().manual_seed(seed)
        return torch.randn(2, 3, *size, generator=generator).to(self.device)


def _loss_and_outputs(model: nn.Module, images: Tensor, dtype: torch.dtype) -> tuple[Tensor, list[Tensor]]:
    """Run the model. The loss asks the first three channels of each output to reproduce the image."""
    with autocast_to(dtype, images):
        outputs = [output.float() for output in model(images)]
    losses = []
    for output in outputs:
        target = F.interpolate(images, output.shape[2:], mode='area')
        losses.append(F.mse_loss(output[:, :3], target))
    return torch.stack(losses).sum(), outputs


def results(model: nn.Module, images: Tensor, dtype: torch.dtype = torch.float32) -> list[Tensor]:
    """Run a forward and a backward pass, and return the outputs followed by the parameters' gradients."""
    torch.manual_seed(1)
    loss, outputs = _loss_and_outputs(model, images, dtype)
    (1024 * loss).backward()  # scaled as under mixed precision
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    return [output.detach() for output in outputs] + gradients


def distance(actual: list[Tensor], expected: list[Tensor]) -> float:
    """Return the largest relative error of any pair of tensors."""
    errors = []
    for tensor, reference in zip(actual, expected, strict=True):
        # A block that stochastic depth drops for every image has gradients of zero, and only zeros agree with those.
        reference_norm = reference.norm().clamp_min(torch.finfo(reference.dtype).tiny)
        errors.append((tensor - reference).norm() / reference_norm)
    return torch.stack(errors).max().item()


def _precision_checks(impl: str, trial: Trial, arch: str, half_dtypes: list[torch.dtype]) -> Iterator[Check]:
    images = trial.images()
    plain = trial.model('plain', arch)
    expected = results(copy.deepcopy(plain), images)
    actual = results(trial.model(impl, arch), images)
    yield Check(f'{arch}, float32', distance(actual, expected), _FLOAT32_LIMIT)

    # In half precision, the limit is three times the error of the plain path itself.
    for dtype in half_dtypes:
        error = distance(results(trial.model(impl, arch), images, dtype), expected)
        plain_error = distance(results(copy.deepcopy(plain), images, dtype), expected)
        yield Check(f'{arch}, {str(dtype).removeprefix("torch.")}', error, 3 * plain_error)


def _checkpointing_check(impl: str, trial: Trial) -> Check:
    images = trial.images()
    actual = results(trial.model(impl, with_cp=True, drop_path_rate=0.3), images)
    expected = results(trial.model('plain', drop_path_rate=0.3), images)
    return Check('with_cp and drop path', distance(actual, expected), _FLOAT32_LIMIT)


def _run_rank(rank: int, trial: Trial, impl: str, folder: str) -> None:
    """Run one of two DDP processes on one of the two images, and save its gradients in ``folder``."""
    backend = 'gloo'
    if trial.device.type == 'cuda' and torch.cuda.device_count() > 1:
        backend = 'nccl'
        trial = Trial(torch.device('cuda', rank))
    torch.backends.cudnn.allow_tf32 = False
    dist.init_process_group(backend, Path(folder, 'store').as_uri(), world_size=2, rank=rank)
    model = nn.parallel.DistributedDataParallel(trial.model(impl, with_cp=True))
    for _ in range(2):  # DDP finds an unused parameter only in the second step
        model.zero_grad()
        results(model, trial.images()[rank : rank + 1])
    torch.save([parameter.grad for parameter in model.parameters()], Path(folder, f'{rank}.pth'))
    dist.destroy_process_group()


def _distributed_check(impl: str, trial: Trial) -> Check:
    plain = trial.model('plain')
    expected_gradients = results(plain, trial.images())[len(plain.out_indices) :]
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_run_rank, (trial, impl, folder), nprocs=2)
        gradients = torch.load(Path(folder, '1.pth'), map_location=trial.device, weights_only=True)
    return Check('DDP on two ranks, with_cp', distance(gradients, expected_gradients), _FLOAT32_LIMIT)


def _training_losses(impl: str, trial: Trial, dtype: torch.dtype) -> Tensor:
    model = trial.model(impl)
    optimiser = torch.optim.AdamW(model.parameters(), 2e-4)
    steps = 50 if trial.device.type == 'cuda' else 4
    losses = []
    for step in range(steps):
        loss, _ = _loss_and_outputs(model, trial.images(step), dtype)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.detach())
    return torch.stack(losses)


def _training_check(impl: str, trial: Trial, dtype: torch.dtype) -> Check:
    losses = _training_losses(impl, trial, dtype)
    expected = _training_losses('plain', trial, dtype)
    return Check(f'losses of {len(losses)} training steps', distance([losses], [expected]), _TRAINING_LOSS_LIMIT)


def checks(impl: str, device: torch.device) -> Iterator[Check]:
    """Run each check of the compute path ``impl`` against the plain path, and yield its result."""
    trial = Trial(device)
    torch.backends.cudnn.allow_tf32 = False
    if device.type == 'cuda':
        archs = list(ARCHS)
        half_dtypes = [torch.float16, torch.bfloat16]
    else:
        archs = ['small']
        # Triton's interpreter cannot multiply bfloat16 matrices.
        half_dtypes = [torch.float16] if impl == 'fused' else [torch.bfloat16]

    for arch in archs:
        yield from _precision_checks(impl, trial, arch, half_dtypes)
    yield _checkpointing_check(impl, trial)
    yield _distributed_check(impl, trial)
    yield _training_check(impl, trial, half_dtypes[-1])
