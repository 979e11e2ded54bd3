"""Whether the Triton kernels or CUDA graphs are used on a GPU: only if they agree with the plain path there, and win.

The trial runs in a process of its own, so a kernel that crashes or hangs costs a run nothing but the wait.
"""

import hashlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock

from ..errors import UserError
from ..files import cache_folder, read_json, write_text

TRIAL = [sys.executable, '-m', 'plgvit_mm.analysis.speed.kernel_trial']
SECONDS = 300  # most of a trial is compiling
_LEAST_GAIN = 1.05


class Verdict(NamedTuple):
    fused: bool
    reason: str


_known: dict[str, Verdict] = {}


def _try(request: str) -> tuple[Verdict, bool]:
    """The verdict, and whether it is worth keeping."""
    pipes: dict[str, Any] = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors='replace')
    with subprocess.Popen([*TRIAL, request], start_new_session=True, **pipes) as trial:
        try:
            output, errors = trial.communicate(timeout=SECONDS)
        except subprocess.TimeoutExpired:
            return Verdict(False, f'their trial took over {SECONDS} s'), True
        finally:
            with suppress(ProcessLookupError):
                os.killpg(trial.pid, signal.SIGKILL)  # with its compilers
    if trial.returncode:
        cause = errors.strip().rpartition('\n')[2][:200] or f'status {trial.returncode}'
        return Verdict(False, f'their trial failed ({cause})'), 'out of memory' not in errors
    found = json.loads(output.splitlines()[-1])
    if not found['error'] <= found['limit']:
        return Verdict(False, f'they differ from the plain path by {found["error"]:.1e}'), True
    return Verdict(found['speed'] >= _LEAST_GAIN, f'they give {found["speed"]:.2f}× the speed'), True


def _cache_file(device: torch.device, design: Mapping[str, Any], dtype: torch.dtype) -> Path:
    sources = [path.read_text(encoding='utf-8') for path in sorted(Path(__file__).parent.glob('*.py'))]
    triton = find_spec('triton') and version('triton')
    key = [torch.cuda.get_device_name(device), torch.__version__, triton, design, str(dtype), sources]
    return cache_folder() / f'kernels_{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]}.json'


def _request(device: torch.device, design: Mapping[str, Any], dtype: torch.dtype) -> str:
    return json.dumps(dict(device=str(device), design=design, dtype=str(dtype).removeprefix('torch.')))


def verdict(device: torch.device, design: Mapping[str, Any], dtype: torch.dtype) -> Verdict:
    """For a backbone of that design, at that precision. The ranks of a machine share one trial.

    It is on the kernels, unless ``design`` has ``graphs_of``: then it is on CUDA graphs of the path so named.
    """
    if (request := _request(device, design, dtype)) not in _known:
        path = _cache_file(device, design, dtype)
        try:
            with FileLock(path.with_suffix('.lock')):
                found, keep = (Verdict(*read_json(path)), False) if path.exists() else _try(request)
                if keep:
                    write_text(path, json.dumps(found))
        except (OSError, UserError) as error:
            found = Verdict(False, f'their trial cannot be recorded: {error}')
        _known[request] = found
    return _known[request]


def overrule(device: torch.device, design: Mapping[str, Any], dtype: torch.dtype, reason: str) -> None:
    _known[_request(device, design, dtype)] = Verdict(False, reason)
