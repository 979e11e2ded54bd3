"""Compares the reports of two models on the same images: which figures differ, and what was mended or broke."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import UserError, abridged, counted
from .bootstrap import interval, is_beyond_noise
from .measures import MEASURES
from .report import Report, Row

WITHIN_NOISE = 'within noise'


def compare_reports(new: Report, old: Mapping[str, Any]) -> Row:
    """Return the ``against`` field of a report.

    Args:
        new: The report of the model that is tested.
        old: The content of the other model's ``report.json``.
    """
    new_files = [row['file'] for row in new.images]
    old_files = [row['file'] for row in old['images']]
    if new_files != old_files:
        unshared = abridged(sorted(set(new_files) ^ set(old_files)))
        raise UserError(f'The two models were not scored on the same images, so they cannot be compared: {unshared}.')

    changes = []
    for new_row, old_row in zip(new.images, old['images'], strict=True):
        change = _change(new_row, old_row)
        if change:
            changes.append(change)
    changes.sort(key=lambda change: -abs(change['after'] - change['before']))

    figures = []
    for name, resamples in new.resamples.items():
        if name not in old['resamples']:
            continue
        measure = MEASURES[name]
        difference = np.array(resamples) - np.array(old['resamples'][name], float)
        # Images on which both models give the same answer say nothing about which is better.
        telling_images = len(changes) if measure.uses_threshold else len(new_files)
        verdict = WITHIN_NOISE
        if is_beyond_noise(difference, telling_images):
            verdict = _verdict(float(difference[0]), measure.direction)
        old_value = float(np.array(old['summary'][name], float))  # JSON has null for NaN
        figure = dict(name=name, old=old_value, new=new.summary[name], difference=new.summary[name] - old_value)
        figures.append(dict(figure, interval=interval(difference), verdict=verdict))

    return dict(
        model=old['about'].get('model', 'the old model'),
        threshold=old['summary'].get('threshold'),
        reading=_reading(new.task, figures, changes),
        figures=figures,
        changes=changes,
    )


def _change(new: Row, old: Row) -> Row | None:
    """Return how the result of one image has changed, or ``None`` if it has not."""
    change = dict(file=new['file'], before=old['mistakes'], after=new['mistakes'])
    if 'not_found' in new:
        change['mended'] = sorted(set(old['not_found']) - set(new['not_found']))
        change['broken'] = sorted(set(new['not_found']) - set(old['not_found']))
    if change['before'] != change['after'] or change.get('mended') or change.get('broken'):
        return change
    return None


def _verdict(difference: float, direction: int) -> str:
    if direction == 0:
        return 'higher' if difference > 0 else 'lower'
    return 'better' if difference * direction > 0 else 'worse'


def _reading(task: str, figures: list[Row], changes: list[Row]) -> str:
    sentences = []
    for verdict in ('better', 'worse'):
        names = [figure['name'] for figure in figures if figure['verdict'] == verdict]
        if names:
            sentences.append(f'The new model is {verdict} in {", ".join(names)}.')
    if all(figure['verdict'] == WITHIN_NOISE for figure in figures):
        sentences.append('Every difference is within noise: these images cannot tell which model is better.')
    elif any(figure['verdict'] == WITHIN_NOISE for figure in figures):
        sentences.append('The other differences are within noise.')

    fewer = sum(change['after'] < change['before'] for change in changes)
    more = sum(change['after'] > change['before'] for change in changes)
    sentences.append(f'The new model makes fewer mistakes in {counted(fewer, "image")}, and more in {more:,}.')
    if task == 'detection':
        mended = sum(len(change['mended']) for change in changes)
        broken = sum(len(change['broken']) for change in changes)
        sentences.append(f'It finds {counted(mended, "object")} that the old one did not, and loses {broken:,}.')
    return ' '.join(sentences)
