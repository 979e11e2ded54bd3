"""Counts the parameters and multiply-accumulates of a model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..outputs import output_file
from .common_options import ConfigFile, ConfigOptions
from .options import File, Option, validated
from .values import BOOLEAN, FILE, IMAGE_SHAPE

if TYPE_CHECKING:
    from torch import nn


@validated
def flops(
    config: ConfigFile,
    *,
    options: ConfigOptions = None,
    shape: Annotated[
        Sequence[int] | None, Option(IMAGE_SHAPE, "the input's height and width (default: the paper's)")
    ] = None,
    plot: Annotated[
        File | None, Option(FILE, "also plot the backbone's cost against the input size (the paper's Figure 5)")
    ] = None,
    force: Annotated[bool, Option(BOOLEAN, 'replace the plot if it exists')] = False,
) -> None:
    """Print the cost of each part of a model. For an unchanged config of the paper, the paper's figures follow."""
    from ..analysis.complexity import ROIS, count
    from ..config.loading import load_config
    from ..engine.building import build_model
    from ..errors import reraise_as_user_error
    from ..evaluation.paper import paper_rows
    from ..shipped import CONFIG_DIR
    from ..tables import format_table
    from ..tasks import task_for

    if plot:
        plot = output_file(plot, plot, force, inputs=[config])
    cfg = load_config(os.fspath(config), options)
    name = Path(cfg.filename).stem
    paper_shape = task_for(cfg).paper_shape
    height, width = shape or paper_shape
    model = build_model(cfg)
    with reraise_as_user_error(
        f'{cfg.filename}: cannot count this model at {height}×{width}', RuntimeError, ValueError
    ):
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

    is_unchanged = Path(cfg.filename).resolve().is_relative_to(CONFIG_DIR) and not options
    paper = paper_rows().get(name)
    if is_unchanged and paper and paper.parameters and paper.macs:
        gmacs = f'{paper.macs / 1e9:g}' if (height, width) == paper_shape else ''
        rows.append(['reported by the paper', f'{paper.parameters / 1e6:g}', gmacs])

    print(f'{title}\n\n{format_table(["", "Parameters, M", "GMACs"], rows)}')
    if plot:
        _plot_scaling(name, model.backbone, os.fspath(plot))


def _plot_scaling(name: str, backbone: 'nn.Module', path: str) -> None:
    from ..analysis import scaling
    from ..tables import format_table

    curves = scaling.cost_curves(name, backbone)
    scaling.plot_curves(curves, path)
    rows = []
    for title, values in curves.items():
        rows.append([title, *[f'{value:.1f}' for value in values]])
    headers = ['Backbone GMACs at side', *map(str, scaling.SIDES)]
    print(f'\n{format_table(headers, rows)}\nSaved {path}')
