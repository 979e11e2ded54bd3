"""Writing a test's report as JSON, and as one HTML page that needs no other file."""

import base64
import io
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from ..files import write_text
from ..pictures import default_palette
from .report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEMPLATE = Path(__file__).with_name('report.html.jinja')
_MAX_CLASSES_SHOWN = 24  # in the confusion matrix and in a plot
_MAX_LEGEND_CHARACTERS = 40
_MAX_VECTOR_POINTS = 2000  # More points are drawn as a bitmap, which keeps the page small.


class _Confusion(NamedTuple):
    """How often one class was predicted as another."""

    truth: str
    prediction: str
    occurrences: int


def write_report(report: Report, title: str, folder: Path) -> Path:
    """Write ``report.json`` and ``report.html``.

    Args:
        report: The content.
        title: The heading of the page.
        folder: Where to write the files.

    Returns:
        The path of the page.
    """
    content = {name: value for name, value in vars(report).items() if name != 'pictures'}
    write_text(folder / 'report.json', json.dumps(_nan_to_none(content)))
    page = folder / 'report.html'
    write_text(page, _render_page(report, title))
    return page


def _nan_to_none(value: object) -> object:
    """Replace every NaN in nested dicts and lists, because JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _nan_to_none(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_nan_to_none(item) for item in value]
    if isinstance(value, float) and math.isnan(value):
        return None
    return value


def _render_page(report: Report, title: str) -> str:
    """Fill in the template. It escapes every value, so class names and file names stay text."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters['cell'] = _format_cell
    environment.filters['jpeg_url'] = _jpeg_url
    template = environment.from_string(_TEMPLATE.read_text(encoding='utf-8'))

    matrix_names = _class_names(report)
    if len(report.confusion) > len(matrix_names):
        matrix_names.append('(background)')
    top_confusions = None
    if len(matrix_names) > _MAX_CLASSES_SHOWN:
        top_confusions = _top_confusions(report.confusion, matrix_names)

    plots = {}
    if report.curves:
        plots['Precision and recall'] = _plot_url(_draw_curves, report)
    if report.counts:
        plots['Predicted against true counts'] = _plot_url(_draw_counts, report)
    return template.render(
        title=title,
        report=report,
        class_rows=[row.values() for row in report.classes],
        matrix_names=matrix_names,
        top_confusions=top_confusions,
        plots=plots,
    )


def _class_names(report: Report) -> list[str]:
    return [str(row['name']) for row in report.classes]


def _format_cell(value: object) -> str:
    """Return the text of a table cell."""
    if isinstance(value, float):
        return '–' if math.isnan(value) else f'{value:.3f}'
    if isinstance(value, int):
        return f'{value:,}'
    return str(value)


def _top_confusions(confusion: list[list[int]], names: list[str]) -> list[_Confusion]:
    """Return the largest entries of a confusion matrix that are off its diagonal."""
    matrix = np.array(confusion)
    np.fill_diagonal(matrix, 0)
    largest_first = np.argsort(-matrix, axis=None)
    confusions = []
    for flat_index in largest_first[:_MAX_CLASSES_SHOWN]:
        row, column = np.unravel_index(flat_index, matrix.shape)
        if matrix[row, column]:
            confusions.append(_Confusion(names[row], names[column], int(matrix[row, column])))
    return confusions


def _data_url(content: bytes, media_type: str) -> str:
    """Return a URL that contains a whole file."""
    return f'data:{media_type};base64,{base64.b64encode(content).decode()}'


def _jpeg_url(image: np.ndarray) -> str:
    """Return a BGR image as a data URL."""
    _, jpeg = cv2.imencode('.jpg', image)
    return _data_url(jpeg.tobytes(), 'image/jpeg')


def _plot_url(draw: Callable[['Axes', Report], None], report: Report) -> str:
    """Let ``draw`` fill a new plot, and return the plot as a data URL."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.6), layout='constrained')
    svg = io.BytesIO()
    # A $ in a class name is not a formula. Text is left to the browser, which has fonts for every language.
    with rc_context({'text.parse_math': False, 'svg.fonttype': 'none'}):
        draw(figure.add_subplot(), report)
        figure.savefig(svg, format='svg')
    return _data_url(svg.getvalue(), 'image/svg+xml')


def _draw_curves(axes: 'Axes', report: Report) -> None:
    """Plot the precision-recall curves, in the colours that the classes have in the pictures."""
    names = _class_names(report)
    palette = np.array(default_palette(len(names))) / 255
    colours = dict(zip(names, palette, strict=True))
    axes.set(xlabel='Recall', ylabel='Precision', xlim=(0, 1.01), ylim=(0, 1.02))
    lines = []
    legend_texts = []
    for name, curve in list(report.curves.items())[:_MAX_CLASSES_SHOWN]:
        lines += axes.plot(curve['recall'], curve['precision'], color=colours[name])
        legend_texts.append(name[:_MAX_LEGEND_CHARACTERS])
    axes.legend(lines, legend_texts, loc='upper left', bbox_to_anchor=(1, 1), fontsize=8)


def _draw_counts(axes: 'Axes', report: Report) -> None:
    """Plot the predicted counts against the true ones, with the diagonal on which they agree."""
    true = [row['true'] for row in report.counts]
    predicted = [row['predicted'] for row in report.counts]
    axes.set(xlabel=f'True {report.unit}', ylabel=f'Predicted {report.unit}')
    axes.axline((0, 0), slope=1, color='grey', linewidth=1)
    axes.scatter(true, predicted, s=18, alpha=0.6, rasterized=len(true) > _MAX_VECTOR_POINTS)
