"""Applies the flags of ``plgvit test`` to a config."""

from pathlib import Path

from mmengine.config import Config, ConfigDict

from ..config.loading import datasets_of, evaluators_of
from ..errors import UserError
from ..tasks import task_for
from .report_context import split_of_test

_TRAINING_KEYS = (
    'train_dataloader',
    'train_cfg',
    'optim_wrapper',
    'param_scheduler',
    'val_dataloader',
    'val_cfg',
    'val_evaluator',
)


def complete(cfg: Config) -> None:
    """Add the settings that a test needs, and that the config inside a checkpoint lacks."""
    task = task_for(cfg)
    cfg.setdefault('test_cfg', {})
    cfg.setdefault('default_hooks', dict(visualization=dict(type=task.picture_hook)))
    visualiser = dict(type=task.visualiser, name='visualizer', vis_backends=[dict(type='LocalVisBackend')])
    cfg.setdefault('visualizer', visualiser)


def for_testing(cfg: Config, checkpoint: str) -> None:
    """Make a config score this checkpoint, and remove the settings that only training needs."""
    if not cfg.get('test_dataloader'):
        raise UserError(f'{cfg.filename}: the config has no test_dataloader.')
    if not cfg.get('test_evaluator'):  # a shipped model has a test pipeline, but no dataset
        raise UserError(
            f'{cfg.filename}: it names no data to test on. '
            'Give a folder of labelled images after the model: plgvit test MODEL FOLDER.'
        )
    cfg.load_from = checkpoint
    cfg.resume = False
    cfg.report = dict(split=split_of_test(cfg), notes=[])
    for key in _TRAINING_KEYS:
        cfg[key] = None


def set_tta(cfg: Config) -> None:
    """Apply ``--tta``, which turns on test-time augmentation."""
    if task_for(cfg).thresholded:
        # Upstream's wrapper for detectors cannot merge masks, and few of their configs set it up.
        cfg.flip_and_zoom = True
        return
    if not cfg.get('tta_model') or not cfg.get('tta_pipeline'):
        raise UserError(f'{cfg.filename}: --tta needs tta_model and tta_pipeline in the config.')
    for dataset in datasets_of(cfg, 'test'):
        dataset.pipeline = cfg.tta_pipeline
    cfg.model = ConfigDict(cfg.tta_model, module=cfg.model)


def set_pictures(cfg: Config, show: bool, folder: str | None, wait_time: float) -> None:
    """Apply ``--show``, ``--show-dir`` and ``--wait-time``, which draw the predictions."""
    hook = cfg.get('default_hooks', {}).get('visualization')
    if not hook:
        raise UserError(f'{cfg.filename}: --show and --show-dir need default_hooks.visualization.')
    hook.update(show=show, wait_time=wait_time)
    if folder:
        folder = str(Path(folder).absolute())
    task_for(cfg).set_pictures(cfg, hook, folder)


def set_output(cfg: Config, out: str) -> None:
    """Apply ``--out``, which saves the predictions: a pickle, a detector's JSON, or a segmenter's label images."""
    task_for(cfg).set_output(cfg, evaluators_of(cfg, 'test'), out)
