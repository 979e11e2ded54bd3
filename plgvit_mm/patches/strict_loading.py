"""MMEngine loads some files by itself, such as the one in the ``init_cfg`` of a head or of another backbone.

Before PyTorch 2.6 it unpickles them without any limit. Before PyTorch 2.10 it accepts the legacy format, which is not a
zip archive, and for which the safe loader is not safe. During our runs, our reader opens every local file instead.
"""

from collections.abc import Callable
from typing import Any

from mmengine.runner.checkpoint import CheckpointLoader

from .safe_loading import LOCAL_FILE_SCHEME, load_from_file_safely
from .table import Change

_upstream_get_loader = CheckpointLoader._get_checkpoint_loader


def get_checkpoint_loader(path: str) -> Callable[..., Any]:
    """Return our reader for a local file, and MMEngine's loader for a URL or a name in a model zoo."""
    loader = _upstream_get_loader(path)
    if loader is CheckpointLoader._schemes[LOCAL_FILE_SCHEME]:
        return load_from_file_safely
    return loader


def list_changes() -> list[Change]:
    """Replace the method that chooses a loader."""
    return [(CheckpointLoader, '_get_checkpoint_loader', staticmethod(get_checkpoint_loader))]
