"""Train a detector, a segmenter or a classifier."""

import argparse

from ..errors import UserError
from .options import add_config, add_run, add_training, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser, data=True)
    add_run(parser)
    parser.add_argument('--pretrained', metavar='FILE', help="the backbone's starting weights")
    add_training(parser)
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate with the total batch')
    parser.add_argument('--no-validate', action='store_true', help='do not evaluate during training')


def run(args: argparse.Namespace) -> None:
    from ..engine import api
    from ..engine.config import set_amp, set_pretrained, set_resume

    cfg = config_from(args)
    if args.resume:
        set_resume(cfg, args.resume)
    if args.pretrained:
        set_pretrained(cfg, args.pretrained)
    if args.amp:
        set_amp(cfg)
    if args.auto_scale_lr:
        if 'base_batch_size' not in cfg.get('auto_scale_lr', {}):
            raise UserError(f'{cfg.filename}: --auto-scale-lr needs auto_scale_lr.base_batch_size in the config.')
        cfg.auto_scale_lr.enable = True
    if args.no_validate:
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    api.train(cfg)
