"""Runs the quick data checks at the start of training, on all labels and on the headers of a sample of the images."""

from mmengine.dist import is_main_process
from mmengine.runner import Runner

from ..config.loading import has_remote_data
from ..data.checks.audit import Audit
from ..data.checks.findings import Level
from ..errors import UserError
from ..tasks import TASKS
from .distributed import broadcast_from_main

_FILES_TO_OPEN = 500  # of each dataset


def check_data(runner: Runner) -> None:
    """Log the problems of the training and validation data, and stop all ranks if one would spoil the run."""
    cfg = runner.cfg
    if not cfg.get('check_data', True) or cfg.get('default_scope') not in TASKS:
        return
    if has_remote_data(cfg, ('train', 'val')):
        return
    datasets = dict(train=runner.train_dataloader.dataset)
    if cfg.get('val_dataloader'):
        datasets['val'] = runner.val_dataloader.dataset

    fatal_problems = ''
    if is_main_process():
        findings = Audit(cfg.model, datasets, _FILES_TO_OPEN, decode=False).findings
        for paragraph in findings.describe(Level.WARNING, Level.ERROR):
            runner.logger.warning(paragraph)
        fatal_problems = '\n'.join(findings.describe(Level.FATAL))
    fatal_problems = broadcast_from_main(fatal_problems)
    if fatal_problems:
        raise UserError(
            f'{cfg.filename}: the data would spoil this run.\n{fatal_problems}\n'
            'Run `plgvit check` to look at every file. To train anyway, add --cfg-options check_data=False.'
        )
