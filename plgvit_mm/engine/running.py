"""Training and testing a loaded config. The commands and the demo both come through here."""

import os
from contextlib import AbstractContextManager
from typing import Any

from mmengine.config import Config
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import RUNNERS, DefaultScope
from mmengine.visualization import Visualizer

from ..errors import UserError, blame
from .batch import plan_batch
from .device import running_on
from .layout import check_layout
from .runner import PLGViTRunner

_NAMES: set[str] = set()  # of the loggers, message hubs and visualisers of this process's earlier runs


def build_runner(cfg: Config) -> Any:
    # These are shared by name, and a run's name changes only once a second.
    for manager in (MMLogger, MessageHub, Visualizer, *Visualizer.__subclasses__()):
        for name in [name for name in manager._instance_dict if name in _NAMES]:
            del manager._instance_dict[name]
    with blame(cfg.filename):
        ours = cfg.get('runner_type', 'PLGViTRunner') == 'PLGViTRunner'
        runner = PLGViTRunner.from_cfg(cfg) if ours else RUNNERS.build(cfg)
    _NAMES.update(part.instance_name for part in (runner.logger, runner.message_hub, runner.visualizer))
    return runner


def _on_device(cfg: Config, device: str | None) -> AbstractContextManager[None]:
    return running_on(device, distributed=cfg.get('launcher', 'none') != 'none')


def train(cfg: Config, device: str | None = None) -> Any:
    """Train, and return the Runner."""
    if missing := [key for key in ('train_dataloader', 'train_cfg', 'optim_wrapper') if not cfg.get(key)]:
        raise UserError(f'{cfg.filename}: the config has no {", ".join(missing)}.')
    # The Runner checks these too, but only after it has built the model and made the work folder.
    plan_batch(
        cfg, int(os.environ['WORLD_SIZE']) if cfg.get('launcher') == 'pytorch' and 'WORLD_SIZE' in os.environ else 1
    )
    check_layout(cfg, ('train', 'val'))
    with _on_device(cfg, device), DefaultScope.overwrite_default_scope(cfg.get('default_scope')):
        (runner := build_runner(cfg)).train()
    return runner


def test(cfg: Config, device: str | None = None) -> dict[str, float]:
    """Score ``cfg.load_from``, and return the metrics."""
    check_layout(cfg, ('test',))
    with _on_device(cfg, device), DefaultScope.overwrite_default_scope(cfg.get('default_scope')):
        return build_runner(cfg).test()
