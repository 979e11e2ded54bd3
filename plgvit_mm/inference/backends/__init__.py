"""The runtimes that can run a model, one to a file.

To add a runtime, write a subclass of ``ExportedBackend``, and add its suffix to ``_OPENERS_BY_SUFFIX``.
A runtime's library is imported only when a file needs it.
"""

import os
from collections.abc import Callable
from pathlib import Path

from ...errors import needs_extra
from .exported import ExportedBackend


def _open_onnx(path: Path, device: str | None) -> ExportedBackend:
    with needs_extra('export'):
        from .onnx_runtime import OnnxBackend
    return OnnxBackend(path, device)


# A file with any other suffix is a checkpoint, which PyTorchBackend runs.
_OPENERS_BY_SUFFIX: dict[str, Callable[[Path, str | None], ExportedBackend]] = {
    '.onnx': _open_onnx,
}


def is_exported(file: str | os.PathLike[str]) -> bool:
    """Return whether a file's name is that of an exported model, and not of a checkpoint."""
    return Path(file).suffix.lower() in _OPENERS_BY_SUFFIX


def open_exported(file: str | os.PathLike[str], device: str | None = None) -> ExportedBackend:
    """Open an exported model in the runtime that its suffix names."""
    path = Path(file)
    open_file = _OPENERS_BY_SUFFIX[path.suffix.lower()]
    return open_file(path, device)
