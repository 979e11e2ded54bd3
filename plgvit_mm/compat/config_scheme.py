"""MMEngine takes ``_base_ = 'package::...'`` only for its own list of packages, and only with a folder in the path."""

from mmengine.config import Config

from ..shipped import PREFIX, shipped_config

_upstream = Config._get_cfg_path


def _get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
    if cfg_path.startswith(PREFIX):
        return str(shipped_config(cfg_path)), None  # no scope of our own: the config keeps its upstream's
    return _upstream(cfg_path, filename)


Config._get_cfg_path = staticmethod(_get_cfg_path)
