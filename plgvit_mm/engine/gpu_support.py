"""Finding out whether the installed PyTorch can use this machine's GPU, and which build could.

Without this check, PyTorch falls back to the CPU in silence, and training takes many times as long.
"""

import os
import shutil
import subprocess
import warnings
from dataclasses import dataclass

import torch

from ..errors import UserError

_WHEEL_INDEX = 'https://download.pytorch.org/whl'
_CPU_ADVICE = 'To use the CPU on purpose, add --device cpu, or set CUDA_VISIBLE_DEVICES to nothing.'
_BLACKWELL = (10, 0)  # the first compute capability that needs CUDA 12.8. RTX 50 cards have 12.0
_FIRST_DRIVER_FOR_CUDA_12 = 525
_FIRST_DRIVER_FOR_CUDA_13 = 580


@dataclass(frozen=True)
class NvidiaGpu:
    """What the driver says of a GPU. Old drivers do not report the compute capability."""

    name: str
    driver: str
    capability: tuple[int, int] | None


def _query_driver(field: str) -> str:
    """Return one of nvidia-smi's fields for the first GPU, or an empty string if it gives none."""
    program = shutil.which('nvidia-smi')
    if program is None:
        return ''
    command = [program, f'--query-gpu={field}', '--format=csv,noheader']
    try:
        output = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ''
    return output.partition('\n')[0].strip()


def _find_nvidia_gpu() -> NvidiaGpu | None:
    """Ask the driver for the first GPU, which works even where PyTorch cannot see it."""
    name = _query_driver('name')
    if not name:
        return None
    major, _, minor = _query_driver('compute_cap').partition('.')
    capability = None
    if major.isdecimal() and minor.isdecimal():
        capability = (int(major), int(minor))
    return NvidiaGpu(name, _query_driver('driver_version'), capability)


def _install_command(driver: str, capability: tuple[int, int] | None) -> str:
    """Return the pip command for a PyTorch build that runs on this driver and has kernels for this GPU."""
    driver_text = driver.partition('.')[0]
    driver_number = int(driver_text) if driver_text.isdecimal() else None
    if capability is not None and capability >= _BLACKWELL:
        has_new_driver = driver_number is not None and driver_number >= _FIRST_DRIVER_FOR_CUDA_13
        build = 'cu130' if has_new_driver else 'cu128'
    elif driver_number is not None and driver_number < _FIRST_DRIVER_FOR_CUDA_12:
        build = 'cu118'
    else:
        build = 'cu126'  # the last with kernels for Maxwell, Pascal and Volta
    return f'pip install --force-reinstall torch torchvision --index-url {_WHEEL_INDEX}/{build}'


def _has_kernels(capability: tuple[int, int], architectures: list[str]) -> bool:
    """Tell whether a build for architectures such as ``sm_80`` and ``compute_90`` runs on this GPU.

    Machine code (``sm``) serves the later GPUs of its own generation. PTX (``compute``) serves all later GPUs.
    """
    if not architectures:
        return True
    for architecture in architectures:
        kind, _, number = architecture.rstrip('af').partition('_')
        version = divmod(int(number), 10)
        same_generation = version[0] == capability[0]
        if version <= capability and (kind == 'compute' or same_generation):
            return True
    return False


def check_pytorch_supports_gpu() -> None:
    """Raise a ``UserError`` with the install command if there is an NVIDIA GPU that PyTorch cannot use."""
    if os.environ.get('CUDA_VISIBLE_DEVICES') in ('', '-1') or torch.version.hip:
        return
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')
        capability = torch.cuda.get_device_capability() if torch.cuda.is_available() else None

    if capability is not None:
        if _has_kernels(capability, torch.cuda.get_arch_list()):
            return
        command = _install_command(_query_driver('driver_version'), capability)
        raise UserError(
            f'PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()} (compute capability '
            f'{capability[0]}.{capability[1]}). Install a build that has them:\n  {command}\n{_CPU_ADVICE}'
        )

    gpu = _find_nvidia_gpu()
    if gpu is None:
        return
    target = f'CUDA {torch.version.cuda}' if torch.version.cuda else 'the CPU alone'
    command = _install_command(gpu.driver, gpu.capability)
    raise UserError(
        f'This machine has a GPU ({gpu.name}, driver {gpu.driver}) that PyTorch cannot use: version '
        f'{torch.__version__} is built for {target}. Install a build that suits the GPU and its driver:\n'
        f'  {command}\n{_CPU_ADVICE}'
    )
