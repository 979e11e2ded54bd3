"""Whether a compute path gives the plain path's results on this device."""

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


@dataclass(frozen=True)
class Check:
    name: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit


@dataclass(frozen=True)
class Trial:
    """The model and images of a check. Off a GPU they are small enough for Triton's interpreter."""

    device: torch.device

    def model(self, impl: str, arch: str = 'tiny', **options: Any) -> PLGViT:
        torch.manual_seed(0)
        if self.device.type == 'cuda':
            model = PLGViT(arch, impl=impl, **options)
        else:
            shallow = {**ARCHS[arch], 'depths': (1, 1, 1, 1)}
            model = PLGViT(shallow, impl=impl, out_indices=0, global_window_size=2, **options)
        with torch.no_grad():
            for parameter in model.parameters():
                parameter += 0.02 * torch.randn_like(parameter)  # so that biases count
        return model.to(self.device)

    def images(self, seed: int = 0) -> Tensor:
        size = (333, 515) if self.device.type == 'cuda' else (19, 33)
        return torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(seed)).to(self.device)


def _loss(model: nn.Module, images: Tensor, dtype: torch.dtype) -> tuple[Tensor, list[Tensor]]:
    """Each output's first channels must reproduce the image."""
    with autocast_to(dtype, images):
        outs = [out.float() for out in model(images)]
    errors = [F.mse_loss(out[:, :3], F.interpolate(images, out.shape[2:], mode='area')) for out in outs]
    return torch.stack(errors).sum(), outs


def results(model: nn.Module, images: Tensor, dtype: torch.dtype = torch.float32) -> list[Tensor]:
    torch.manual_seed(1)
    loss, outs = _loss(model, images, dtype)
    (1024 * loss).backward()  # scaled as under mixed precision
    return [*(out.detach() for out in outs), *(p.grad for p in model.parameters() if p.grad is not None)]


def distance(ours: list[Tensor], theirs: list[Tensor]) -> float:
    """The largest relative error of any output or gradient."""
    return torch.stack([(a - b).norm() / b.norm() for a, b in zip(ours, theirs, strict=True)]).max().item()


def _rank(rank: int, trial: Trial, impl: str, folder: str) -> None:
    apart = trial.device.type == 'cuda' and torch.cuda.device_count() > 1
    trial = Trial(torch.device('cuda', rank)) if apart else trial
    torch.backends.cudnn.allow_tf32 = False
    dist.init_process_group('nccl' if apart else 'gloo', Path(folder, 'store').as_uri(), world_size=2, rank=rank)
    model = nn.parallel.DistributedDataParallel(trial.model(impl, with_cp=True))
    for _ in range(2):  # DDP finds an unused parameter only in the second step
        model.zero_grad()
        results(model, trial.images()[rank : rank + 1])
    torch.save([parameter.grad for parameter in model.parameters()], Path(folder, f'{rank}.pth'))
    dist.destroy_process_group()


def _training_losses(model: PLGViT, trial: Trial, dtype: torch.dtype) -> Tensor:
    optimiser, losses = torch.optim.AdamW(model.parameters(), 2e-4), []
    for step in range(50 if trial.device.type == 'cuda' else 4):
        loss, _ = _loss(model, trial.images(step), dtype)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.detach())
    return torch.stack(losses)


def checks(impl: str, device: torch.device) -> Iterator[Check]:
    trial, gpu = Trial(device), device.type == 'cuda'
    images = trial.images()
    torch.backends.cudnn.allow_tf32 = False
    exact = 5e-3  # rounding can move a maximum, and with it a gradient, to another pixel
    # Triton's interpreter cannot multiply bfloat16 matrices.
    halves = [torch.float16, torch.bfloat16] if gpu else [torch.float16 if impl == 'fused' else torch.bfloat16]
    for arch in ARCHS if gpu else ['small']:
        plain = trial.model('plain', arch)
        wanted = results(copy.deepcopy(plain), images)
        yield Check(f'{arch}, float32', distance(results(trial.model(impl, arch), images), wanted), exact)
        for dtype in halves:
            error = distance(results(trial.model(impl, arch), images, dtype), wanted)
            limit = 3 * distance(results(copy.deepcopy(plain), images, dtype), wanted)
            yield Check(f'{arch}, {str(dtype).removeprefix("torch.")}', error, limit)

    ours, plain = trial.model(impl, with_cp=True, drop_path_rate=0.3), trial.model('plain', drop_path_rate=0.3)
    yield Check('with_cp and drop path', distance(results(ours, images), results(plain, images)), exact)

    plain = trial.model('plain')
    wanted = results(plain, images)[len(plain.out_indices) :]
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_rank, (trial, impl, folder), nprocs=2)
        found = torch.load(Path(folder, '1.pth'), map_location=device, weights_only=True)
    yield Check('DDP on two ranks, with_cp', distance(found, wanted), exact)

    losses = [_training_losses(trial.model(name), trial, halves[-1]) for name in (impl, 'plain')]
    yield Check(f'losses of {len(losses[0])} training steps', distance(losses[:1], losses[1:]), 0.05)
