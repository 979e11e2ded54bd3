"""Training a config."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..checkpoints.saving import BEST, latest_checkpoint
from ..engine import running
from ..engine.config import load_config, set_patience, set_pretrained, set_start, set_training, set_work_dir
from ..engine.record import RESULTS
from ..errors import UserError
from ..files import read_text
from .loading import File, name_of


@dataclass(frozen=True)
class Run:
    """``best`` is the checkpoint with the best score, or else ``last``. ``metrics`` are the latest validation's."""

    work_dir: Path
    best: Path | None
    last: Path | None
    metrics: dict[str, float]


def train(
    config: File,
    *,
    work_dir: File | None = None,
    data_root: File | None = None,
    options: Mapping[str, Any] | None = None,
    pretrained: File | None = None,
    start: File | None = None,
    resume: File | bool = False,
    restart: bool = False,
    amp: bool = False,
    time: float | None = None,
    patience: int | None = None,
    auto_scale_lr: bool = False,
    validate: bool = True,
    device: str | None = None,
    launcher: str = 'none',
    verbose: bool = False,
) -> Run:
    """Train a config file, or a shipped config by name. The arguments are the flags of ``plgvit train``.

    ``options`` is ``--cfg-options``, ``start`` is ``--from``, and ``time`` is in seconds.
    """
    if start and pretrained:
        raise UserError('--from and --pretrained both name starting weights. Give one of them.')
    cfg = load_config(os.fspath(config), options, name_of(data_root))
    cfg.launcher = launcher
    set_work_dir(cfg, name_of(work_dir))
    if start:
        set_start(cfg, os.fspath(start))
    set_training(cfg, 'auto' if resume is True else os.fspath(resume) if resume else None, restart, amp, time, verbose)
    if pretrained:
        set_pretrained(cfg, os.fspath(pretrained))
    if auto_scale_lr:
        if 'base_batch_size' not in cfg.get('auto_scale_lr', {}):
            raise UserError(f'{cfg.filename}: --auto-scale-lr needs auto_scale_lr.base_batch_size in the config.')
        cfg.auto_scale_lr.enable = True
    if not validate:
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    if patience:
        set_patience(cfg, patience)
    running.train(cfg, device)
    folder = Path(cfg.work_dir)
    last = Path(found) if (found := latest_checkpoint(cfg.work_dir)) else None
    scored = read_text(folder / RESULTS).splitlines() if validate and (folder / RESULTS).exists() else []
    metrics = json.loads(scored[-1])['metrics'] if scored else {}
    return Run(folder, folder / BEST if (folder / BEST).exists() else last, last, metrics)
