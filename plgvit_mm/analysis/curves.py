"""Plots the training loss and the validation score over the steps of several runs."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ..evaluation.results_file import read_results
from .metrics import METRICS, main_metric
from .plots import plain_label, save_figure
from .training_log import read_logged_values


def score_curve(work_dir: Path) -> tuple[str, dict[int, float]] | None:
    """Return the name of a run's main score, and its value in percent by step. ``None`` if there is no such score.

    Scores on the test split are used only if the folder has no others.
    """
    records = [record for record in read_results(work_dir) if not record.tta and record.step is not None]
    records = [record for record in records if record.split != 'test'] or records
    if not records:
        return None
    key = main_metric(records[-1].metrics)
    if key is None:
        return None
    scores = {}
    for record in records:
        if record.step is not None and key in record.metrics:
            scores[record.step] = record.metrics[key] * METRICS[key].to_percent
    return METRICS[key].title, dict(sorted(scores.items()))


def plot_curves(work_dirs: Sequence[Path], path: str | Path) -> None:
    """Save a figure with the losses on the left and the scores on the right, in one colour for each run."""
    figure = Figure(figsize=(11, 4.5), layout='constrained')
    loss_axes = figure.add_subplot(121, xlabel='Step', ylabel='Training loss')
    score_axes = figure.add_subplot(122, xlabel='Step', ylabel='Score, percent')
    for index, work_dir in enumerate(work_dirs):
        colour = f'C{index}'
        losses = read_logged_values(work_dir, 'loss')
        loss_axes.plot(list(losses), list(losses.values()), '.-', color=colour, markersize=3)
        curve = score_curve(work_dir)
        if curve is not None:
            title, scores = curve
            # The space keeps a folder whose name starts with an underscore in the legend.
            label = f' {plain_label(str(work_dir))}: {title}'
            score_axes.plot(list(scores), list(scores.values()), 'o-', color=colour, label=label)
    if score_axes.lines:
        score_axes.legend(fontsize='small')
    save_figure(figure, path)
