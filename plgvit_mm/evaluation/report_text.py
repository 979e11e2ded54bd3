"""The headline of a report as text. The page and the terminal take their tables from here, so they always agree."""

import textwrap
from collections.abc import Mapping

from ..tables import format_table
from .measures import format_difference, format_figure, format_interval
from .report import Report, Row

FIGURE_HEADERS = ('Measure', 'Value', '95% interval')
DIFFERENCE_HEADERS = ('Measure', 'Old', 'New', 'Difference', '95% interval', 'Verdict')
_LINE_WIDTH = 100


def figure_rows(summary: Mapping[str, float], intervals: Mapping[str, list[float]]) -> list[list[str]]:
    """Return the name, the value and the interval of each headline figure."""
    return [[name, format_figure(name, summary[name]), format_interval(name, ends)] for name, ends in intervals.items()]


def difference_rows(against: Row) -> list[list[str]]:
    """Return a row for each figure of a comparison, with the cells that ``DIFFERENCE_HEADERS`` names."""
    rows = []
    for figure in against['figures']:
        name = figure['name']
        values = [format_figure(name, figure['old']), format_figure(name, figure['new'])]
        difference = format_difference(name, figure['difference'])
        ends = format_interval(name, figure['interval'], of_difference=True)
        rows.append([name, *values, difference, ends, figure['verdict']])
    return rows


def format_report(report: Report) -> str:
    """Return the reading, the headline figures, any comparison and the notes, for the terminal."""
    parts = [_wrapped(report.reading), format_table(FIGURE_HEADERS, figure_rows(report.summary, report.intervals))]
    if 'threshold' in report.summary:
        parts.append(f'Precision, recall and the counts are for the score threshold {report.summary["threshold"]:.4g}.')
    if report.against:
        parts.append(_wrapped(f'Against {report.against["model"]}: {report.against["reading"]}'))
        parts.append(format_table(DIFFERENCE_HEADERS, difference_rows(report.against)))
    parts += [_wrapped(note) for note in report.notes]
    return '\n\n'.join(parts)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
