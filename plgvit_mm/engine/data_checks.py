"""Says which data a run uses, and checks it at the start of training and of a test."""

from collections.abc import Mapping
from typing import Any

from mmengine.dist import is_main_process
from mmengine.runner import Runner

from ..config.loading import has_remote_data
from ..config.wrappers import unwrap_datasets
from ..data.checks.audit import Audit
from ..data.checks.changes import check_changes, data_location
from ..data.checks.findings import Findings, Level
from ..errors import UserError, counted
from ..log import log_to_console
from ..tasks import TASKS
from .distributed import broadcast_from_main
from .seen_images import count_left_out

_FILES_TO_OPEN = 500  # of each dataset


def check_data(runner: Runner) -> None:
    """Log the problems of the training and validation data, and stop all ranks if one would spoil the run.

    All labels are checked, and the headers of a sample of the images.
    """
    cfg = runner.cfg
    datasets = dict(train=runner.train_dataloader.dataset)
    if cfg.get('val_dataloader'):
        datasets['val'] = runner.val_dataloader.dataset
    _log_data(datasets)
    if not cfg.get('check_data', True) or cfg.get('default_scope') not in TASKS:
        return
    if has_remote_data(cfg, ('train', 'val')):
        return
    findings = Findings()
    if is_main_process():
        findings = Audit(cfg.model, datasets, _FILES_TO_OPEN, decode=False).findings
    _report(runner, findings, 'Run `plgvit check` to look at every file.')


def check_test_data(runner: Runner) -> None:
    """Log how the test data differs from its index, and stop all ranks if too much of it is gone."""
    dataset = runner.test_dataloader.dataset
    inner_datasets = unwrap_datasets(dataset)
    split = 'val' if getattr(inner_datasets[0], 'split', None) == 'val' else 'test'
    _log_data({split: dataset})
    if not runner.cfg.get('check_data', True):
        return
    findings = Findings()
    if is_main_process():
        check_changes(inner_datasets, findings)
    _report(runner, findings, 'To score all labelled images of a folder, run `plgvit test MODEL FOLDER`.')


def _log_data(datasets: Mapping[str, Any]) -> None:
    counts = []
    all_datasets = []
    for split, dataset in datasets.items():
        inner_datasets = unwrap_datasets(dataset)
        counts.append(f'{sum(len(inner) for inner in inner_datasets):,} {split}')
        all_datasets += inner_datasets
    location = data_location(all_datasets)
    if location:
        log_to_console(f'Data: {" and ".join(counts)} images from {location}.')
    for split, dataset in datasets.items():
        left_out = count_left_out(dataset)
        if left_out:
            images = counted(left_out, f'{split} image')
            log_to_console(f'Left out {images} that the model has been trained on.')


def _report(runner: Runner, findings: Findings, advice: str) -> None:
    for paragraph in findings.describe(Level.WARNING, Level.ERROR):
        runner.logger.warning(paragraph)
    fatal_problems = broadcast_from_main('\n'.join(findings.describe(Level.FATAL)))
    if fatal_problems:
        raise UserError(
            f'{runner.cfg.filename}: the data would spoil this run.\n{fatal_problems}\n'
            f'{advice} To go on anyway, add --cfg-options check_data=False.'
        )
