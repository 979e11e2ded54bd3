"""Chooses the GPU kernels of each backbone before training starts, and makes the same choice on all ranks."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.optim import AmpOptimWrapper
from mmengine.runner import Runner
from torch import Tensor

from ..log import log_to_console
from ..models import PLGViT
from ..models.cuda_graphs import graph_design
from ..ops import dispatch, selftest
from .distributed import reduce_over_ranks

_REFUSED_ELSEWHERE = selftest.Verdict(False, 'another rank cannot use them')


def choose_kernels(runner: Runner) -> None:
    """Run every trial that training and validation will need.

    Call this before the memory probe and the first step. A trial needs free memory on the GPU, and its time must not
    count against ``--time``.
    """
    dtypes = [torch.float32]  # validation is in float32
    wrapper = runner.optim_wrapper
    if isinstance(wrapper, AmpOptimWrapper) and wrapper.cast_dtype != torch.float32:
        dtypes.insert(0, wrapper.cast_dtype or torch.float16)

    for backbone in runner.model.modules():
        if not isinstance(backbone, PLGViT):
            continue
        image = next(backbone.parameters()).new_empty(1, 3, 1, 1)
        if image.is_cuda:
            for dtype in dtypes:
                _choose_for(backbone, image, dtype)


def _choose_for(backbone: PLGViT, image: Tensor, dtype: torch.dtype) -> None:
    """Decide on the Triton kernels and on CUDA graphs for one backbone in one precision."""
    if backbone.impl == 'auto':
        fused, reason = _agreed_verdict(
            image.device, asdict(backbone.design), dtype, dispatch.triton_unsupported_reason(image)
        )
        log_to_console(f'Kernels in {selftest.dtype_name(dtype)}: {"on" if fused else "off"}, since {reason}.')
        path = 'fused' if fused else 'lean'
    else:
        ops, _ = dispatch.choose(backbone.impl, image)
        path = ops.name
    if backbone._graphs is not None:
        _agreed_verdict(image.device, graph_design(backbone.design, path), dtype)


def _agreed_verdict(
    device: torch.device, design: Mapping[str, Any], dtype: torch.dtype, obstacle: str | None = None
) -> selftest.Verdict:
    """Return a verdict that is yes only if it is yes on every rank.

    The first rank asks alone, and the others ask only after its yes. So a trial that fails, which is not cached,
    is not repeated by each rank in turn.
    """

    def ask() -> selftest.Verdict:
        if obstacle:
            return selftest.Verdict(False, obstacle)
        return selftest.verdict(device, design, dtype)

    verdict = _REFUSED_ELSEWHERE
    if is_main_process():
        verdict = ask()
    first_rank_agrees = reduce_over_ranks(verdict.fused, 'max')
    if first_rank_agrees and not is_main_process():
        verdict = ask()

    all_ranks_agree = reduce_over_ranks(verdict.fused, 'min')
    if verdict.fused and not all_ranks_agree:
        verdict = _REFUSED_ELSEWHERE
    if verdict is _REFUSED_ELSEWHERE:
        selftest.disable(device, design, dtype, verdict.reason)
    return verdict
