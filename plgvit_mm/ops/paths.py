"""The four compute paths, which give the same function from the same weights, and the choice among them."""

import os
import shutil
import sysconfig
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from . import attention, earning, ffn, ffn_lean, gating, linear, native, norm, sampling, sampling_lean
from .precision import compute_dtype

IMPLS = ('auto', 'plain', 'lean', 'native', 'fused')


class Ops(NamedTuple):
    """The functions with which one compute path runs the backbone's layers."""

    name: str
    layer_norm: Callable[..., Tensor]
    linear: Callable[..., Tensor]
    window_attention: Callable[..., Tensor]
    patch_sample: Callable[..., Tensor]
    resize: Callable[..., Tensor]
    ccf_ffn: Callable[..., Tensor]
    depthwise_gelu: Callable[..., Tensor]
    gated_residual: Callable[..., Tensor]
    ready: Callable[[Any], Any] = lambda weight: weight  # a weight's prepared form: see `together`
    wide_norm: Callable[..., Tensor] = norm.layer_norm  # in the weights' type, where no matrix multiplication follows
    block: Callable[..., Tensor | None] | None = None


PLAIN = Ops(
    name='plain',
    layer_norm=norm.layer_norm,
    linear=F.linear,
    window_attention=attention.window_attention,
    patch_sample=sampling.patch_sample,
    resize=sampling.resize,
    ccf_ffn=ffn.ccf_ffn,
    depthwise_gelu=gating.depthwise_gelu,
    gated_residual=gating.gated_residual,
)
LEAN = Ops(
    name='lean',
    layer_norm=norm.layer_norm_for_products,
    linear=linear.linear,
    window_attention=partial(attention.window_attention, linear=linear.linear),
    patch_sample=sampling_lean.patch_sample,
    resize=sampling_lean.resize,
    ccf_ffn=ffn_lean.ccf_ffn,
    depthwise_gelu=gating.depthwise_gelu,
    gated_residual=gating.gate_in_weights,
)
NATIVE = LEAN._replace(
    name='native',
    layer_norm=native.layer_norm,
    window_attention=native.window_attention,
    ccf_ffn=native.ccf_ffn,
    depthwise_gelu=native.depthwise_gelu,
)


@cache
def fused_ops() -> Ops:
    """Return the path of the Triton kernels. The first call imports Triton."""
    from . import attention_triton, block_triton, ffn_triton, norm_triton, pooling_triton, resize_triton

    return LEAN._replace(
        name='fused',
        layer_norm=norm_triton.layer_norm,
        window_attention=attention_triton.window_attention,
        patch_sample=pooling_triton.patch_sample,
        resize=resize_triton.resize,
        ccf_ffn=ffn_triton.ccf_ffn,
        wide_norm=partial(norm_triton.layer_norm, wide=True),
        block=block_triton.block,
    )


@cache
def _obstacle_on(device: torch.device) -> str | None:
    if find_spec('triton') is None or torch.__version__ < '2.8':
        return 'the kernels need PyTorch 2.8 or later, with its Triton'
    import triton

    if triton.knobs.runtime.interpret:
        return None
    if device.type != 'cuda' or torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return 'the kernels need an NVIDIA GPU, Ampere or later'
    compilers = [os.environ['CC']] if os.environ.get('CC') else ['gcc', 'clang']
    if not any(shutil.which(compiler) for compiler in compilers):
        return 'Triton needs a C compiler at run time: install gcc, or name one in CC'
    if not Path(sysconfig.get_path('include'), 'Python.h').exists():
        return "Triton needs Python's headers at run time: install python3-dev"
    return None


def obstacle(x: Tensor) -> str | None:
    """Return the reason why the Triton kernels cannot take these ``(B, C, H, W)`` images, or ``None``."""
    if x.dtype == torch.float64:
        return 'the kernels do not compute in float64'
    if x.numel() // x.shape[1] >= 2**32:
        return 'the kernels count pixels in 32 bits'
    return _obstacle_on(x.device)


def obstacle_to(impl: str, x: Tensor) -> str | None:
    """Return the reason why the path of that name cannot take these images, or ``None``."""
    if impl == 'fused':
        return obstacle(x)
    if impl == 'native':
        return native.obstacle(x)
    return None


def choose(impl: str, x: Tensor, design: Any = None) -> tuple[Ops, str]:
    """Choose the compute path for a batch of images.

    Args:
        impl: One of :data:`IMPLS`.
        x: The ``(B, C, H, W)`` images.
        design: The backbone's design, a dataclass. ``'auto'`` takes the Triton kernels only if they pass their trial
            for it.

    Returns:
        The path, and the reason if it is not the one that was asked for. Otherwise the reason is empty.
    """
    if impl == 'plain':
        return PLAIN, ''
    if sampling.is_being_traced() or x.device.type not in ('cpu', 'cuda') or not len(x):
        return PLAIN, 'the others serve eager runs on CPUs and CUDA only'
    if impl == 'auto':
        return _fastest(x, design), ''

    reason = obstacle_to(impl, x)
    if reason:
        return LEAN, reason
    if impl == 'native':
        return NATIVE, ''
    if impl == 'fused':
        return fused_ops(), ''
    return LEAN, ''


def _fastest(x: Tensor, design: Any) -> Ops:
    """Return the path that ``impl='auto'`` takes on a CPU or on CUDA."""
    if x.is_cpu:
        return LEAN if native.obstacle(x) else NATIVE
    if design is None or obstacle(x):
        return LEAN
    verdict = earning.verdict(x.device, asdict(design), compute_dtype(x))
    return fused_ops() if verdict.fused else LEAN
