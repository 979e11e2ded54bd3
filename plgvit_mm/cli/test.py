"""Score a checkpoint on the config's test split."""

import argparse

from .options import add_config, add_run, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, data=True)
    parser.add_argument('checkpoint')
    add_run(parser)
    parser.add_argument(
        '--out', help='save the predictions: a .pkl file, a .json submission for BDD100K, or a folder for segmentation'
    )
    parser.add_argument('--tta', action='store_true', help="test with the config's scales and flips")
    parser.add_argument('--show', action='store_true', help='show the predictions in a window')
    parser.add_argument('--show-dir', metavar='DIR', help='save pictures of the predictions')
    parser.add_argument('--wait-time', type=float, default=2, help='seconds that --show keeps each picture up')


def run(args: argparse.Namespace) -> None:
    from ..engine import api, testing

    cfg = config_from(args)
    testing.for_testing(cfg, args.checkpoint)
    if args.show or args.show_dir:
        testing.set_pictures(cfg, args.show, args.show_dir, args.wait_time)
    if args.out:
        testing.set_output(cfg, args.out)
    if args.tta:
        testing.set_tta(cfg)
    api.test(cfg)
