"""Reads how the loss and the validation score of a run changed over its steps."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .metric_names import METRICS, main_metric
from .results_file import read_results
from .training_log import read_logged_values

_MAX_LOSS_POINTS = 300


class ScoreCurve(NamedTuple):
    """The name of a run's main score, its value in percent by step, and a description of the validation data."""

    title: str
    scores: dict[int, float]
    data: str


def score_curve(work_dir: Path) -> ScoreCurve | None:
    """Return the curve of a run's validations, or ``None`` if it has none. The scores of tests are never part of it."""
    records = [record for record in read_results(work_dir) if record.split != 'test' and not record.tta]
    if not records:
        return None
    latest = records[-1]
    key = main_metric(latest.metrics)
    if key is None:
        return None
    scores = {}
    for record in records:
        # A run can be resumed after its validation data has changed.
        if record.data_key == latest.data_key and record.step is not None and record.metrics.get(key, -1) >= 0:
            scores[record.step] = record.metrics[key] * METRICS[key].to_percent
    return ScoreCurve(METRICS[key].title, dict(sorted(scores.items())), latest.describe_data())


def training_curves(work_dir: Path) -> list[dict[str, Any]]:
    """Return the curves for a test's report, each with a ``title``, ``steps`` and ``values``."""
    curves = []
    losses = np.array(list(read_logged_values(work_dir, 'loss').items())).reshape(-1, 2)
    losses = losses[np.isfinite(losses[:, 1])]
    if len(losses):
        parts = np.array_split(losses, min(len(losses), _MAX_LOSS_POINTS))
        steps = [int(part[-1, 0]) for part in parts]
        values = [float(part[:, 1].mean()) for part in parts]
        curves.append(dict(title='Training loss', steps=steps, values=values))
    curve = score_curve(work_dir)
    if curve and curve.scores:
        title = f'Validation {curve.title}, %'
        curves.append(dict(title=title, steps=list(curve.scores), values=list(curve.scores.values())))
    return curves
