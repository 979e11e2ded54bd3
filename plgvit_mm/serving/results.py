"""Turns the outcomes of one drop of photos into what the page shows: pictures, a table, a CSV file and a summary."""

from pathlib import Path

import numpy as np

from ..data.images import write_image
from ..inference.model import Model
from ..inference.records import CountsTable, Row
from .service import Outcome

_PICTURE_SIDE = 2048
_MAX_EMPTY_COLUMNS = 10  # a model with more classes gets a column only for those that it found


class PageResults:
    """Collects outcomes. It keeps no image in memory.

    Args:
        model: The model that predicts.
        folder: An empty folder for the pictures and the CSV file.
        threshold: The lowest score of a detection, or ``None`` if the model is not a detector.

    Attributes:
        pictures: The file and the caption of each picture.
        problems: A line for each file that failed, and for each note on how a file was read.
    """

    def __init__(self, model: Model, folder: Path, threshold: float | None) -> None:
        self.pictures: list[tuple[Path, str]] = []
        self.problems: list[str] = []
        self._model = model
        self._folder = folder
        self._threshold = threshold
        self._csv = CountsTable(model.task, model.classes)
        self._csv_rows: list[Row] = []
        self._names: list[str] = []
        self._counts: list[np.ndarray] = []

    def add(self, outcome: Outcome) -> None:
        """Add one file's outcome, and draw its picture."""
        result = outcome.result
        if result is None:
            self.problems.append(outcome.error)
            self._csv_rows.append(self._csv.error_row(outcome.name, outcome.error))
            return
        self.problems += [f'{outcome.name}: {note}.' for note in outcome.notes]
        self._csv_rows.append(self._csv.result_row(outcome.name, result))
        self._names.append(outcome.name)
        self._counts.append(result.count_by_label())

        picture = self._folder / f'picture_{len(self.pictures) + 1}.jpg'
        write_image(picture, result.canvas(_PICTURE_SIDE).bgr())
        self.pictures.append((picture, outcome.name))

    def save_csv(self) -> Path:
        """Write ``counts.csv`` as ``plgvit infer`` does, and return its path."""
        path = self._folder / 'counts.csv'
        path.write_bytes(self._csv.to_csv(self._csv_rows))
        return path

    def table(self) -> dict[str, list]:
        """Return the ``headers`` and the ``data`` of a table with the counts of each photo."""
        classes = self._model.classes
        counts = np.array(self._counts, int).reshape(-1, len(classes))
        labels = np.arange(len(classes))
        if len(classes) > _MAX_EMPTY_COLUMNS:
            labels = np.flatnonzero(counts.any(axis=0))
        headers = [classes[label] for label in labels]
        shown = counts[:, labels]
        if self._threshold is not None:
            headers = ['Total', *headers]
            shown = np.column_stack([counts.sum(axis=1), shown])
        rows = [[name, *row] for name, row in zip(self._names, shown.tolist(), strict=True)]
        return dict(headers=['Photo', *headers], data=rows)

    def summary(self) -> str:
        """Say in a sentence or two what was found."""
        photos = _counted(len(self._names), 'photo')
        if self._threshold is None:
            text = f'Predicted on {photos}.'
        else:
            objects = _counted(int(np.sum(self._counts)), 'object')
            text = f'Found {objects} in {photos}, with a score of {self._threshold:.4g} or more.'
        failures = len(self._csv_rows) - len(self._names)
        if failures:
            text += f' {_counted(failures, "file")} failed.'
        return text


def _counted(number: int, noun: str) -> str:
    if number == 1:
        return f'1 {noun}'
    return f'{number:,} {noun}s'
