"""Decides by a trial whether a GPU uses the Triton kernels, or CUDA graphs: they must be correct and faster there.

The trial runs in a child process, so a kernel that crashes or hangs cannot end a training run.
"""

import hashlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock

from ..errors import UserError
from ..files import cache_folder, read_json, write_text
from ..log import log_to_console

# The child's arguments are the program's module, the request and the module search path. It sets the path before any
# import, so that a file in the working folder cannot replace a library.
_CHILD = """
import sys
sys.path[:] = sys.argv[3:]
import importlib
importlib.import_module(sys.argv[1]).main(sys.argv[2])
"""
TRIAL = [sys.executable, '-c', _CHILD]
SECONDS = 300  # the time limit of a trial, most of which is compiling
_LEAST_SPEEDUP = 1.05


class Verdict(NamedTuple):
    """Whether to use the kernels or the graphs, and a reason that can follow the word "since"."""

    fused: bool
    reason: str


class _IncompleteTrial(Exception):
    """The trial ended without a result. The cause may be temporary, as a full or busy GPU is."""


_known: dict[str, Verdict] = {}  # this process's verdicts, by request
_program = ''


def set_program(module_name: str) -> None:
    """Name the module whose ``main(request)`` runs a trial. It builds backbones, so the model's package supplies it."""
    global _program
    _program = module_name


def verdict(device: torch.device, design: Mapping[str, Any], dtype: torch.dtype) -> Verdict:
    """Say whether a backbone should use the Triton kernels, and run their trial if it has no cached result.

    With gradients off, as in prediction, no trial is started: the answer is the cached one, or else no.

    Args:
        device: The GPU.
        design: The fields of the backbone's design. If it also has the key ``graphs_of``, the verdict is on CUDA
            graphs of the compute path with that name.
        dtype: The type that the backbone computes in.
    """
    request = _request(device, design, dtype)
    if request in _known:
        return _known[request]

    cache_file = _cache_file(device, design, dtype)
    result = _read_cached(cache_file)
    if result is None and not torch.is_grad_enabled():
        return Verdict(False, 'no training run has tested them on this GPU')
    if result is None:
        subject = 'CUDA graphs' if 'graphs_of' in design else 'the Triton kernels'
        log_to_console(f'Testing {subject} in {dtype_name(dtype)} on this GPU. This can take a few minutes.')
        result = _try_and_cache(request, cache_file)
    _known[request] = result
    return result


def disable(device: torch.device, design: Mapping[str, Any], dtype: torch.dtype, reason: str) -> None:
    """Make :func:`verdict` say no for the rest of this process. The cache file does not change."""
    _known[_request(device, design, dtype)] = Verdict(False, reason)


def dtype_name(dtype: torch.dtype) -> str:
    """Return a type's short name, such as ``'float16'``."""
    return str(dtype).removeprefix('torch.')


def _request(device: torch.device, design: Mapping[str, Any], dtype: torch.dtype) -> str:
    return json.dumps(dict(device=str(device), design=design, dtype=dtype_name(dtype)))


def _cache_file(device: torch.device, design: Mapping[str, Any], dtype: torch.dtype) -> Path:
    """Name a file after all that a verdict depends on."""
    key = [torch.cuda.get_device_name(device), _software_versions(), design, str(dtype)]
    digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()
    return cache_folder() / f'kernels_{digest[:16]}.json'


@cache
def _software_versions() -> dict[str, str]:
    """Return the versions of PyTorch and Triton, and a hash of the source of our operations."""
    source_hash = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob('*.py')):
        source_hash.update(path.read_bytes())
    versions = dict(torch=str(torch.__version__), ops=source_hash.hexdigest())
    if find_spec('triton'):
        import triton

        versions['triton'] = triton.__version__  # its distribution has several names, such as pytorch-triton
    return versions


def _read_cached(cache_file: Path) -> Verdict | None:
    """Return the verdict in a cache file, or ``None`` if the file is missing or damaged."""
    try:
        cached = Verdict(*read_json(cache_file))
    except (UserError, TypeError):
        return None
    return _naming_file(cached, cache_file)


def _naming_file(result: Verdict, cache_file: Path) -> Verdict:
    return Verdict(result.fused, f'{result.reason} (delete {cache_file} to test them again)')


def _try_and_cache(request: str, cache_file: Path) -> Verdict:
    """Run the trial, and cache its verdict if it completes. Processes that ask at the same time share one trial."""
    try:
        with FileLock(cache_file.with_suffix('.lock')):
            cached = _read_cached(cache_file)
            if cached is not None:
                return cached
            result = _try(request)
            write_text(cache_file, json.dumps(result))
    except _IncompleteTrial as error:
        return Verdict(False, f'{error}. The next run tries again')
    except (OSError, NotImplementedError, UserError) as error:  # NotImplementedError: a file system without locks
        return Verdict(False, f'their trial cannot be recorded in {cache_file}: {error}')
    return _naming_file(result, cache_file)


def _try(request: str) -> Verdict:
    """Run the trial, and judge its measurements."""
    measured = _measurements(_run_child(request))
    if not measured['error'] <= measured['limit']:  # written so that NaN fails
        return Verdict(False, f'they differ from the plain path by {measured["error"]:.1e}')
    return Verdict(measured['speed'] >= _LEAST_SPEEDUP, f'they give {measured["speed"]:.2f}× the speed')


def _run_child(request: str) -> str:
    """Run the trial's process to its end, and return what it printed."""
    with subprocess.Popen(
        [*TRIAL, _program, request, *_search_path()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors='replace',
        start_new_session=True,
    ) as child:
        try:
            output, errors = child.communicate(timeout=SECONDS)
        except subprocess.TimeoutExpired:
            raise _IncompleteTrial(f'their trial took over {SECONDS} s') from None
        finally:
            _kill(child)
    if child.returncode:
        last_line = errors.strip().rpartition('\n')[2]
        cause = last_line[:200] or f'status {child.returncode}'
        raise _IncompleteTrial(f'their trial failed ({cause})')
    return output


def _search_path() -> list[str]:
    """Return this process's module search path, with this package's folder and without the working folder."""
    package_parent = Path(__file__).resolve().parents[__name__.count('.')]
    working_folder = Path.cwd()
    folders = []
    for entry in sys.path:
        folder = Path(entry).resolve()
        if folder != working_folder or folder == package_parent:
            folders.append(folder)
    if package_parent not in folders:
        folders.insert(0, package_parent)
    return [str(folder) for folder in folders]


def _kill(child: subprocess.Popen[str]) -> None:
    """End the trial's process, and the compilers that it started."""
    if hasattr(os, 'killpg'):
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    else:  # Windows
        child.kill()


def _measurements(output: str) -> dict[str, float]:
    """Find the trial's line of JSON among whatever else the libraries printed."""
    for line in output.splitlines():
        with suppress(json.JSONDecodeError):
            value = json.loads(line)
            if isinstance(value, dict) and value.keys() == {'error', 'limit', 'speed'}:
                return value
    raise _IncompleteTrial('their trial printed no result')
