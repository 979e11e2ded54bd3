"""Time PLG-ViT beside Swin and ConvNeXt on this hardware, or time your own models."""

import argparse
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UserError
from ..files import write_text
from .options import add_device, positive, side

if TYPE_CHECKING:
    import torch

WORKLOADS = ('infer', 'infer-batch', 'train', 'detector', 'scaling')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument(
        '--work', nargs='+', choices=WORKLOADS, default=WORKLOADS, help='the workloads to time (default: all)'
    )
    add_device(parser)
    parser.add_argument(
        '--shape', type=side, nargs=2, metavar=('H', 'W'), help="the input's height and width (default: the workload's)"
    )
    parser.add_argument('--batch-size', type=positive, metavar='N', help='the batch size for --shape (default: 1)')
    parser.add_argument(
        '--rounds', type=positive, metavar='N', help='how often to time each row (default: 20, or 5 on a CPU)'
    )
    parser.add_argument(
        '--compile',
        action=argparse.BooleanOptionalAction,
        help='add rows that use torch.compile (default: only on a GPU)',
    )
    parser.add_argument('--cuda-graphs', action='store_true', help='add rows with cuda_graphs=True')
    parser.add_argument('--models', nargs='+', metavar='FILE', help='time these checkpoints or ONNX files instead')
    parser.add_argument('--images', type=Path, metavar='DIR', help='the folder of images for --models')
    parser.add_argument('--json', metavar='FILE', help='also save the results in this file')


def _check_arguments(args: argparse.Namespace, on_gpu: bool) -> None:
    if args.rounds == 1:
        raise UserError('--rounds must be at least 2, to give a spread.')
    if args.batch_size and not args.shape:
        raise UserError('--batch-size needs --shape.')
    if args.cuda_graphs and not on_gpu:
        raise UserError('--cuda-graphs needs a GPU.')
    if bool(args.models) != bool(args.images):
        raise UserError('--models and --images go together.')


def _measure(
    args: argparse.Namespace, device: 'torch.device', rounds: int
) -> Iterator[tuple[Mapping[str, object], str]]:
    """Yield each result with its table, as soon as it is measured."""
    from ..analysis.speed import benchmark, deployed
    from ..api.loading import load

    if args.models:
        paths = deployed.find_images(args.images)
        models = {file: load(file, device=str(device)) for file in args.models}
        models_result = deployed.run(models, paths, device, rounds)
        yield models_result, deployed.table(models_result)
        return

    shape = None
    if args.shape:
        height, width = args.shape
        shape = (args.batch_size or 1, height, width)
    compiled = args.compile
    if compiled is None:
        compiled = device.type == 'cuda'
    settings = benchmark.Settings(device, rounds, shape, compiled, args.cuda_graphs)
    for work in args.work:
        result = benchmark.run(work, settings)
        yield result, benchmark.table(result)


def run(args: argparse.Namespace) -> None:
    """Print each table. The JSON file is saved after each, so an interruption keeps the finished ones."""
    os.environ.setdefault('KINETO_LOG_LEVEL', '6')  # otherwise the profiler that measures CPU memory logs each use
    import torch

    from ..analysis.speed.timing import hardware
    from ..engine.device import choose_device

    device = choose_device(args.device)
    on_gpu = device.type == 'cuda'
    _check_arguments(args, on_gpu)
    if on_gpu:
        torch.cuda.set_device(device)
    default_rounds = 20 if on_gpu else 5
    rounds = args.rounds or default_rounds
    print(f"{hardware(device)}\nMedians of {rounds} rounds. Ratios are to a table's first row.", flush=True)

    results = []
    for result, table in _measure(args, device, rounds):
        results.append(result)
        print(f'\n{table}', flush=True)
        if args.json:
            write_text(args.json, json.dumps(dict(hardware=hardware(device), results=results), indent=1))
