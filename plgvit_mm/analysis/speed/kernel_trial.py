"""The process in which kernels or graphs earn their use: see :mod:`plgvit_mm.ops.earning`. It prints a line of JSON."""

import json
import sys
from functools import partial
from typing import Any

import torch

from ...models import PLGViT
from ...models.graphs import STREAK, Graphs
from ...ops.precision import autocast_to
from .agreement import Trial, distance, results
from .timing import measure


def trial(device: torch.device, design: dict[str, Any], dtype: torch.dtype) -> dict[str, float]:
    """The ``error`` against the plain path with its ``limit``, and the ``speed`` beside the path that they replace."""
    arch, graphed = {key: design.pop(key) for key in ('embed_dims', 'depths', 'head_dim')}, design.pop('graphs_of', '')
    impls = dict(plain='plain', without=graphed or 'lean', tried=graphed or 'fused')
    models = {name: PLGViT(arch, impl=impl, **design).to(device) for name, impl in impls.items()}
    weights = {key: value + 0.02 * torch.randn_like(value) for key, value in models['plain'].state_dict().items()}
    images = Trial(device).images()

    def step(name: str, dtype: torch.dtype, images: torch.Tensor = images) -> list[torch.Tensor]:
        models[name].zero_grad()
        return results(models[name], images, dtype)

    @torch.no_grad()
    def infer(name: str, dtype: torch.dtype, images: torch.Tensor = images) -> list[torch.Tensor]:
        with autocast_to(dtype, images):
            return list(models[name](images))

    if graphed:  # recorded with other images and weights, which a replay must not cling to
        models['tried']._graphs = Graphs(trusted=True)
        for work in (step,) * STREAK + (infer,) * STREAK:
            work('tried', dtype, Trial(device).images(seed=1))
    for model in models.values():
        model.load_state_dict(weights)

    def both(name: str, dtype: torch.dtype) -> list[torch.Tensor]:
        return [*step(name, dtype), *infer(name, dtype)]

    wanted = both('plain', torch.float32)
    limit = 5e-3 if dtype == torch.float32 else 3 * distance(both('plain', dtype), wanted)
    error = distance(both('tried', dtype), wanted)
    if models['tried'].path != impls['tried']:
        raise RuntimeError('the kernels cannot run here')
    jobs = {name: partial(step, name, dtype) for name in ('without', 'tried')}
    times = measure(jobs, device, 7 if images.is_cuda else 1)
    return dict(error=error, limit=limit, speed=times['without'].median / times['tried'].median)


if __name__ == '__main__':
    asked = json.loads(sys.argv[1])
    torch.backends.cudnn.allow_tf32 = False
    print(json.dumps(trial(torch.device(asked['device']), asked['design'], getattr(torch, asked['dtype']))))
