"""MMEngine accepts ``_base_ = 'package::...'`` only for a fixed list of packages, and only with a folder in the path.

Before it opens a file in another library's ``_base_`` folder, it also parses all the metafiles of that library. That is
slow, so our shipped configs skip it.
"""

from importlib.util import find_spec
from pathlib import Path

from ..shipped import CONFIG_DIR, PREFIX, shipped_config
from .table import Change


def _find_upstream_base(package: str, name: str) -> Path | None:
    """Find a file in the ``_base_`` folder of an installed OpenMMLab library."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return None
    path = Path(spec.origin).parent / '.mim/configs/_base_' / name
    return path if path.is_file() else None


def list_changes() -> list[Change]:
    """Replace the method that turns an entry of ``_base_`` into a path and a scope."""
    from mmengine.config import Config

    upstream_get_cfg_path = Config._get_cfg_path

    def get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
        if cfg_path.startswith(PREFIX):
            # This package has no scope, so the config keeps the scope of the library that it is written for.
            return str(shipped_config(cfg_path)), None
        package, separator, name = cfg_path.partition('::_base_/')
        if separator and Path(filename).is_relative_to(CONFIG_DIR):
            path = _find_upstream_base(package, name)
            if path is not None:
                return str(path), package
        return upstream_get_cfg_path(cfg_path, filename)

    return [(Config, '_get_cfg_path', staticmethod(get_cfg_path))]
