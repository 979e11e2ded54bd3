"""Reads and sets the floating-point type in which matrix multiplications are computed."""

import warnings

import torch
from torch import Tensor


def autocast_dtype(x: Tensor) -> torch.dtype | None:
    """Return autocast's type on the device of ``x``, or ``None`` if autocast is off there."""
    if torch.__version__ >= '2.4':
        device_type = x.device.type
        return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else None
    if x.is_cuda:
        return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None
    return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None


def compute_dtype(x: Tensor) -> torch.dtype:
    """Return the type of a linear layer's output for ``x``: autocast's type if that is on, or else its own."""
    if x.dtype == torch.float64:  # autocast leaves it alone
        return x.dtype
    return autocast_dtype(x) or x.dtype


def autocast_to(dtype: torch.dtype | None, x: Tensor, cache_enabled: bool | None = None) -> torch.autocast:
    """Return an autocast context for the device of ``x``. It turns autocast off unless ``dtype`` has 16 bits."""
    if dtype in (torch.float16, torch.bfloat16):
        return torch.autocast(x.device.type, dtype, cache_enabled=cache_enabled)
    # The type is left out, since PyTorch 2.1 refuses float32 on a CPU.
    return torch.autocast(x.device.type, enabled=False, cache_enabled=cache_enabled)


def allows_tf32() -> bool:
    """Say whether matrix multiplications on CUDA may use TF32."""
    matmul = torch.backends.cuda.matmul
    if torch.__version__ >= '2.9':  # reading allow_tf32 raises once fp32_precision has been set
        return matmul.fp32_precision == 'tf32'
    return matmul.allow_tf32


def has_fast_bfloat16(device: torch.device) -> bool:
    """Say whether the hardware multiplies in bfloat16. PyTorch's emulation is several times slower than float32."""
    if device.type == 'cuda':
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type == 'cpu' and hasattr(torch.cpu, '_is_avx512_bf16_supported'):
        return torch.cpu._is_avx512_bf16_supported()
    return False


def warn_of_slow_amp(device: torch.device) -> None:
    """Warn if the device is an x86 CPU on which mixed precision is slower than float32."""
    if device.type == 'cpu' and 'AVX' in torch.backends.cpu.get_cpu_capability() and not has_fast_bfloat16(device):
        warnings.warn('This CPU has no 16-bit arithmetic, so --amp makes the run several times slower.', stacklevel=1)
