"""What became of each object, detection, image or pixel. Every table and picture of a report is made from these."""

from collections.abc import Mapping, Sequence

import numpy as np

KINDS = ('right', 'wrong class', 'poor box', 'missed', 'duplicate', 'background')
RIGHT, WRONG_CLASS, POOR_BOX, MISSED, DUPLICATE, BACKGROUND = range(len(KINDS))
NONE = -1  # in place of a class, an object or a detection

# One row for each outcome. A detector's outcomes depend on the score threshold, so each row says from which step of
# the report's thresholds to which step it holds. The other tasks have only the step 0.
OUTCOME = np.dtype(
    [
        (name, '<i4')
        for name in (
            'image',
            'kind',
            'true',  # the class of the label
            'predicted',  # the class of the prediction
            'count',  # the number of pixels for a segmenter, and otherwise 1
            'first_step',
            'last_step',
            'object',  # an index into the image's labelled instances
            'detection',  # an index into its detections
        )
    ]
)

_MAX_MATRIX_CLASSES = 100


def at_step(outcomes: np.ndarray, step: int) -> np.ndarray:
    """Return the outcomes that hold at one step of the thresholds."""
    return outcomes[(outcomes['first_step'] <= step) & (step <= outcomes['last_step'])]


def total_by(outcomes: np.ndarray, column: str, length: int) -> np.ndarray:
    """Add up the outcomes for each value of a column, from 0 to ``length - 1``."""
    outcomes = outcomes[outcomes[column] != NONE]
    return np.bincount(outcomes[column], outcomes['count'], length).astype(int)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide counts. Where both are 0, the result is NaN and there is no warning."""
    with np.errstate(invalid='ignore', divide='ignore'):
        return np.divide(numerator, denominator)


def class_columns(outcomes: np.ndarray, class_count: int, unit: str) -> dict[str, np.ndarray]:
    """Return each class's number of labelled ``unit``, and its predictions, right ones, precision and recall."""
    true = total_by(outcomes, 'true', class_count)
    predicted = total_by(outcomes, 'predicted', class_count)
    right = total_by(outcomes[outcomes['kind'] == RIGHT], 'true', class_count)
    return {
        unit: true,
        'predicted': predicted,
        'right': right,
        'precision': ratio(right, predicted),
        'recall': ratio(right, true),
    }


def class_rows(names: Sequence[str], columns: Mapping[str, np.ndarray]) -> list[dict]:
    """Turn one array per metric into one row per class."""
    rows = []
    for label, name in enumerate(names):
        row = dict(name=name)
        for metric, values in columns.items():
            row[metric] = values[label].item()
        rows.append(row)
    return rows


def confusion_entries(outcomes: np.ndarray, names: Sequence[str]) -> list[dict]:
    """Return each combination of a kind, a true class and a predicted class that occurs, the most common first."""
    combinations, indices = np.unique(outcomes[['kind', 'true', 'predicted']], return_inverse=True)
    counts = np.bincount(indices, outcomes['count']).astype(int)
    name_of = {NONE: None, **dict(enumerate(names))}
    entries = []
    for index in np.argsort(-counts, kind='stable'):
        kind, true, predicted = combinations[index].tolist()
        entry = dict(kind=KINDS[kind], true=name_of[true], predicted=name_of[predicted], count=int(counts[index]))
        entries.append(entry)
    return entries


def confusion_matrix(outcomes: np.ndarray, class_count: int, has_boxes: bool) -> list[list[int]] | None:
    """Return the matrix of true classes by predicted classes, or ``None`` if it would be too large to be of use.

    A detector has two more rows, for duplicates and background, and two more columns, for poor boxes and misses.
    """
    if class_count > _MAX_MATRIX_CLASSES:
        return None
    kinds = outcomes['kind']
    rows = np.select([kinds == DUPLICATE, kinds == BACKGROUND], [class_count, class_count + 1], outcomes['true'])
    columns = np.select([kinds == POOR_BOX, kinds == MISSED], [class_count, class_count + 1], outcomes['predicted'])
    side = class_count + 2 if has_boxes else class_count
    matrix = np.zeros((side, side), int)
    np.add.at(matrix, (rows, columns), outcomes['count'])
    return matrix.tolist()
