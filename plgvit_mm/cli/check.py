"""Look for what would spoil a run in a config's data, count its classes, and save a sheet of samples."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import UserError, blame
from .options import add_config, config_from

_OPENED = 5000
_UNITS = dict(detection='Objects', segmentation='Pixels', classification='Images')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, data=True)
    parser.add_argument('--out-dir', metavar='DIR', help='for samples.jpg (default: work_dirs/CONFIG)')
    parser.add_argument('--all', action='store_true', help=f'open every image, not only {_OPENED:,} of each split')


def _table(audit: Any, unit: str) -> str:
    rows = [(unit, *audit.images)]
    for label, name in enumerate(audit.classes):
        shown = name if name.isprintable() else repr(name)
        rows.append((f'  {shown}', *(f'{audit.counts[split][label]:,}' for split in audit.images)))
    rows.append(('Images in all', *(f'{count:,}' for count in audit.images.values())))
    if audit.opened != audit.images:
        rows.append(('Images opened', *(f'{audit.opened[split]:,}' for split in audit.images)))
    width = max(len(row[0]) for row in rows)
    return '\n'.join(row[0].ljust(width) + ''.join(cell.rjust(14) for cell in row[1:]) for row in rows)


def run(args: argparse.Namespace) -> int:
    from mmengine.registry import DATASETS, init_default_scope

    from ..checks.audit import Audit
    from ..checks.findings import Level
    from ..checks.samples import sample_sheet
    from ..datasets.images import write_image
    from ..engine.config import SPLITS, set_work_dir, task_of
    from ..engine.layout import check_layout

    cfg = config_from(args)
    unit = _UNITS[task_of(cfg)]
    configs = {split: cfg[f'{split}_dataloader'].dataset for split in SPLITS if cfg.get(f'{split}_dataloader')}
    if not configs:
        raise UserError(f'{cfg.filename}: the config has no train_dataloader.')
    if 'test' in configs and configs['test'] == configs.get('val'):
        del configs['test']
    check_layout(cfg, list(configs))
    init_default_scope(cfg.default_scope)
    datasets = {}
    for split, settings in configs.items():
        with blame(f'{cfg.filename}: {split}_dataloader'):
            datasets[split] = DATASETS.build(settings)
    audit = Audit(cfg.model, datasets, None if args.all else _OPENED, decode=True)
    print(_table(audit, unit))
    errors, warnings = audit.findings.describe(Level.FATAL, Level.ERROR), audit.findings.describe(Level.WARNING)
    for title, paragraphs in (('Warning', warnings), ('Error', errors)):
        print(''.join(f'\n{title}: {paragraph}\n' for paragraph in paragraphs), end='')
    if not audit.findings.describe(Level.FATAL):
        set_work_dir(cfg, args.out_dir)
        with blame(f'{cfg.filename}: the pipeline'):
            page = sample_sheet(next(iter(datasets.values())), audit.classes)
        write_image(target := Path(cfg.work_dir, 'samples.jpg'), page)
        print(f'\nSamples, as the model will see them: {target}', end='')
    print(f'\n{len(errors)} error(s), {len(warnings)} warning(s).')
    return int(bool(errors))
