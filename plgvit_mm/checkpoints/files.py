"""Checkpoints as data: written with tensors and plain containers only, read with PyTorch's safe loader."""

import io
import json
import pickle
import re
import zipfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import UserError
from ..files import replacing
from ..shipped import find_weights

FORMAT = 1  # meta['plgvit']['format']
META_KEY = 'plgvit_meta'  # in a safetensors file's metadata: a checkpoint's `meta`, as JSON
_ZIP_SIGNATURE = b'PK\x03\x04'


def _history_statistic(owner: object, name: str) -> Any:
    """Stands in for the ``getattr`` that MMEngine pickles. The real one would let a file reach any code."""
    from mmengine.logging import HistoryBuffer

    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise pickle.UnpicklingError('Unsupported global: GLOBAL getattr')
    return getattr(HistoryBuffer, name)


def _upstream_types() -> AbstractContextManager[Any]:
    """Admit, for one load, the inert objects in checkpoints that MMEngine's own Runner wrote."""
    if torch.__version__ < '2.6':
        return nullcontext()
    from mmengine.config import ConfigDict
    from mmengine.logging import HistoryBuffer

    builders = {'_reconstruct': np.empty(0).__reduce__()[0], 'scalar': np.float64().__reduce__()[0]}
    allowed: list[Any] = [HistoryBuffer, ConfigDict, np.ndarray, np.dtype, (_history_statistic, 'builtins.getattr')]
    allowed += {type(np.dtype(code)) for code in '?bBhHiIlLqQefdU'}
    allowed += [(f, f'numpy.{core}.multiarray.{name}') for name, f in builders.items() for core in ('core', '_core')]
    present = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([entry for entry in allowed if entry not in present])


def _download(url: str) -> Path:
    path = Path(torch.hub.get_dir(), 'checkpoints', re.sub(r'[^\w.-]+', '_', url)[-200:])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise UserError(f'{url}: cannot download: {error}. Fetch it yourself and give the file.') from error
    return path


def _url_of(source: str) -> str | None:
    """The address behind a URL or a name in one of upstream's model zoos, such as ``torchvision://resnet50``."""
    scheme, found, name = source.partition('://')
    if not found or scheme in ('http', 'https'):
        return source if found else None
    from mmengine.runner import checkpoint as zoos

    if scheme in ('open-mmlab', 'openmmlab'):
        urls, name = zoos.get_external_models(), zoos.get_deprecated_model_names().get(name, name)
    elif scheme in ('torchvision', 'modelzoo'):
        urls = zoos.get_torchvision_models()
    else:
        urls = zoos.get_mmcls_models() if scheme == 'mmcls' else {}
    if name not in urls:
        raise UserError(f'{source}: no such checkpoint in a model zoo. Give a file, or an http(s) address.')
    return urls[name]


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


def read_checkpoint(source: str | Path, map_location: Any = 'cpu') -> Any:
    """Read a ``.pth`` or ``.safetensors`` file, or a URL of one. A ``.pth`` file goes to the safe loader."""
    path = _download(url) if (url := _url_of(str(source))) else find_weights(source)
    if not path.is_file():
        raise UserError(f'{source}: no such checkpoint file.')
    try:
        if path.suffix.lower() == '.safetensors':
            return _read_safetensors(path)
        _refuse_legacy_formats(path, source)
        with _upstream_types():
            return torch.load(path, map_location=map_location, weights_only=True)
    except UserError:
        raise
    except (PermissionError, ImportError) as error:
        raise UserError(f'{source}: cannot read: {error}') from error
    except Exception as error:
        if found := re.search(r'(?:GLOBAL|Unsupported class) ([\w.]+)', str(error)):
            raise UserError(
                f'{source}: refused: it holds a Python object ({found[1]}), and loading that could run code. '
                "Ask its author for the weights alone, as torch.save(checkpoint['state_dict'], ...) writes them."
            ) from error
        raise UserError(
            f'{source}: not a readable checkpoint ({path.stat().st_size:,} bytes): it is truncated, damaged or '
            'another kind of file. Copy it again, or use an earlier one.'
        ) from error


def weights_of(checkpoint: Any, source: str | Path) -> dict[str, torch.Tensor]:
    """The tensors of a checkpoint, whether bare or under ``state_dict`` or ``model``, without DDP's prefix."""
    for key in ('state_dict', 'model'):
        if isinstance(checkpoint, Mapping) and isinstance(checkpoint.get(key), Mapping):
            checkpoint = checkpoint[key]
    items = checkpoint.items() if isinstance(checkpoint, Mapping) else ()
    weights = {re.sub(r'^(module\.|_orig_mod\.)+', '', str(k)): v for k, v in items if isinstance(v, torch.Tensor)}
    if not weights:
        raise UserError(f'{source}: the file holds no model weights.')
    return weights


def plain(value: Any) -> Any:
    """Rebuild a structure from tensors, built-in containers and scalars where it holds look-alikes of those."""
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(plain(item) for item in value)
    return str(value) if isinstance(value, Path) else value


def write_checkpoint(checkpoint: Mapping[str, Any], path: str | Path) -> None:
    # Through memory, since torch.save turns a full disk into an error that does not say so.
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    with replacing(path) as stream:
        stream.write(buffer.getbuffer())


def write_safetensors(
    weights: Mapping[str, torch.Tensor], path: str | Path, metadata: Mapping[str, str] | None = None
) -> None:
    from safetensors.torch import save

    with replacing(path) as stream:
        stream.write(
            save({key: value.contiguous() for key, value in weights.items()}, dict(metadata or {}, format='pt'))
        )
