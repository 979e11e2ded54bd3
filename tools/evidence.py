"""Runs `plgvit compare` on the datasets of docs/evidence.md, which describes their folders.

It takes hours on a CPU. Run it again after an interruption, and it keeps the finished runs.
"""

import argparse
import sys
from pathlib import Path

from plgvit_mm.cli import main as plgvit

# The flags of `plgvit init` for each dataset, by the name of its folder.
INIT_FLAGS = {
    'animals': ['--task', 'detection', '--image-size', '256', '--batch-size', '4'],
    'fruit': [],
    'steel': ['--image-size', '224'],
    'bccd': [],
    'camvid': ['--ignore-value', '11'],
    'eurosat5': [],
    'pedestrians': ['--task', 'instances', '--classes', 'person', '--image-size', '256'],
}
BACKBONES = ['nano', 'timm/resnet18.a1_in1k', 'timm/resnet50.a1_in1k', 'timm/mobilenetv2_100.ra_in1k']


def main() -> int:
    """Write a config for each dataset, and compare the backbones on it."""
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog='Other flags, such as --steps and --seeds, go to `plgvit compare`.',
        allow_abbrev=False,
    )
    parser.add_argument('data', type=Path, help='the folder that holds the datasets')
    parser.add_argument('--sets', nargs='+', choices=INIT_FLAGS, default=list(INIT_FLAGS), help='default: all')
    parser.add_argument('--backbones', nargs='+', default=BACKBONES, metavar='NAME', help='default: %(default)s')
    parser.add_argument('--work-dir', type=Path, default='work_dirs/evidence', help='default: %(default)s')
    args, compare_flags = parser.parse_known_args()

    for name in args.sets:
        if not (args.data / name).is_dir():
            parser.error(f'{args.data} has no folder {name}. Choose the datasets with --sets.')

    for name in args.sets:
        folder = args.work_dir / name
        config = str(folder / 'init.py')
        status = plgvit(['init', str(args.data / name), *INIT_FLAGS[name], '--out', config, '--force'])
        if status == 0:
            status = plgvit(
                ['compare', config, '--work-dir', str(folder), '--backbones', *args.backbones, *compare_flags]
            )
        if status != 0:
            return status
    return 0


if __name__ == '__main__':
    sys.exit(main())
