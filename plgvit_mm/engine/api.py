"""Training and testing a loaded config. The commands and the demo both come through here."""

import os
from typing import Any

from mmengine.config import Config
from mmengine.registry import RUNNERS

from ..errors import UserError, blame
from .batch import plan_batch
from .layout import check_layout
from .runner import PLGViTRunner


def build_runner(cfg: Config) -> Any:
    with blame(cfg.filename):
        ours = cfg.get('runner_type', 'PLGViTRunner') == 'PLGViTRunner'
        return PLGViTRunner.from_cfg(cfg) if ours else RUNNERS.build(cfg)


def train(cfg: Config) -> Any:
    """Train, and return the Runner."""
    if missing := [key for key in ('train_dataloader', 'train_cfg', 'optim_wrapper') if not cfg.get(key)]:
        raise UserError(f'{cfg.filename}: the config has no {", ".join(missing)}.')
    # The Runner checks these too, but only after it has built the model and made the work folder.
    plan_batch(
        cfg, int(os.environ['WORLD_SIZE']) if cfg.get('launcher') == 'pytorch' and 'WORLD_SIZE' in os.environ else 1
    )
    check_layout(cfg, ('train', 'val'))
    runner = build_runner(cfg)
    runner.train()
    return runner


def test(cfg: Config) -> dict[str, float]:
    """Score ``cfg.load_from``, and return the metrics."""
    check_layout(cfg, ('test',))
    return build_runner(cfg).test()
