"""Time PLG-ViT's compute paths beside Swin and ConvNeXt, or your own models, in turns, on this hardware."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from ..errors import UserError
from .options import add_device, positive, side

WORK = ('infer', 'infer-batch', 'train', 'detector', 'scaling')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--work', nargs='+', choices=WORK, default=WORK, help='what to time (default: all)')
    add_device(parser)
    parser.add_argument('--shape', type=side, nargs=2, metavar=('H', 'W'), help="in place of each work's own size")
    parser.add_argument('--batch-size', type=positive, metavar='N', help='goes with --shape (default: 1)')
    parser.add_argument('--rounds', type=positive, metavar='N', help='timings of each (default: 20, or 5 on a CPU)')
    parser.add_argument(
        '--compile', action=argparse.BooleanOptionalAction, help='add rows with compiled blocks (default: on a GPU)'
    )
    parser.add_argument('--cuda-graphs', action='store_true', help='add rows with cuda_graphs=True')
    parser.add_argument('--models', nargs='+', metavar='FILE', help='time these checkpoints or ONNX files instead')
    parser.add_argument('--images', type=Path, metavar='DIR', help='the images for --models')
    parser.add_argument('--json', metavar='FILE', help='also save the results')


def run(args: argparse.Namespace) -> None:
    os.environ.setdefault('KINETO_LOG_LEVEL', '6')  # the profiler that counts the CPU's memory announces each use
    import torch

    from ..analysis.speed import benchmark, deployed
    from ..analysis.speed.timing import hardware
    from ..engine.device import choose_device
    from ..files import write_text

    device = choose_device(args.device)
    gpu = device.type == 'cuda'
    if args.rounds == 1:
        raise UserError('--rounds must be at least 2, to give a spread.')
    if args.batch_size and not args.shape:
        raise UserError('--batch-size needs --shape.')
    if args.cuda_graphs and not gpu:
        raise UserError('--cuda-graphs needs a GPU.')
    models, images = (vars(args).get(name) for name in ('models', 'images'))
    if bool(models) != bool(images):
        raise UserError('--models and --images go together.')
    if gpu:
        torch.cuda.set_device(device)
    shape = args.shape and (args.batch_size or 1, *args.shape)
    compiled = gpu if args.compile is None else args.compile
    settings = benchmark.Settings(device, args.rounds or (20 if gpu else 5), shape, compiled, args.cuda_graphs)
    print(f"{hardware(device)}\nMedians of {settings.rounds} rounds. Ratios are to a table's first row.", flush=True)
    results = []

    def keep(result: dict[str, Any], table: str) -> None:
        results.append(result)
        print(f'\n{table}', flush=True)
        if args.json:
            write_text(args.json, json.dumps(dict(hardware=hardware(device), results=results), indent=1))

    if models and images:
        keep(result := deployed.run(models, images, device, settings.rounds), deployed.table(result))
    for work in () if models else args.work:
        keep(result := benchmark.run(work, settings), benchmark.table(result))
