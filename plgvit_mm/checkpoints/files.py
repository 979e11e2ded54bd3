"""Reads checkpoint files with PyTorch's safe loader, and writes files that hold only tensors and built-in types."""

import io
import json
import pickle
import re
import zipfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import UserError
from ..files import atomic_write
from ..shipped import find_weights
from .download import download_checkpoint, is_remote

# A checkpoint in MMEngine's form: `meta`, `state_dict` and, if it can be resumed, the state of the training run.
Checkpoint = dict[str, Any]

FORMAT = 1  # the version in meta['plgvit']['format'], and in each line of results.jsonl
META_KEY = 'plgvit_meta'  # in a safetensors file's metadata: a checkpoint's `meta`, as JSON
_ZIP_SIGNATURE = b'PK\x03\x04'
_NUMPY_TYPE_CODES = '?bBhHiIlLqQefdU'  # booleans, integers, floats and text, but no Python objects
_WRAPPER_PREFIXES = re.compile(r'^(module\.|_orig_mod\.)+')


def _history_statistic(owner: object, name: str) -> Callable[..., object]:
    """Stand in for the ``getattr`` that MMEngine pickles. The real one would let a file reach any code."""
    from mmengine.logging import HistoryBuffer

    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise pickle.UnpicklingError('Unsupported global: GLOBAL getattr')
    return getattr(HistoryBuffer, name)


def _allow_mmengine_types() -> AbstractContextManager[object]:
    """Return a context in which the safe loader accepts the harmless objects that MMEngine's own Runner saves."""
    if torch.__version__ < '2.6':
        return nullcontext()
    from mmengine.config import ConfigDict
    from mmengine.logging import HistoryBuffer

    allowed: list[Any] = [HistoryBuffer, ConfigDict, np.ndarray, np.dtype, (_history_statistic, 'builtins.getattr')]
    allowed += {type(np.dtype(code)) for code in _NUMPY_TYPE_CODES}
    rebuild_array = np.empty(0).__reduce__()[0]
    rebuild_scalar = np.float64().__reduce__()[0]
    for module in ('numpy.core.multiarray', 'numpy._core.multiarray'):  # its names in NumPy 1 and in NumPy 2
        allowed.append((rebuild_array, f'{module}._reconstruct'))
        allowed.append((rebuild_scalar, f'{module}.scalar'))

    # The context removes its entries when it ends, so it must not repeat those that the user has added.
    already_allowed = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([entry for entry in allowed if entry not in already_allowed])


def read_safetensors_meta(path: Path) -> dict[str, Any]:
    """Return the config and classes that a safetensors file holds, if any, without reading its tensors."""
    from safetensors import safe_open

    with safe_open(path, framework='pt') as file:
        metadata = file.metadata() or {}
    return dict(json.loads(metadata.get(META_KEY, '{}')))


def _read_safetensors(path: Path) -> dict[str, Any]:
    """Return a whole model in the form of a ``.pth`` checkpoint, or else the bare tensors."""
    from safetensors.torch import load_file

    weights = load_file(path)
    meta = read_safetensors_meta(path)
    return dict(meta=meta, state_dict=weights) if meta else weights


def _refuse_legacy_formats(path: Path, source: str | Path) -> None:
    """Before PyTorch 2.10, ``weights_only=True`` has known holes. Keep files from its tar and TorchScript loaders."""
    if torch.__version__ >= '2.10':
        return
    with path.open('rb') as stream:
        is_zip = stream.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE  # the test that torch.load itself makes
    if is_zip:
        with zipfile.ZipFile(path) as archive:
            is_torchscript = any(name.lower().endswith('constants.pkl') for name in archive.namelist())
        if not is_torchscript:
            return
    raise UserError(
        f'{source}: not a readable checkpoint: it is damaged, or in the legacy or TorchScript format, which PyTorch '
        f'{torch.__version__} cannot open safely. Upgrade to PyTorch 2.10 or later, or ask its author for safetensors. '
        "If you trust a legacy file, convert it in Python: torch.save(torch.load('old.pth', 'cpu'), 'new.pth')"
    )


def _load_error(error: Exception, path: Path, source: str | Path) -> UserError:
    """Explain why a file could not be loaded."""
    refused = re.search(r'(?:GLOBAL|Unsupported class) ([\w.]+)', str(error))
    if refused:
        return UserError(
            f'{source}: refused: it holds a Python object ({refused[1]}), and loading that could run code. '
            "Ask its author for the weights alone, as torch.save(checkpoint['state_dict'], ...) writes them."
        )
    return UserError(
        f'{source}: not a readable checkpoint ({path.stat().st_size:,} bytes): it is truncated, damaged or '
        'another kind of file. Copy it again, or use an earlier one.'
    )


def read_checkpoint(source: str | Path, map_location: Any = 'cpu') -> Any:
    """Read a ``.safetensors`` file, or a ``.pth`` file with PyTorch's safe loader.

    Args:
        source: A path, a URL, a name in a model zoo, or the name of shipped weights.
        map_location: Where the tensors of a ``.pth`` file go, as for ``torch.load``.

    Returns:
        Whatever the file holds. :func:`weights_of` finds the model's weights in it.
    """
    path = download_checkpoint(str(source)) if is_remote(source) else find_weights(source)
    if not path.is_file():
        raise UserError(f'{source}: no such checkpoint file.')
    try:
        if path.suffix.lower() == '.safetensors':
            return _read_safetensors(path)
        _refuse_legacy_formats(path, source)
        with _allow_mmengine_types():
            return torch.load(path, map_location=map_location, weights_only=True)
    except UserError:
        raise
    except (PermissionError, ImportError) as error:
        raise UserError(f'{source}: cannot read: {error}') from error
    except Exception as error:
        raise _load_error(error, path, source) from error


def weights_of(checkpoint: object, source: str | Path) -> dict[str, torch.Tensor]:
    """Return the model's weights, which may be at the top of a checkpoint or under ``state_dict`` or ``model``.

    The prefixes that DDP and ``torch.compile`` add to the keys are removed.
    """
    for key in ('state_dict', 'model'):
        if isinstance(checkpoint, Mapping) and isinstance(checkpoint.get(key), Mapping):
            checkpoint = checkpoint[key]

    weights = {}
    if isinstance(checkpoint, Mapping):
        for key, value in checkpoint.items():
            if isinstance(value, torch.Tensor):
                weights[_WRAPPER_PREFIXES.sub('', str(key))] = value
    if not weights:
        raise UserError(f'{source}: the file holds no model weights.')
    return weights


def plain(value: Any) -> Any:
    """Replace NumPy values, paths and subclasses of containers by built-in types, which the safe loader reads."""
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, tuple):
        return tuple(plain(item) for item in value)
    if isinstance(value, Path):
        return str(value)
    return value


def write_checkpoint(checkpoint: Mapping[str, Any], path: str | Path) -> None:
    """Write a ``.pth`` file atomically."""
    # It goes through memory, because torch.save turns a full disk into an error that does not name the cause.
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    with atomic_write(path) as stream:
        stream.write(buffer.getbuffer())


def write_safetensors(
    weights: Mapping[str, torch.Tensor], path: str | Path, metadata: Mapping[str, str] | None = None
) -> None:
    """Write a ``.safetensors`` file atomically."""
    from safetensors.torch import save

    tensors = {key: value.contiguous() for key, value in weights.items()}
    header = dict(metadata or {}, format='pt')
    with atomic_write(path) as stream:
        stream.write(save(tensors, header))
