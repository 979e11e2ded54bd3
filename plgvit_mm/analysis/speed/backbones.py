"""The backbones that the benchmark compares, as jobs."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...models import PLGViT
from ...models.graphs import STREAK, Graphs
from ...ops.paths import obstacle_to
from .timing import Job

BASELINE = 'Swin-T, MMDetection'
_BLOCKS = ('PLGBlock', 'SwinBlock', 'SwinTransformerBlock', 'ConvNeXtBlock')


def our_paths(device: torch.device) -> dict[str, str]:
    """Each row's ``impl``."""
    images, kernels = torch.empty(1, 3, 1, 1, device=device), 'fused' if device.type == 'cuda' else 'native'
    return {f'PLG-ViT-T, {impl}': impl for impl in ('plain', 'lean', kernels) if not obstacle_to(impl, images)}


def _builders(images: Tensor) -> Iterator[tuple[str, Callable[[], nn.Module]]]:
    yield BASELINE, partial(MODELS.build, dict(type='mmdet.SwinTransformer', drop_path_rate=0.2))
    for name, impl in our_paths(images.device).items():
        yield name, partial(PLGViT, drop_path_rate=0.2, impl=impl)
    if find_spec('timm'):
        import timm

        create = partial(timm.create_model, features_only=True, drop_path_rate=0.2)
        yield 'Swin-T, timm', partial(create, 'swin_tiny_patch4_window7_224', img_size=tuple(images.shape[2:]))
        yield 'ConvNeXt-T, timm', partial(create, 'convnext_tiny')


def _compile_blocks(model: nn.Module) -> nn.Module:
    torch._dynamo.config.cache_size_limit = torch._dynamo.config.accumulated_cache_size_limit = 4096
    for module in model.modules():
        if type(module).__name__ in _BLOCKS:
            module.forward = torch.compile(module.forward, dynamic=False)
    return model


def job(model: nn.Module, images: Tensor, training: bool) -> Job:
    """A forward pass, and for training a backward pass. It is in bfloat16 on a GPU."""
    model.to(images.device).train(training)
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)

    def run() -> None:
        mixed = torch.autocast(images.device.type, torch.bfloat16, images.is_cuda, cache_enabled=False)
        with torch.set_grad_enabled(training), mixed:
            outs = model(images)
        if training:
            torch.stack([out.mean() for out in outs]).sum().backward()
            model.zero_grad()

    return run


def _graphed(model: Any, images: Tensor, training: bool) -> Job:
    model._graphs = Graphs(trusted=True)
    run = job(model, images, training)
    for _ in range(STREAK):
        run()
    return run


def jobs(images: Tensor, training: bool, compiled: bool, graphs: bool) -> dict[str, Job]:
    found = {}
    for name, build in _builders(images):
        found[name] = job(build(), images, training)
        thrifty = name.endswith(('lean', 'native', 'fused'))  # under the compiler these are the plain path
        if compiled and not thrifty:
            found[f'{name}, compiled'] = job(_compile_blocks(build()), images, training)
        if graphs and thrifty:
            found[f'{name}, CUDA graph'] = _graphed(build(), images, training)
    return found
