"""Trains the model that a config describes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..errors import UserError
from .common_options import (
    Amp,
    ConfigFile,
    ConfigOptions,
    DataRoot,
    Device,
    Launcher,
    Restart,
    Resume,
    TimeBudget,
    Verbose,
)
from .options import File, Option, name_of, validated
from .values import BOOLEAN, FILE, FOLDER, POSITIVE_INTEGER

if TYPE_CHECKING:
    from mmengine.runner import Runner

    from ..evaluation.results_file import ScoreRecord


@dataclass(frozen=True)
class Run:
    """The result of :func:`train`.

    Attributes:
        work_dir: The folder with the logs and the checkpoints.
        best: The checkpoint with the best validation score. Without such a score, it is ``last``.
        last: The latest checkpoint, or ``None`` if the config saves none.
        metrics: The scores of the latest validation.
        threshold: The score threshold at which the detector in ``best`` counts objects, if validation chose one.
        count_error: The mean absolute error of its count of objects in a validation image.
        summary: What ``plgvit train`` prints about the validation of ``best``, a sentence to a line.
    """

    work_dir: Path
    best: Path | None
    last: Path | None
    metrics: dict[str, float]
    threshold: float | None = None
    count_error: float | None = None
    summary: str = ''


@validated
def train(
    config: ConfigFile,
    *,
    work_dir: Annotated[
        File | None, Option(FOLDER, 'the folder for logs and checkpoints (default: work_dirs/CONFIG)')
    ] = None,
    data_root: DataRoot = None,
    options: ConfigOptions = None,
    pretrained: Annotated[File | None, Option(FILE, 'starting weights for the backbone', excludes='start')] = None,
    start: Annotated[
        File | None, Option(FILE, 'a trained model to start from, which may have other classes', flag='--from')
    ] = None,
    resume: Resume = False,
    restart: Restart = False,
    amp: Amp = False,
    time: TimeBudget = None,
    patience: Annotated[
        int | None, Option(POSITIVE_INTEGER, 'stop after this many validations without a better score')
    ] = None,
    auto_scale_lr: Annotated[bool, Option(BOOLEAN, 'scale the learning rate with the total batch size')] = False,
    validate: Annotated[
        bool, Option(BOOLEAN, 'skip validation during training (in Python, validate=False)', flag='--no-validate')
    ] = True,
    device: Device = None,
    launcher: Launcher = 'none',
    verbose: Verbose = False,
) -> Run:
    """Train a detector, a segmenter or a classifier.

    Returns:
        The work folder, the best and the last checkpoint, and the latest validation scores.
    """
    from ..config.loading import load_config, set_patience, set_pretrained, set_start, set_training, set_work_dir
    from ..engine import running

    cfg = load_config(os.fspath(config), options, name_of(data_root))
    cfg.launcher = launcher
    set_work_dir(cfg, name_of(work_dir))
    if start:
        set_start(cfg, os.fspath(start))
    set_training(cfg, resume=resume_source(resume), restart=restart, amp=amp, time=time, verbose=verbose)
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

    runner = running.train(cfg, device)
    return _finished_run(runner, Path(cfg.work_dir), validate)


def resume_source(resume: File | bool) -> str | None:
    """Return what the engine resumes from: a checkpoint, ``'auto'`` for the latest one, or ``None``."""
    if resume is True:
        return 'auto'
    if resume is False:
        return None
    return os.fspath(resume)


def _validation_of_best(runner: 'Runner', validations: list['ScoreRecord']) -> 'ScoreRecord':
    """Return the validation that chose the best checkpoint, or else the last one."""
    score_names = []
    for hook in runner.hooks:
        if getattr(hook, 'save_best', None):
            score_names += hook.key_indicators
    if score_names:
        key = 'best_score' if len(score_names) == 1 else f'best_score_{score_names[0]}'
        best_score = runner.message_hub.get_info(key)
        for record in validations:
            if best_score is not None and record.metrics.get(score_names[0]) == best_score:
                return record
    return validations[-1]


def _finished_run(runner: 'Runner', work_dir: Path, was_validated: bool) -> Run:
    from ..checkpoints.saving import BEST, latest_checkpoint
    from ..evaluation.results_file import read_results
    from ..evaluation.run_summary import COUNT_ERROR, COUNT_KEYS, COUNT_THRESHOLD, describe_validation

    latest = latest_checkpoint(str(work_dir))
    last = Path(latest) if latest else None
    best = work_dir / BEST if (work_dir / BEST).exists() else last

    validations = []
    if was_validated:
        # `plgvit test` can add its scores to the same file.
        validations = [record for record in read_results(work_dir) if record.split != 'test']
    if not validations:
        return Run(work_dir, best, last, {})

    metrics = {name: value for name, value in validations[-1].metrics.items() if name not in COUNT_KEYS}
    of_best = _validation_of_best(runner, validations)
    return Run(
        work_dir,
        best,
        last,
        metrics,
        threshold=of_best.metrics.get(COUNT_THRESHOLD),
        count_error=of_best.metrics.get(COUNT_ERROR),
        summary='\n'.join(describe_validation(of_best)),
    )
