"""Compare starting from scratch, from distilled weights and with Swin, on BCCD, CamVid and EuroSAT-5.

It takes over an hour of CPU a seed. Run it again after an interruption, and it keeps the finished runs.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..analysis.study import ARMS, TRIALS, Study
from ..errors import UserError
from ..files import write_text
from .options import positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('data', type=Path, help=f'the folder that holds {", ".join(TRIALS)}')
    parser.add_argument('--sets', nargs='+', choices=TRIALS, default=list(TRIALS), help='default: all')
    parser.add_argument('--seeds', type=positive, default=3, metavar='N', help='default: %(default)s')
    parser.add_argument('--jobs', type=positive, default=2, metavar='N', help='runs at once (default: %(default)s)')
    parser.add_argument('--budget', type=float, default=1.0, metavar='F', help='multiply the steps by F')
    parser.add_argument('--amp', action='store_true', help='mixed precision; slow on a CPU without bfloat16')
    parser.add_argument('--work-dir', type=Path, default='work_dirs/study', metavar='DIR', help='default: %(default)s')


def run(args: argparse.Namespace) -> None:
    names = list(dict.fromkeys(args.sets))
    if missing := [name for name in names if not (args.data / name).is_dir()]:
        raise UserError(f'{args.data}: no folder {", ".join(missing)}. --sets chooses among them.')
    if not 0 < args.budget <= 10_000:
        raise UserError(f'--budget must be above 0 and at most 10000, not {args.budget}.')
    study = Study(args.data.absolute(), args.work_dir.absolute(), args.budget, ['--amp'] if args.amp else [])
    runs = [(name, arm, seed) for seed in range(args.seeds) for name in names for arm in ARMS]
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda run: study.run(*run), runs))  # a failure cancels the runs that have not begun
    write_text(args.work_dir / 'study.md', (table := study.table(names, args.seeds)) + '\n')
    print(table)
