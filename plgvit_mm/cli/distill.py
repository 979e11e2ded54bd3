"""Make starting weights: train the backbone to reproduce a public teacher's features on unlabelled images."""

import argparse

from .allocator import reuse_freed_memory
from .options import add_cfg_options, add_run, add_training, given, positive, run_options, side


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags of ``plgvit distill``."""
    parser.add_argument('images', help='a folder of images, at any depth')
    parser.add_argument('--out', required=True, metavar='FILE', help='the weights to write: .pth or .safetensors')
    parser.add_argument('--force', action='store_true', help='replace --out if it exists')
    student = parser.add_mutually_exclusive_group()
    student.add_argument(
        '--arch', choices=('nano', 'tiny', 'small', 'base'), help="the backbone's size (default: tiny)"
    )
    student.add_argument('--backbone-of', metavar='CONFIG', help="train this config's backbone")
    parser.add_argument('--teacher', help='a model on Hugging Face, or its folder (default: facebook/dinov2-small)')
    parser.add_argument('--steps', type=positive, help='optimiser steps (default: 20000; with a cache, 10000)')
    parser.add_argument(
        '--batch-size', type=positive, help='images in a step, over all GPUs (default: 64; with a cache, 32)'
    )
    parser.add_argument('--image-size', type=side, help='side of the square crops (default: 224; with a cache, 128)')
    parser.add_argument('--only', metavar='FILE', help='use only the images that FILE lists, one on each line')
    parser.add_argument(
        '--in-memory',
        action='store_true',
        help="keep the images in the GPU's memory; the defaults are then 10000 steps of 256 crops, in five sizes",
    )
    cache = parser.add_argument_group("caching the teacher's features (the default for --arch nano)")
    cache.add_argument('--cache', metavar='DIR', help="the cache's folder (default: inside the work folder)")
    cache.add_argument('--views', type=positive, metavar='N', help='the number of crops to cache (default: 12000)')
    add_training(parser)
    add_run(parser, work_dir='work_dirs/distill_ and the name of --out')
    add_cfg_options(parser)


def run(args: argparse.Namespace) -> None:
    """Call :func:`plgvit_mm.api.distilling.distill` with the parsed flags."""
    from ..api.distilling import distill

    flags = given(args, 'force', 'arch', 'backbone_of', 'teacher', 'steps', 'batch_size', 'image_size', 'only')
    flags |= given(args, 'in_memory', 'cache', 'views')
    flags |= run_options(args, 'resume', 'restart', 'amp', 'time')
    reuse_freed_memory()
    distill(args.images, args.out, **flags)
