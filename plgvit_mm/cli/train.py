"""Train a detector, a segmenter or a classifier."""

import argparse
import os

from .allocator import reuse_freed_memory
from .options import add_config, add_device, add_run, add_training, positive, run_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, data=True)
    add_run(parser)
    add_device(parser)
    start = parser.add_mutually_exclusive_group()
    start.add_argument('--pretrained', metavar='FILE', help="the backbone's starting weights")
    start.add_argument('--from', dest='start', metavar='FILE', help='a trained model to start from, of any classes')
    add_training(parser)
    parser.add_argument('--patience', type=positive, metavar='N', help='stop after N validations with no new best')
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate with the total batch')
    parser.add_argument('--no-validate', action='store_true', help='do not evaluate during training')


def run(args: argparse.Namespace) -> None:
    from ..api.training import train

    reuse_freed_memory()
    flags = run_options(args, 'pretrained', 'start', 'resume', 'restart', 'amp', 'time', 'patience', 'auto_scale_lr')
    done = train(args.config, device=args.device, validate=not args.no_validate, **flags)
    if done.best and os.environ.get('RANK', '0') == '0':
        print(f'The {"last" if done.best == done.last else "best"} model: {done.best}')
