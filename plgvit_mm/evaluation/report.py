"""The content of a test's report, which has the same form for every task."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .bootstrap import interval

Row = dict[str, Any]

_MAX_SUSPECTS = 20
_SURE_SCORE = 0.8


class Step(NamedTuple):
    """The reading and the headline figures at one score threshold. Only a detector has more than one step."""

    threshold: float | None
    reading: str
    summary: dict[str, float]
    intervals: dict[str, list[float]]

    @classmethod
    def of(cls, threshold: float | None, reading: str, figures: Mapping[str, np.ndarray]) -> 'Step':
        """Make a step from resampled figures."""
        summary = {name: float(values[0]) for name, values in figures.items()}
        intervals = {name: interval(values) for name, values in figures.items()}
        return cls(threshold, reading, summary, intervals)


class PageContent(NamedTuple):
    """What the page needs, and ``report.json`` lacks.

    Attributes:
        outcomes: The ``OUTCOME`` rows of all images.
        steps: The figures at each threshold that the page offers, from the lowest up.
        chosen_step: The step of the model's own threshold.
        picture_of: Gives the page's record of the picture of an image, from the image's index.
    """

    outcomes: np.ndarray
    steps: list[Step]
    chosen_step: int
    picture_of: Callable[[int], Row]


@dataclass
class Report:
    """What a test found. Every field except ``page`` is a key of ``report.json``, which docs/report.md describes.

    Attributes:
        task: ``'detection'``, ``'segmentation'`` or ``'classification'``.
        reading: The result in a few plain sentences.
        summary: The headline figures, and a detector's ``threshold``.
        intervals: The bootstrap interval of each headline figure.
        resamples: Each headline figure as a resampled figure, from which two reports can be compared.
        method: A few sentences that say how the figures were computed.
        classes: One row per class, with its ``name`` and then its figures.
        errors: The number of mistakes of each kind.
        confusions: The ``count`` of each combination of a ``kind``, a ``true`` class and a ``predicted`` class.
        confusion: The same counts as a matrix, unless there are very many classes.
        curves: The ``recall`` and ``precision`` along each class's curve, by the class's name.
        counts: The ``true`` and the ``predicted`` count for each image ``file``, or for each class ``name``.
        unit: What those counts count, such as ``'objects in an image'``.
        images: One row per image, with its ``file`` and its number of ``mistakes``.
        worst: The ``file`` and a ``note`` for every image with a mistake, the worst first.
        suspects: The labels that are most likely wrong, each with its ``file`` and a ``note``.
        about: The model, the dataset, the split and the date.
        notes: What a reader must know to trust the figures.
        metrics: The scores of the config's evaluator, in its own units.
        training: The curves of the run that trained the model, each with a ``title``, ``steps`` and ``values``.
        against: The comparison with another model, if there is one.
    """

    task: str
    reading: str
    summary: dict[str, float]
    intervals: dict[str, list[float]]
    resamples: dict[str, list[float]]
    method: str
    classes: list[Row]
    errors: dict[str, int]
    confusions: list[Row]
    confusion: list[list[int]] | None
    curves: dict[str, Row]
    counts: list[Row]
    unit: str
    images: list[Row]
    worst: list[Row]
    suspects: list[Row]
    page: PageContent
    about: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    training: list[Row] = field(default_factory=list)
    against: Row | None = None


def shared_names(paths: Sequence[str], data_root: str | None) -> list[str]:
    """Name each image by its path below the data folder. A report is shared, so it shows no path above that."""
    absolute_paths = [Path(os.path.abspath(path)) for path in paths]
    base = Path(os.path.commonpath([path.parent for path in absolute_paths]))
    if data_root and base.is_relative_to(os.path.abspath(data_root)):
        base = Path(os.path.abspath(data_root))
    return [path.relative_to(base).as_posix() for path in absolute_paths]


def stored_resamples(figures: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    """Round resampled figures for ``report.json``."""
    return {name: values.round(6).tolist() for name, values in figures.items()}


def confident_score(scores_of_right: np.ndarray) -> float:
    """Return the score from which a prediction may be trusted more than a label: that of a typical right one."""
    if not len(scores_of_right):
        return np.inf
    return min(_SURE_SCORE, float(np.median(scores_of_right)))


def most_likely(suspects: list[Row]) -> list[Row]:
    """Return the doubtful labels with the highest ``score``."""
    return sorted(suspects, key=lambda suspect: -suspect['score'])[:_MAX_SUSPECTS]


def curve_row(precision: np.ndarray) -> Row:
    """Return a precision-recall curve from its precision at evenly spaced recalls. Only its corners are kept."""
    recall = np.linspace(0, 1, len(precision))
    is_corner = np.ones(len(precision), bool)
    is_corner[1:-1] = (precision[1:-1] != precision[:-2]) | (precision[1:-1] != precision[2:])
    return dict(recall=recall[is_corner].round(2).tolist(), precision=precision[is_corner].round(4).tolist())
