"""The lines of ``predictions.jsonl`` and the rows of ``counts.csv``, for ``plgvit infer`` and ``plgvit serve``."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from ..tasks.result import JsonDict, Result
from .video import Frame

Row = list[object]

_OBJECT_TASKS = ('detection', 'instances')
_FIXED_COLUMNS = ('file', 'frame', 'total', 'time', 'error')
_TIME_DECIMALS = 6


def result_record(
    file: str,
    result: Result,
    frame: Frame | None = None,
    saved_files: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
) -> JsonDict:
    """Return the JSON record of one image, or of one frame of a video.

    Args:
        file: The name of the input.
        result: The prediction.
        frame: The frame, if the input is a video.
        saved_files: The paths of the picture and the mask that were saved, by their keys in the record.
        notes: What the user should know about the image or its result.
    """
    record: JsonDict = dict(file=file)
    if frame is not None:
        record['frame'] = frame.number
        record['time'] = round(frame.time, _TIME_DECIMALS)
    record.update(saved_files or {})
    record.update(result.to_dict())
    if notes:
        record['notes'] = list(notes)
    return record


def error_record(file: str, error: Exception | str) -> JsonDict:
    """Return the JSON record of an input that failed."""
    return dict(file=file, error=str(error))


class CountsTable:
    """Makes the rows of ``counts.csv`` for one model.

    The columns are ``file``, ``frame``, one for each class, ``total`` for a detector, ``time`` and ``error``.

    Args:
        task: The name of the model's task.
        classes: The name of each label.

    Attributes:
        header: The first row.
    """

    def __init__(self, task: str, classes: Sequence[str]) -> None:
        self._has_total = task in _OBJECT_TASKS
        self._count_columns = [_class_column(name) for name in classes]
        if self._has_total:
            self._count_columns.append('total')
        self.header: Row = ['file', 'frame', *self._count_columns, 'time', 'error']

    def result_row(self, file: str, result: Result, frame: Frame | None = None) -> Row:
        """Return the row of one image, or of one frame of a video."""
        counts = result.count_by_label().tolist()
        if self._has_total:
            counts.append(sum(counts))
        if frame is None:
            return [as_text(file), '', *counts, '', '']
        return [as_text(file), frame.number, *counts, round(frame.time, _TIME_DECIMALS), '']

    def error_row(self, file: str, error: Exception | str) -> Row:
        """Return the row of an input that failed. Its counts are empty, so that nobody reads them as zeros."""
        no_counts = [''] * len(self._count_columns)
        return [as_text(file), '', *no_counts, '', as_text(error)]

    def to_csv(self, rows: Iterable[Row]) -> bytes:
        """Return a whole CSV file: the header, and then these rows."""
        # 'utf-8-sig' starts the file with the mark by which spreadsheets recognise UTF-8.
        return csv_lines([self.header, *rows]).encode('utf-8-sig', errors='backslashreplace')


def csv_lines(rows: Iterable[Row]) -> str:
    """Return rows as the text of a CSV file."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def as_text(name: object) -> str:
    """Return a name for a CSV cell. If a spreadsheet would run it as a formula, it gets a leading apostrophe."""
    text = str(name)
    if text.startswith(('=', '+', '-', '@', '\t', '\r')):
        return f"'{text}"
    return text


def _class_column(name: str) -> str:
    if name in _FIXED_COLUMNS:
        return f'{name} (class)'
    return as_text(name)
