"""Compiles the C files of this folder for this CPU, and calls their kernels."""

import ctypes
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from ... import cpu
from ...files import cache_folder
from ..layers import EPS
from ..precision import compute_dtype

LANES = 16  # the floats in the widest vector. Most kernels need channel counts that are multiples of it.

_FLAGS = ['-O3', '-march=native', '-ffp-contract=fast', '-fno-math-errno', '-fopenmp', '-shared', '-fPIC']
_DTYPE_FLAGS = {torch.float32: [], torch.bfloat16: ['-DBF16']}
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_COMPILE_TIMEOUT = 120  # seconds
_SOURCE_FOLDER = Path(__file__).parent


def unsupported_reason(x: Tensor) -> str | None:
    """Return the reason why the C kernels cannot take these images, or ``None``. The first call compiles them."""
    if not x.is_cpu or compute_dtype(x) not in _DTYPE_FLAGS:
        return 'the CPU kernels take float32 or bfloat16, on a CPU'
    if type(x) is not Tensor or torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active():
        return "tensor subclasses, dispatch modes and torch.func see only PyTorch's own operations"
    library = _load_library(compute_dtype(x))
    return library if isinstance(library, str) else None


def worker_count(tasks: int) -> int:
    """Return the number of threads among which to share that many tasks."""
    return max(1, min(torch.get_num_threads(), tasks))


def float_zeros(*shape: int) -> Tensor:
    """Return float32 zeros on the CPU, whatever PyTorch's default type and device are."""
    return torch.zeros(shape, dtype=torch.float32, device='cpu')


def call_kernel(name: str, workers: int, scratch: Tensor, x: Tensor, *others: Tensor | int | None) -> None:
    """Call a C function. It gets a tensor as its address, and ``None`` as a null pointer.

    Args:
        name: The name of the function.
        workers: The number of threads.
        scratch: Working memory for all the threads.
        x: The input feature map. Its type decides which build of the library runs.
        others: The function's remaining arguments.
    """
    arguments = []
    for value in (workers, scratch, x, *others):
        if isinstance(value, Tensor):
            assert value.is_cpu and value.is_contiguous()
            arguments.append(ctypes.c_int64(value.data_ptr()))
        else:
            arguments.append(ctypes.c_int64(value or 0))
    kernel = getattr(_load_library(x.dtype), name)
    kernel.restype = None
    kernel(*arguments)


@cache
def _load_library(dtype: torch.dtype) -> ctypes.CDLL | str:
    """Return the kernels for feature maps of that type, or the reason why there are none."""
    compiler = shlex.split(os.environ.get('CC') or 'cc')
    if platform.system() != 'Linux' or not shutil.which(compiler[0]):
        return 'the CPU kernels need Linux and a C compiler: install gcc, or name one in CC'
    command = [*compiler, *_FLAGS, f'-DEPS={EPS}f', *_DTYPE_FLAGS[dtype]]
    try:
        return ctypes.CDLL(str(_build(command)))
    except subprocess.CalledProcessError as error:
        error_lines = [line for line in error.stderr.splitlines() if 'error' in line]
        cause = error_lines[0] if error_lines else f'status {error.returncode}'
        return f'{compiler[0]} cannot compile the CPU kernels ({cause[:200]})'
    except (OSError, subprocess.TimeoutExpired) as error:
        return f'the CPU kernels cannot be built or loaded: {error}'


def _build(command: list[str]) -> Path:
    """Compile the library unless the cache holds a whole copy, and return its path."""
    library = _cache_file(command)
    if _is_whole(library):
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    sources = [str(path) for path in sorted(_SOURCE_FOLDER.glob('*.c'))]
    with TemporaryDirectory(dir=library.parent) as folder:  # several ranks may be compiling at once
        output = Path(folder, 'new.so')
        command = [*command, *sources, '-o', str(output), '-lm']
        subprocess.run(command, check=True, capture_output=True, errors='replace', timeout=_COMPILE_TIMEOUT)
        content = output.read_bytes()
        output.write_bytes(content + hashlib.sha256(content).digest())  # The loader ignores what follows a library.
        output.replace(library)
    return library


def _is_whole(library: Path) -> bool:
    """Return whether a library ends in the checksum of its content. Loading a damaged one would kill the process."""
    if not library.exists():
        return False
    content = library.read_bytes()
    return hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() == content[-_CHECKSUM_BYTES:]


def _cache_file(command: list[str]) -> Path:
    """Name the library after all that it depends on. Machines with different CPUs may share a home folder."""
    instruction_set = re.findall(r'^(?:flags|Features).*', cpu.description(), re.MULTILINE)[:1]
    sources = [path.read_text(encoding='utf-8') for path in sorted(_SOURCE_FOLDER.glob('*.[ch]'))]
    key = repr([command, instruction_set, platform.libc_ver(), sources])
    digest = hashlib.sha256(key.encode()).hexdigest()
    return cache_folder() / f'native_{digest[:16]}.so'
