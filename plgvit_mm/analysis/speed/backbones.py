"""Builds the benchmark's jobs for bare backbones: PLG-ViT on each compute path, Swin and ConvNeXt."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...models import PLGViT
from ...models.cuda_graphs import STREAK, Graphs
from ...ops.dispatch import unsupported_reason
from .timing import Job

BASELINE = 'Swin-T, MMDetection'
_BLOCK_CLASSES = ('PLGBlock', 'SwinBlock', 'SwinTransformerBlock', 'ConvNeXtBlock')


def our_paths(device: torch.device) -> dict[str, str]:
    """Return the ``impl`` of each compute path that runs on this device, by the name of its row, fastest last."""
    images = torch.empty(1, 3, 1, 1, device=device)
    kernels = 'fused' if device.type == 'cuda' else 'native'
    return {f'PLG-ViT-T, {impl}': impl for impl in ('plain', 'lean', kernels) if not unsupported_reason(impl, images)}


def _builders(images: Tensor) -> Iterator[tuple[str, Callable[[], nn.Module]]]:
    """Yield the name of each row, and a function that builds its backbone."""
    yield BASELINE, partial(MODELS.build, dict(type='mmdet.SwinTransformer', drop_path_rate=0.2))
    for name, impl in our_paths(images.device).items():
        yield name, partial(PLGViT, drop_path_rate=0.2, impl=impl)
    if find_spec('timm'):
        import timm

        create = partial(timm.create_model, features_only=True, drop_path_rate=0.2)
        yield 'Swin-T, timm', partial(create, 'swin_tiny_patch4_window7_224', img_size=tuple(images.shape[2:]))
        yield 'ConvNeXt-T, timm', partial(create, 'convnext_tiny')


def _compile_blocks(model: nn.Module) -> nn.Module:
    # All blocks of a class share one cache, and each shape needs an entry.
    torch._dynamo.config.cache_size_limit = 4096
    torch._dynamo.config.accumulated_cache_size_limit = 4096
    for module in model.modules():
        if type(module).__name__ in _BLOCK_CLASSES:
            module.forward = torch.compile(module.forward, dynamic=False)
    return model


def job(model: nn.Module, images: Tensor, training: bool) -> Job:
    """Return a job that runs a forward pass, and for training a backward pass too. On a GPU it uses bfloat16."""
    model.to(images.device).train(training)
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)

    def run() -> None:
        autocast = torch.autocast(images.device.type, torch.bfloat16, enabled=images.is_cuda, cache_enabled=False)
        with torch.set_grad_enabled(training), autocast:
            outputs = model(images)
        if training:
            loss = torch.stack([output.mean() for output in outputs]).sum()
            loss.backward()
            model.zero_grad()

    return run


def _graphed(model: Any, images: Tensor, training: bool) -> Job:
    """Return a job whose CUDA graph has already been recorded."""
    model._graphs = Graphs(trusted=True)
    run = job(model, images, training)
    for _ in range(STREAK):
        run()
    return run


def jobs(images: Tensor, training: bool, compiled: bool, graphs: bool) -> dict[str, Job]:
    """Return the job of each row.

    Args:
        images: The input batch, on the device to time.
        training: Whether to time the backward pass too.
        compiled: Whether to add rows whose blocks go through ``torch.compile``.
        graphs: Whether to add rows that replay CUDA graphs.
    """
    rows = {}
    for name, build in _builders(images):
        rows[name] = job(build(), images, training)
        is_fast_path = name.endswith(('lean', 'native', 'fused'))
        if compiled and not is_fast_path:  # under the compiler, the fast paths fall back to the plain one
            rows[f'{name}, compiled'] = job(_compile_blocks(build()), images, training)
        if graphs and is_fast_path:
            rows[f'{name}, CUDA graph'] = _graphed(build(), images, training)
    return rows
