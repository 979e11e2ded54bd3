"""Score a checkpoint on its test split, and write a report of its mistakes."""

import argparse

from .options import add_device, add_model, add_run, add_tile, run_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser, data=True)
    add_run(parser, work_dir="work_dirs/CONFIG, or with no config the checkpoint's folder")
    parser.add_argument(
        '--out', help="save the predictions: a .pkl file, a detector's .json results, or a segmenter's folder"
    )
    parser.add_argument('--tta', action='store_true', help='merge the results of mirrored and scaled views')
    add_tile(parser)
    add_device(parser)
    parser.add_argument('--show', action='store_true', help='show the predictions in a window')
    parser.add_argument('--show-dir', metavar='DIR', help='save pictures of the predictions')
    parser.add_argument('--wait-time', type=float, default=2, help='seconds that --show keeps each picture up')


def run(args: argparse.Namespace) -> None:
    from ..api.testing import test

    flags = run_options(args, 'device', 'out', 'tile', 'tta', 'show', 'show_dir', 'wait_time')
    test(args.checkpoint, args.config, **flags)
