"""Train several backbones on your data, and compare their score, speed and size.

Each backbone is trained with the same config for the same number of steps. Run the same command again to continue after
an interruption. Finished runs are kept, so you can also add backbones or seeds later.
"""

import argparse

from .allocator import reuse_freed_memory
from .options import add_config, add_device, given, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_config(parser, data=True)
    parser.add_argument(
        '--backbones',
        nargs='+',
        required=True,
        metavar='NAME',
        help='sizes of PLG-ViT and timm models, such as nano and timm/resnet18.a1_in1k',
    )
    parser.add_argument(
        '--steps', type=positive, metavar='N', help="training steps of each run (default: the config's)"
    )
    parser.add_argument('--seeds', type=positive, metavar='N', help='runs of each backbone (default: 2)')
    parser.add_argument(
        '--work-dir', metavar='DIR', help='for the runs, the table and the plot (default: work_dirs/CONFIG_compare)'
    )
    add_device(parser)
    parser.add_argument('--amp', action='store_true', help='train with mixed precision')


def run(args: argparse.Namespace) -> None:
    """Run the comparison, which prints its own table."""
    from ..api.comparing import compare

    reuse_freed_memory()
    flags = given(args, 'steps', 'seeds', 'work_dir', 'data_root', 'device', 'amp')
    compare(args.config, args.backbones, options=args.cfg_options, **flags)
