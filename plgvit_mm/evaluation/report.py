"""The content of a test's report, which is the same for every task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

WORST_IMAGES = 12  # how many are shown

Row = dict[str, str | int | float]


class Curve(TypedDict):
    """The points of a precision-recall curve."""

    recall: list[float]
    precision: list[float]


class WorstImage(TypedDict):
    """An image file, and a note on what the model got wrong in it."""

    file: str
    note: str


@dataclass
class Report:
    """What a test found. Every field except ``pictures`` is also a key of ``report.json``.

    Attributes:
        summary: The metrics over all classes.
        method: A few sentences that say how they were computed.
        classes: One row per class, with its ``name`` and then its metrics.
        confusion: The confusion matrix. Rows are true classes, and columns are predicted classes. For a detector,
            the last row and the last column are the background.
        errors: The number of errors of each kind.
        curves: The precision-recall curve of each class, by the class's name.
        counts: The ``true`` and the ``predicted`` count for each image ``file``, or for each class ``name``.
        unit: What those counts count, such as ``'objects in an image'``.
        worst: The images with the most errors, the worst first.
        pictures: For each of those, two BGR images: one with the ground truth, and one with the prediction.
    """

    summary: dict[str, float]
    method: str
    classes: list[Row]
    confusion: list[list[int]]
    errors: dict[str, int]
    curves: dict[str, Curve] = field(default_factory=dict)
    counts: list[Row] = field(default_factory=list)
    unit: str = 'objects'
    worst: list[WorstImage] = field(default_factory=list)
    pictures: list[Sequence[np.ndarray]] = field(default_factory=list)


def class_rows(names: Sequence[str], columns: Mapping[str, np.ndarray]) -> list[Row]:
    """Turn one array per metric into one row per class."""
    rows = []
    for label, name in enumerate(names):
        row: Row = dict(name=name)
        for metric, values in columns.items():
            row[metric] = values[label].item()
        rows.append(row)
    return rows


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide counts. Where both are 0, the result is NaN and there is no warning."""
    with np.errstate(invalid='ignore', divide='ignore'):
        return numerator / denominator
