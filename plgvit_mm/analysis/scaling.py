"""Plots a backbone's cost against the size of its input, beside other backbones (the paper's Figure 5)."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from mmengine.registry import MODELS
from torch import nn

from .complexity import count
from .plots import plain_label, save_figure

SIDES = (224, 448, 672, 896, 1120, 1344, 1568)
PEERS: dict[str, dict[str, Any]] = {
    'ViT-S/16': dict(type='mmpretrain.VisionTransformer', arch='deit-small'),
    'PVTv2-b2': dict(type='mmdet.PyramidVisionTransformerV2', embed_dims=64, num_layers=[3, 4, 6, 3]),
    'PVT-S': dict(type='mmdet.PyramidVisionTransformer', num_layers=[3, 4, 6, 3]),
    'Twins-SVT-S': dict(type='mmpretrain.SVT', arch='small'),
    'Swin-T': dict(type='mmdet.SwinTransformer'),
    'ConvNeXt-T': dict(type='mmpretrain.ConvNeXt', arch='tiny'),
    'ResNet-50': dict(type='mmdet.ResNet', depth=50),
}
# OpenMMLab has no MPViT-S, so its cost is a recorded count of the model in towhee.models 1.1.3, by the same rule.
# At each of SIDES it costs this much per 224×224 pixels. Its paper gives 4.7.
_MPVIT_GMACS = 4.771


def _gmacs_at_each_side(backbone: nn.Module) -> list[float]:
    return [count(backbone, (side, side))['total'].macs / 1e9 for side in SIDES]


def cost_curves(name: str, backbone: nn.Module) -> dict[str, list[float]]:
    """Return the GMACs at each of :data:`SIDES`, for the peers and, last, for ``backbone`` under ``name``."""
    curves = {'MPViT-S': [_MPVIT_GMACS * (side / 224) ** 2 for side in SIDES]}
    for peer, cfg in PEERS.items():
        curves[peer] = _gmacs_at_each_side(MODELS.build(cfg))
    curves[name] = _gmacs_at_each_side(backbone)
    return curves


def plot_curves(curves: dict[str, list[float]], path: str | Path) -> None:
    """Save a plot of the result of :func:`cost_curves`. The last curve is drawn in bold."""
    figure = Figure(figsize=(7, 5), layout='constrained')
    axes = figure.add_subplot(xlabel='Side of the input, pixels', ylabel='GMACs of the backbone', xticks=SIDES)
    *peers, name = curves
    for peer in peers:
        axes.plot(SIDES, curves[peer], label=peer, marker='.')
    axes.plot(SIDES, curves[name], label=plain_label(name), marker='o', color='black', linewidth=2.5)
    # Without a limit, the curves that grow quadratically would flatten the others.
    axes.set_ylim(0, 2.5 * max(curves['Swin-T'][-1], curves[name][-1]))
    axes.grid(alpha=0.3)
    axes.legend()
    save_figure(figure, path)
