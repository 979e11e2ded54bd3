"""Reads the values that MMEngine logs during training."""

from pathlib import Path

from .results_file import read_json_lines


def read_logged_values(work_dir: Path, key: str) -> dict[int, float]:
    """Return a logged training value, such as ``'loss'`` or ``'time'``, by step and in the order of the steps.

    A resumed run has several logs. Where they hold the same step, the later log is used.
    """
    values = {}
    for log in sorted(work_dir.glob('*/vis_data/scalars.json')):
        for row in read_json_lines(log):
            is_training_step = 'loss' in row
            if is_training_step and key in row:
                values[row['iter']] = row[key]
    return dict(sorted(values.items()))
