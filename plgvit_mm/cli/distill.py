"""Make starting weights: train the backbone to reproduce a public teacher's features on unlabelled images."""

import argparse
import os
from pathlib import Path
from typing import Any

from ..errors import UserError, blame
from ..shipped import shipped_config
from .options import add_cfg_options, add_run, add_training, positive, side


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('images', type=Path, help='a folder of images, at any depth')
    parser.add_argument('--out', type=Path, required=True, metavar='FILE', help='the weights to write, a .pth file')
    student = parser.add_mutually_exclusive_group()
    student.add_argument('--arch', choices=('tiny', 'small', 'base'), help='the size (default: tiny)')
    student.add_argument('--backbone-of', metavar='CONFIG', help='train the backbone that this config has')
    parser.add_argument('--teacher', help='a model on Hugging Face, or its folder (default: facebook/dinov2-small)')
    parser.add_argument('--steps', type=positive, help='optimiser steps (default: 20000)')
    parser.add_argument('--batch-size', type=positive, help='images a step, over all GPUs (default: 64)')
    parser.add_argument('--image-size', type=side, help='side of the square crops (default: 224)')
    parser.add_argument('--only', type=Path, metavar='FILE', help='use the images that this file names, one a line')
    parser.add_argument('--force', action='store_true', help='replace --out if it exists')
    add_training(parser)
    add_run(parser, work_dir='work_dirs/distill_ and the name of --out')
    add_cfg_options(parser)


def _backbone_of(name: str) -> dict[str, Any]:
    from ..engine.config import load_config

    backbone = dict(load_config(name).model.get('backbone', {}))
    if not str(backbone.get('type')).endswith('PLGViT'):
        raise UserError(f'{name}: --backbone-of needs a config whose backbone is a PLGViT.')
    for key in ('out_indices', 'frozen_stages', 'drop_path_rate', 'init_cfg'):  # these belong to the task
        backbone.pop(key, None)
    return dict(backbone, _delete_=True)


def _options(args: argparse.Namespace) -> dict[str, Any]:
    """The flags as config keys."""
    options = {
        'model.backbone': _backbone_of(args.backbone_of) if args.backbone_of else None,
        'model.backbone.arch': args.arch,
        'model.teacher.name': args.teacher,
        'total_batch_size': args.batch_size,
        'train_cfg.max_iters': args.steps,
        'param_scheduler.0.end': args.steps and min(500, max(2, args.steps // 20)),
        'train_dataloader.dataset.pipeline.0.scale': args.image_size,
        'train_dataloader.dataset.ann_file': args.only and str(args.only.absolute()),
        'default_hooks.output.out': str(args.out.absolute()),
    }
    return {key: value for key, value in options.items() if value is not None}


def run(args: argparse.Namespace) -> None:
    if not args.images.is_dir():
        raise UserError(f'{args.images}: no such folder.')
    if args.out.exists() and not args.force:
        raise UserError(f'{args.out}: the file exists. Give another --out, or replace it with --force.')

    from ..distill.output import check_writable
    from ..engine import api
    from ..engine.config import load_config, set_amp, set_resume

    check_writable(args.out)
    cfg = load_config(shipped_config('distill_plgvit_t'), _options(args), args.images.absolute())
    with blame('--cfg-options'):
        cfg.merge_from_dict(args.cfg_options or {})
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    cfg.launcher = args.launcher
    cfg.work_dir = args.work_dir or str(Path('work_dirs', f'distill_{args.out.stem}'))
    if args.resume:
        set_resume(cfg, args.resume)
    if args.amp:
        set_amp(cfg)
    api.train(cfg)
