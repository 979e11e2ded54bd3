"""Shows a comparison as text, as a CSV file and as a plot."""

import csv
import io
import math
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from ...files import write_text
from ...inference.records import as_text
from ...tables import format_table
from ..plots import plain_label, save_figure
from .results import Comparison

CSV_NAME = 'comparison.csv'
PLOT_NAME = 'comparison.png'
_SPLIT_NAMES = {'test': 'test', 'val': 'validation'}


def _warnings(comparison: Comparison) -> list[str]:
    """Return the sentences that say how far the scores can be trusted."""
    sentences = []
    if comparison.margin is None:
        sentences.append(
            'With one seed the noise is unknown, so no difference can be trusted yet. Add a seed with --seeds 2.'
        )
    elif len(comparison.results) > 1:
        sentences.append(
            f'Differences of up to {comparison.margin:.1f} points are too small to trust, given the spread of the '
            'seeds and the number of scored images.'
        )
    if len(comparison.results) > 1 and comparison.best.resamples:
        sentences.append(
            f'The intervals show how far other draws of the {comparison.images:,} images could move a figure. A gap '
            'whose interval includes 0 is within noise. More labelled images narrow them, and more seeds do not.'
        )
    if comparison.chosen_on_scored_images:
        sentences.append(
            'There is no separate test split. The validation images both chose each checkpoint and scored it, '
            'so the scores are optimistic.'
        )
    return sentences


def _format_interval(ends: list[float], style: str) -> str:
    low, high = ends
    return '' if math.isnan(low) else f'{low:{style}} to {high:{style}}'


def _interval_cells(name: str, ends: list[float]) -> dict[str, str]:
    low, high = ('' if math.isnan(end) else f'{end:.2f}' for end in ends)
    return {f'{name}_low': low, f'{name}_high': high}


def format_comparison(comparison: Comparison) -> str:
    """Return the table for the terminal, with each backbone's starting weights and the warnings below it."""
    headers = ['Backbone', comparison.metric, '95% interval', 'Each seed', 'Gap', 'Its interval', 'Verdict']
    headers += ['Training', 'Latency', 'Parameters']
    rows = []
    for result in comparison.results:
        gap = ''
        gap_interval = ''
        if result is not comparison.best:
            gap = f'{result.score - comparison.best.score:+.1f}'
            gap_interval = _format_interval(comparison.gap_interval(result), '+.1f')
        rows.append(
            [
                result.name,
                f'{result.score:.1f}',
                _format_interval(result.interval, '.1f'),
                ', '.join(f'{score:.1f}' for score in result.scores),
                gap,
                gap_interval,
                comparison.verdict(result),
                f'{result.training_seconds:,.0f} s',
                f'{result.latency_ms:,.1f} ms',
                f'{result.parameters / 1e6:.1f} M',
            ]
        )

    lines = [
        f'Scores on {comparison.images:,} {_SPLIT_NAMES[comparison.split]} images, after {comparison.steps:,} steps.',
        f'Hardware: {comparison.hardware}',
        '',
        format_table(headers, rows),
        '',
    ]
    for result in comparison.results:
        lines.append(f'{result.name} started from {result.start_weights or "random weights"}.')
    lines.append('')
    for sentence in _warnings(comparison):
        lines.append(textwrap.fill(sentence, width=100))
    return '\n'.join(lines)


def write_csv(comparison: Comparison, path: Path) -> None:
    """Write one row for each backbone."""
    margin = ''
    if comparison.margin is not None:
        margin = f'{comparison.margin:.2f}'
    rows = []
    for result in comparison.results:
        row = {
            'backbone': as_text(result.name),
            'start_weights': as_text(result.start_weights or ''),
            'metric': comparison.metric,
            'score': f'{result.score:.2f}',
            'margin': margin,
            'verdict': comparison.verdict(result),
            'training_seconds': f'{result.training_seconds:.1f}',
            'latency_ms': f'{result.latency_ms:.2f}',
            'parameters': result.parameters,
            'steps': comparison.steps,
            'split': comparison.split,
            'images': comparison.images,
        }
        for seed, score in enumerate(result.scores):
            row[f'seed_{seed}'] = f'{score:.2f}'
        row.update(_interval_cells('score', result.interval))
        row.update(_interval_cells('gap', comparison.gap_interval(result)))
        rows.append(row)

    text = io.StringIO()
    writer = csv.DictWriter(text, fieldnames=list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())


def plot_comparison(comparison: Comparison, path: Path) -> None:
    """Plot the score against training time, latency and size. Large dots are means, and small dots are seeds.

    A pale bar is the interval over the images.
    """
    results = comparison.results
    costs = {
        'Training time, s': [result.training_seconds for result in results],
        'Latency, ms per image': [result.latency_ms for result in results],
        'Parameters, millions': [result.parameters / 1e6 for result in results],
    }
    figure = Figure(figsize=(11, 4.2), layout='constrained')
    panels = figure.subplots(1, len(costs), sharey=True)
    for axes, (title, values) in zip(panels, costs.items(), strict=True):
        for index, (result, cost) in enumerate(zip(results, values, strict=True)):
            colour = f'C{index}'
            axes.plot([cost] * comparison.seeds, result.scores, '.-', color=colour, linewidth=1)
            axes.vlines(cost, *result.interval, color=colour, linewidth=7, alpha=0.2)
            axes.plot(cost, result.score, 'o', color=colour, markersize=9, label=plain_label(result.name))
        if comparison.margin is not None:
            top = comparison.best.score
            bottom = max(0, top - comparison.margin)
            axes.axhspan(bottom, top, color='grey', alpha=0.15, label="Within the seeds' noise of the highest")
        axes.set_xlabel(title)
        axes.set_xlim(0, 1.1 * max(values))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel(f'{comparison.metric} on the {_SPLIT_NAMES[comparison.split]} split, %')
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc='outside lower center', ncols=min(len(labels), 4), frameon=False)
    save_figure(figure, path)
