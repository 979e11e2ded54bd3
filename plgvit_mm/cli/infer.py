"""Predict on images, folders or videos, and save pictures and JSON results."""

import argparse
from pathlib import Path

from ..errors import UserError, some
from .options import add_config, add_device, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('checkpoint')
    parser.add_argument('input', nargs='+', type=Path, help='an image, a video, or a folder of them')
    parser.add_argument('--out-dir', metavar='DIR', type=Path, default='predictions', help='default: %(default)s')
    parser.add_argument(
        '--score-thr', type=float, default=0.3, metavar='S', help='the lowest score of a detection (default: 0.3)'
    )
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    from ..engine.predict import Predictor
    from ..inference.job import RESULTS, Job, find_inputs

    if not 0 <= args.score_thr <= 1:
        raise UserError(f'--score-thr must be from 0 to 1, not {args.score_thr}.')
    inputs = find_inputs(args.input, args.out_dir)
    cfg = config_from(args)
    limits = cfg.model.get('test_cfg') or {}
    for stage in (limits, limits.get('rcnn', {})):  # or the model's own threshold would hide the weaker ones
        if 'score_thr' in stage:
            stage['score_thr'] = min(stage['score_thr'], args.score_thr)
    failed = Job(Predictor(cfg, args.checkpoint, args.device), args.out_dir, args.score_thr).run(inputs)
    print(f'{len(inputs) - len(failed):,} file(s) done: {args.out_dir / RESULTS}, {args.out_dir / "pictures"}')
    if failed:
        raise UserError(f'{len(failed):,} of {len(inputs):,} files failed: {some(failed)}. {RESULTS} has the causes.')
