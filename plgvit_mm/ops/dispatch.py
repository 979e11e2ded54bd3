"""Defines the four compute paths, and chooses among them. All compute the same function from the same weights."""

import os
import shutil
import sysconfig
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import selftest
from .cpu import attention as cpu_attention
from .cpu import downsample as cpu_downsample
from .cpu import ffn as cpu_ffn
from .cpu import library as cpu_library
from .cpu import norm as cpu_norm
from .lean import attention as lean_attention
from .lean import downsample as lean_downsample
from .lean import ffn as lean_ffn
from .lean import linear as lean_linear
from .lean import norm as lean_norm
from .lean import sampling as lean_sampling
from .precast import Precast
from .precision import compute_dtype
from .reference import sampling as reference_sampling
from .tracing import is_being_traced
from .weights import BlockSettings, BlockWeights, FFNWeights

IMPLS = ('auto', 'plain', 'lean', 'native', 'fused')


class PlainOps(NamedTuple):
    """The plain path. Each module runs its own equation, and needs only these functions from outside."""

    name: str
    patch_sample: Callable[[Tensor, int, str], Tensor]
    resize: Callable[[Tensor, int, int], Tensor]


class FastOps(NamedTuple):
    """The functions of one fast path. Those of the same names in :mod:`plgvit_mm.ops.lean` document them.

    Attributes:
        block: Runs a whole block as one operation, if the path can. It returns ``None`` for unsupported sizes.
        precast: Returns the prepared form of a weight. See :func:`plgvit_mm.ops.fusion.with_precast_weights`.
    """

    name: str
    patch_sample: Callable[[Tensor, int, str], Tensor]
    resize: Callable[[Tensor, int, int], Tensor]
    linear: Callable[[Tensor, Tensor, Tensor | None], Tensor]
    layer_norm: Callable[[Tensor, Tensor, Tensor], Tensor]
    layer_norm_for_matmul: Callable[[Tensor, Tensor, Tensor], Tensor]
    window_attention: Callable[[Tensor, Tensor, Tensor, Tensor | None, int, int], Tensor]
    ccf_ffn: Callable[[Tensor, FFNWeights], Tensor]
    depthwise_gelu: Callable[[Tensor, Tensor], Tensor]
    gated_residual: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
    halving_conv: Callable[[Tensor, Tensor], Tensor]
    block: Callable[[Tensor, BlockWeights, BlockSettings, Precast], Tensor | None] | None
    precast: Precast


Ops = PlainOps | FastOps

PLAIN = PlainOps(name='plain', patch_sample=reference_sampling.patch_sample, resize=reference_sampling.resize)
LEAN = FastOps(
    name='lean',
    patch_sample=lean_sampling.patch_sample,
    resize=lean_sampling.resize,
    linear=lean_linear.linear,
    layer_norm=lean_norm.layer_norm,
    layer_norm_for_matmul=lean_norm.layer_norm_for_matmul,
    window_attention=lean_attention.window_attention,
    ccf_ffn=lean_ffn.ccf_ffn,
    depthwise_gelu=lean_downsample.depthwise_gelu,
    gated_residual=lean_downsample.gated_residual,
    halving_conv=lean_downsample.halving_conv,
    block=None,
    precast=lambda weight: weight,
)
NATIVE = LEAN._replace(
    name='native',
    layer_norm_for_matmul=cpu_norm.layer_norm_for_matmul,
    window_attention=cpu_attention.window_attention,
    ccf_ffn=cpu_ffn.ccf_ffn,
    depthwise_gelu=cpu_downsample.depthwise_gelu,
)


@cache
def fused_ops() -> FastOps:
    """Return the path of the Triton kernels. The first call imports Triton."""
    from .triton import attention, block, ffn, norm, sampling

    return LEAN._replace(
        name='fused',
        patch_sample=sampling.patch_sample,
        resize=sampling.resize,
        layer_norm=norm.layer_norm,
        layer_norm_for_matmul=norm.layer_norm_for_matmul,
        window_attention=attention.window_attention,
        ccf_ffn=ffn.ccf_ffn,
        block=block.block,
    )


@cache
def _device_unsupported_reason(device: torch.device) -> str | None:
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


def triton_unsupported_reason(x: Tensor) -> str | None:
    """Return the reason why the Triton kernels cannot take these ``(B, C, H, W)`` images, or ``None``."""
    if x.dtype == torch.float64:
        return 'the kernels do not compute in float64'
    if x.numel() // x.shape[1] >= 2**32:
        return 'the kernels count pixels in 32 bits'
    return _device_unsupported_reason(x.device)


def unsupported_reason(impl: str, x: Tensor) -> str | None:
    """Return the reason why the path of that name cannot take these images, or ``None``."""
    if impl == 'fused':
        return triton_unsupported_reason(x)
    if impl == 'native':
        return cpu_library.unsupported_reason(x)
    return None


def choose(impl: str, x: Tensor, design: Mapping[str, Any] | None = None) -> tuple[Ops, str]:
    """Choose the compute path for a batch of images.

    Args:
        impl: One of :data:`IMPLS`.
        x: The ``(B, C, H, W)`` images.
        design: The fields of the backbone's design. ``'auto'`` takes the Triton kernels only if they pass their
            trial for it.

    Returns:
        The path, and the reason if it is not the one that was asked for. Otherwise the reason is empty.
    """
    if impl == 'plain':
        return PLAIN, ''
    if is_being_traced() or x.device.type not in ('cpu', 'cuda') or not len(x):
        return PLAIN, 'the other paths need a batch that is not empty, on a CPU or on CUDA'
    if impl == 'auto':
        return _fastest(x, design), ''

    reason = unsupported_reason(impl, x)
    if reason:
        return LEAN, reason
    if impl == 'native':
        return NATIVE, ''
    if impl == 'fused':
        return fused_ops(), ''
    return LEAN, ''


def _fastest(x: Tensor, design: Mapping[str, Any] | None) -> Ops:
    """Return the path that ``impl='auto'`` takes on a CPU or on CUDA."""
    if x.is_cpu:
        return LEAN if cpu_library.unsupported_reason(x) else NATIVE
    if design is None or triton_unsupported_reason(x):
        return LEAN
    verdict = selftest.verdict(x.device, design, compute_dtype(x))
    return fused_ops() if verdict.fused else LEAN
