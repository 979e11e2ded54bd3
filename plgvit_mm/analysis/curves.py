"""Plots the training loss and the validation score over the steps of several runs."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ..evaluation.training_curves import score_curve
from ..evaluation.training_log import read_logged_values
from .plots import plain_label, save_figure


def plot_curves(work_dirs: Sequence[Path], path: str | Path) -> None:
    """Save a figure with the losses on the left and the scores on the right, in one colour for each run."""
    figure = Figure(figsize=(11, 4.5), layout='constrained')
    loss_axes = figure.add_subplot(121, xlabel='Step', ylabel='Training loss')
    score_axes = figure.add_subplot(122, xlabel='Step', ylabel='Validation score, percent')
    for index, work_dir in enumerate(work_dirs):
        colour = f'C{index}'
        losses = read_logged_values(work_dir, 'loss')
        loss_axes.plot(list(losses), list(losses.values()), '.-', color=colour, markersize=3)
        curve = score_curve(work_dir)
        if curve is not None:
            # The space keeps a folder whose name starts with an underscore in the legend.
            label = f' {plain_label(str(work_dir))}: {curve.title}\n on {plain_label(curve.data)}'
            score_axes.plot(list(curve.scores), list(curve.scores.values()), 'o-', color=colour, label=label)
    if score_axes.lines:
        score_axes.legend(fontsize='small')
    save_figure(figure, path)
