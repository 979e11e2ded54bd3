"""From PyTorch 2.6 on, MMEngine cannot read its own checkpoints: they hold objects that the safe loader refuses.

It cannot read safetensors files or our shipped weights either. Only these files go to our reader, which always uses
PyTorch's safe loader. :mod:`.strict_loading` sends all other files there too, during our own runs.
"""

import pickle
from typing import Any

from ..shipped import PREFIX
from .table import Change

LOCAL_FILE_SCHEME = ''  # MMEngine chooses a loader by the prefix of the path, and a local file has none


def load_from_file_safely(filename: str, map_location: Any) -> Any:
    """Read a checkpoint with our reader. MMEngine logs the part of this name that follows ``load_from_``."""
    # This module is imported in the middle of importing MMEngine, which the reader needs.
    from ..checkpoints.files import read_checkpoint

    return read_checkpoint(filename, map_location)


def list_changes() -> list[Change]:
    """Replace MMEngine's loader for local files."""
    from mmengine.runner.checkpoint import CheckpointLoader

    upstream_load = CheckpointLoader._schemes[LOCAL_FILE_SCHEME]

    def load_from_local(filename: str, map_location: Any) -> Any:
        if str(filename).startswith(PREFIX) or str(filename).lower().endswith('.safetensors'):
            return load_from_file_safely(filename, map_location)
        try:
            return upstream_load(filename, map_location)
        except pickle.UnpicklingError:
            return load_from_file_safely(filename, map_location)

    schemes = CheckpointLoader._schemes.copy()
    schemes[LOCAL_FILE_SCHEME] = load_from_local
    return [(CheckpointLoader, '_schemes', schemes)]
