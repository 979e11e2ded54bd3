"""Training loss and validation score over a run, from MMEngine's logs."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from .plots import save_figure
from .report import METRICS, read_lines


def plot_curves(results_files: Sequence[Path], path: str | Path) -> None:
    figure = Figure(figsize=(11, 4.5), layout='constrained')
    losses = figure.add_subplot(121, xlabel='Step', ylabel='Training loss')
    scores = figure.add_subplot(122, xlabel='Step', ylabel='Score, percent')
    for index, results in enumerate(results_files):
        name, colour = str(results.parent).replace('$', r'\$'), f'C{index}'
        # A resumed run has several logs. Where they overlap, the later one holds.
        logs = [row for log in sorted(results.parent.glob('*/vis_data/scalars.json')) for row in read_lines(log)]
        loss = dict(sorted({row['iter']: row['loss'] for row in logs if 'loss' in row}.items()))
        losses.plot(list(loss), list(loss.values()), '.-', color=colour, markersize=3)
        rows = [row for row in read_lines(results) if not row['tta'] and row['step'] is not None]
        if key := next((key for key in METRICS if rows and key in rows[-1]['metrics']), None):
            title, factor = METRICS[key]
            points = dict(sorted({r['step']: r['metrics'][key] * factor for r in rows if key in r['metrics']}.items()))
            scores.plot(list(points), list(points.values()), 'o-', color=colour, label=f' {name}: {title}')
    if scores.lines:
        scores.legend(fontsize='small')
    save_figure(figure, path)
