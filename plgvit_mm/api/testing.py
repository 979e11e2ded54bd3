"""Scoring a model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..engine import running, testing
from ..engine.config import set_work_dir
from ..inference.backends import is_exported
from ..inference.scoring import use_exported_model
from ..inference.tta import check_can_use_tta
from ..tasks import task_for
from .loading import File, config_and_checkpoint, name_of


def test(
    checkpoint: File,
    config: File | None = None,
    *,
    work_dir: File | None = None,
    data_root: File | None = None,
    options: Mapping[str, Any] | None = None,
    out: File | None = None,
    tile: int | None = None,
    tta: bool = False,
    show: bool = False,
    show_dir: File | None = None,
    wait_time: float = 2,
    device: str | None = None,
    launcher: str = 'none',
    verbose: bool = False,
) -> dict[str, float]:
    """Score a checkpoint or an ONNX file on its test split, write the report, and return the metrics.

    The arguments are the flags of ``plgvit test``. With no config, the work folder is the checkpoint's.
    """
    folder = os.fspath(work_dir) if work_dir else None if config else str(Path(checkpoint).parent)
    cfg, _ = config_and_checkpoint(checkpoint, config, options, data_root)
    if not config:
        testing.complete(cfg)
    cfg.launcher, cfg.verbose = launcher, verbose
    set_work_dir(cfg, folder)
    testing.for_testing(cfg, os.fspath(checkpoint))
    if tile is not None:
        cfg.tile_size = tile
    if show or show_dir:
        testing.set_pictures(cfg, show, name_of(show_dir), wait_time)
    if out:
        testing.set_output(cfg, os.fspath(out))
    if tta:
        if is_exported(checkpoint):
            check_can_use_tta(task_for(cfg))  # upstream's tta_model can wrap only a PyTorch model
        testing.set_tta(cfg)
    if is_exported(checkpoint):
        use_exported_model(cfg, Path(checkpoint), device)
        return running.test(cfg, 'cpu')  # only the exported model's runtime uses the device
    return running.test(cfg, device)


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would run it wherever it is imported
