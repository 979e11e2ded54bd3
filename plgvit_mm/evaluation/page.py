"""Writes a test's report as JSON, and as one HTML page that needs no other file."""

import base64
import itertools
import json
import math
import zlib
from pathlib import Path

import numpy as np

from ..files import write_text
from ..pictures import default_palette
from .measures import MEASURES
from .outcomes import KINDS, NONE, OUTCOME
from .report import Report, Row
from .report_text import DIFFERENCE_HEADERS, FIGURE_HEADERS, difference_rows, figure_rows

PAGE = 'report.html'
FIGURES = 'report.json'
_OUTCOME_COLUMNS = list(OUTCOME.names or ())
MAX_PAGE_BYTES = 14_000_000
MAX_PICTURES = 300
_BYTES_PER_DRAWN_OUTCOME = 6  # for the indices of its object and its detection


def write_report(report: Report, title: str, folder: Path) -> Path:
    """Write ``report.json`` and ``report.html``.

    Args:
        report: The content.
        title: The heading of the page.
        folder: Where to write the files.

    Returns:
        The path of the page.
    """
    write_figures(report, folder)
    room = MAX_PAGE_BYTES - len(_render_page(report, title, {}).encode())
    write_text(folder / PAGE, _render_page(report, title, _pictures(report, room)))
    return folder / PAGE


def write_figures(report: Report, folder: Path) -> None:
    """Write ``report.json`` alone."""
    content = {name: value for name, value in vars(report).items() if name != 'page'}
    write_text(folder / FIGURES, json.dumps(_nan_to_none(content)))


def _nan_to_none(value: object) -> object:
    """Replace every NaN in nested dicts and lists, because JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _nan_to_none(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_nan_to_none(item) for item in value]
    if isinstance(value, float) and math.isnan(value):
        return None
    return value


def _images_by_interest(report: Report) -> list[int]:
    """Order the images. The worst, the doubtfully labelled and the changed ones take turns, and the rest follow."""
    index_of = {row['file']: index for index, row in enumerate(report.images)}
    changes = report.against['changes'] if report.against else []
    order: list[int] = []
    for rows in itertools.zip_longest(report.worst, report.suspects, changes):
        order += [index_of[row['file']] for row in rows if row]
    return list(dict.fromkeys([*order, *range(len(report.images))]))


def _pictures(report: Report, room: int) -> dict[int, Row]:
    """Return the pictures of the most interesting images, as many as fit in ``room`` bytes."""
    outcome_counts = np.bincount(report.page.outcomes['image'], minlength=len(report.images))
    pictures = {}
    for index in _images_by_interest(report)[:MAX_PICTURES]:
        picture = report.page.picture_of(index)
        room -= len(json.dumps(picture)) + _BYTES_PER_DRAWN_OUTCOME * outcome_counts[index]
        if room < 0:
            break
        pictures[index] = picture
    return pictures


def _packed_outcomes(outcomes: np.ndarray, pictured: list[int]) -> str:
    """Return the columns of the outcomes, one after the other and compressed. As JSON, they could fill the page."""
    outcomes = outcomes.copy()
    has_no_picture = ~np.isin(outcomes['image'], pictured)
    outcomes['object'][has_no_picture] = NONE
    outcomes['detection'][has_no_picture] = NONE
    columns = b''.join(outcomes[name].tobytes() for name in _OUTCOME_COLUMNS)
    return base64.b64encode(zlib.compress(columns, level=3)).decode()


def _script_data(report: Report, pictures: dict[int, Row]) -> object:
    """Return what the page's script reads."""
    steps = []
    for step in report.page.steps:
        figures = figure_rows(step.summary, step.intervals)
        steps.append(dict(threshold=step.threshold, reading=step.reading, figures=figures))
    data = dict(
        task=report.task,
        kinds=list(KINDS),
        classes=report.classes,
        colours=default_palette(len(report.classes)) if report.task == 'segmentation' else [],
        curves=[report.curves.get(row['name']) for row in report.classes],
        files=[row['file'] for row in report.images],
        scores=[row['score'] for row in report.images if 'score' in row],
        columns=_OUTCOME_COLUMNS,
        outcomes=_packed_outcomes(report.page.outcomes, list(pictures)),
        steps=steps,
        chosenStep=report.page.chosen_step,
        suspects=report.suspects,
        changes=report.against['changes'] if report.against else [],
        training=report.training,
        pictures=pictures,
    )
    return _nan_to_none(data)


def _render_page(report: Report, title: str, pictures: dict[int, Row]) -> str:
    """Fill in the template. It escapes every value, so class names and file names stay text."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies['json.dumps_kwargs'] = dict(separators=(',', ':'))
    page = environment.get_template('report.html.jinja').render(
        title=title,
        report=report,
        measures=MEASURES,
        figure_headers=FIGURE_HEADERS,
        figures=figure_rows(report.summary, report.intervals),
        difference_headers=DIFFERENCE_HEADERS,
        differences=difference_rows(report.against) if report.against else [],
        data=_script_data(report, pictures),
    )
    return page.encode(errors='replace').decode()  # A file's name can have bytes that are not valid UTF-8.
