"""Reads ``results.jsonl``, to which every validation and every test appends one line. It needs no PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..files import read_text

RESULTS = 'results.jsonl'


@dataclass(frozen=True)
class TrainingRecord:
    """How the scored model was trained.

    Attributes:
        recipe: The settings that decide the result, such as the model, the optimiser and the batch size.
        start_weights: The weights that training started from, or ``None`` if it started from scratch.
        images: The number of training images.
        steps: The number of steps in the whole schedule.
    """

    recipe: dict[str, Any]
    start_weights: str | None
    images: int
    steps: int


@dataclass(frozen=True)
class ScoredData:
    """The images that were scored.

    Attributes:
        name: The name of the dataset's folder.
        split: ``'validation'``, ``'test'`` or ``'whole folder'``.
        id: A short hash of the images and their labels.
    """

    name: str
    split: str
    id: str


@dataclass(frozen=True)
class ScoreRecord:
    """One line of the file: the scores of one validation or test.

    Attributes:
        experiment: The name of the shipped config that the run's config is or inherits from, if any.
        run: How the model was trained, if its checkpoint says so.
        step: The training step of the scored weights, if it is known.
        images: The number of scored images.
        tta: Whether test-time augmentation was used.
        metrics: The scores, under the evaluator's keys.
        split: ``'val'`` for a validation during training, ``'test'`` for a test, or ``None`` if the line does not say.
        data: The images that were scored, or ``None`` if the line does not say.
    """

    experiment: str | None
    run: TrainingRecord | None
    step: int | None
    images: int
    tta: bool
    metrics: dict[str, float]
    split: str | None = None
    data: ScoredData | None = None

    @property
    def data_key(self) -> str:
        """What the records of the same data share. For a line that does not name its data, this is a best guess."""
        if self.data:
            return self.data.id
        return f'{self.split or "val"} {self.images}'

    def describe_data(self) -> str:
        """Return a phrase such as ``'plates, validation, 42 images (3fa2c81b07)'``."""
        if self.data:
            return f'{self.data.name}, {self.data.split}, {self.images:,} images ({self.data.id})'
        purpose = 'a test' if self.split == 'test' else 'validation'
        return f'unrecorded data, {purpose}, {self.images:,} images'


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    """Read a JSON Lines file. A last line with no newline is left out, since a killed process may have cut it."""
    complete_lines = read_text(path).split('\n')[:-1]
    rows = []
    for number, line in enumerate(complete_lines, start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise UserError(f'{path}: line {number} is not valid JSON: {error.msg}.') from error
        if not isinstance(row, dict):
            raise UserError(f'{path}: line {number} is not a JSON object.')
        rows.append(row)
    return rows


def _parse_record(row: dict[str, Any]) -> ScoreRecord:
    run = None
    if row['run'] is not None:
        saved = row['run']
        run = TrainingRecord(saved['recipe'], saved['start_weights'], saved['images'], saved['steps'])
    data = None
    if row.get('data') is not None:
        data = ScoredData(row['data']['name'], row['data']['split'], row['data']['id'])
    return ScoreRecord(
        experiment=row['experiment'],
        run=run,
        step=row['step'],
        images=row['images'],
        tta=row['tta'],
        metrics=row['metrics'],
        split=row.get('split'),
        data=data,
    )


def read_results(work_dir: str | Path) -> list[ScoreRecord]:
    """Read the scores of a work folder.

    Args:
        work_dir: A work folder of ``train`` or ``test``.

    Returns:
        One record for each validation or test, oldest first. The list is empty if nothing has been scored.
    """
    path = Path(work_dir, RESULTS)
    if not path.is_file():
        return []
    rows = read_json_lines(path)
    try:
        return [_parse_record(row) for row in rows]
    except (KeyError, TypeError) as error:
        raise UserError(f'{path}: a line has a missing or damaged field: {error}.') from error
