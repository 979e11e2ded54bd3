"""Count the parameters and multiply-accumulates of each part of a model. It needs no dataset."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .options import add_config, side

if TYPE_CHECKING:
    from torch import nn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_config(parser)
    parser.add_argument(
        '--shape', type=side, nargs=2, metavar=('H', 'W'), help="the input's height and width (default: the paper's)"
    )
    parser.add_argument(
        '--plot', metavar='FILE', help="also plot the backbone's cost against the input size (the paper's Figure 5)"
    )


def _plot_scaling(name: str, backbone: 'nn.Module', path: str) -> None:
    from ..analysis import scaling
    from ..analysis.tables import format_table

    curves = scaling.cost_curves(name, backbone)
    scaling.plot_curves(curves, path)
    rows = []
    for title, values in curves.items():
        rows.append([title, *[f'{value:.1f}' for value in values]])
    headers = ['Backbone GMACs at side', *map(str, scaling.SIDES)]
    print(f'\n{format_table(headers, rows)}\nSaved {path}')


def run(args: argparse.Namespace) -> None:
    """Print the table of costs. For an unchanged config of the paper, the paper's figures follow."""
    from ..analysis.complexity import ROIS, count
    from ..analysis.paper import paper_rows
    from ..analysis.tables import format_table
    from ..engine.building import build_model
    from ..engine.config import load_config
    from ..errors import blame
    from ..shipped import CONFIG_DIR
    from ..tasks import task_for

    cfg = load_config(args.config, args.cfg_options)
    name = Path(cfg.filename).stem
    paper_shape = task_for(cfg).paper_shape
    height, width = args.shape or paper_shape
    model = build_model(cfg)
    with blame(f'{cfg.filename}: cannot count this model at {height}×{width}', RuntimeError, ValueError):
        costs = count(model, (height, width))

    title = f'{name}, input {height}×{width}'
    for kind, rois in ROIS.items():
        if hasattr(model, 'roi_head') and f'{kind}_head' in costs:
            title += f', {rois} {kind} RoIs'

    rows = []
    for part, cost in costs.items():
        parent, _, child = part.partition('/')
        label = f'  {child}' if child else parent
        rows.append([label, f'{cost.parameters / 1e6:.2f}', f'{cost.macs / 1e9:.2f}'])

    is_unchanged = Path(cfg.filename).resolve().is_relative_to(CONFIG_DIR) and not args.cfg_options
    paper = paper_rows().get(name)
    if is_unchanged and paper and paper.parameters and paper.macs:
        gmacs = f'{paper.macs / 1e9:g}' if (height, width) == paper_shape else ''
        rows.append(['reported by the paper', f'{paper.parameters / 1e6:g}', gmacs])

    print(f'{title}\n\n{format_table(["", "Parameters, M", "GMACs"], rows)}')
    if args.plot:
        _plot_scaling(name, model.backbone, args.plot)
