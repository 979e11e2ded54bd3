"""The record that this package keeps in a checkpoint, under ``meta['plgvit']``.

The field names are the keys in users' files, so they must not change.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from .files import FORMAT


@dataclass(frozen=True)
class TrainingRun:
    """How a model was trained. Each line of ``results.jsonl`` repeats this record.

    Attributes:
        experiment: The name of the shipped config that the run's config is or inherits from, if any.
        recipe: The settings that decide the result, such as the model, the optimiser and the batch size.
        start_weights: The weights that training started from, or ``None`` if it started from scratch.
        images: The number of training images.
        steps: The number of steps in the whole schedule.
    """

    experiment: str | None
    recipe: dict[str, Any]
    start_weights: str | None
    images: int
    steps: int


@dataclass(frozen=True)
class BudgetProgress:
    """How far a run with a time budget has come.

    Attributes:
        seconds: The whole budget.
        spent: The seconds that the run has used.
        done: The fraction of the learning-rate schedule that the run has done.
    """

    seconds: float
    spent: float = 0.0
    done: float = 0.0


@dataclass(frozen=True)
class CheckpointMetadata:
    """What our Runner adds to a checkpoint. The defaults describe a checkpoint that another program wrote.

    Attributes:
        start_weights: The weights that training first started from, or ``None`` if it started from scratch.
        total_batch_size: The number of images in an optimiser step, over all ranks.
        batches_done: The number of finished batches in the current epoch. It is 0 at the end of an epoch.
        score_thr: The score threshold that the latest validation chose for a detector.
        run: How the model was trained.
        budget: The progress of the run, if it has a time budget.
        trained_on: The short hashes of the images that the model was trained on, in this run or before it.
        validated_on: The short hashes of the images that chose the checkpoint and its threshold.
    """

    start_weights: str | None = None
    total_batch_size: int | None = None
    batches_done: int = 0
    score_thr: float | None = None
    run: TrainingRun | None = None
    budget: BudgetProgress | None = None
    trained_on: tuple[str, ...] = ()
    validated_on: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the value to store as ``meta['plgvit']``."""
        stored = dict(format=FORMAT, **asdict(self))
        for key in ('budget', 'trained_on', 'validated_on'):  # A record without them stays as it was first written.
            if not stored[key]:
                del stored[key]
        return stored


def read_metadata(checkpoint: Mapping[str, Any]) -> CheckpointMetadata:
    """Return the record of a checkpoint that ``read_model_checkpoint`` has read. Unknown keys are ignored."""
    stored = checkpoint['meta'].get('plgvit', {})
    return CheckpointMetadata(
        start_weights=stored.get('start_weights'),
        total_batch_size=stored.get('total_batch_size'),
        batches_done=stored.get('batches_done', 0),
        score_thr=stored.get('score_thr'),
        run=_read_run(stored.get('run')),
        budget=_read_budget(stored.get('budget')),
        trained_on=tuple(stored.get('trained_on', ())),
        validated_on=tuple(stored.get('validated_on', ())),
    )


def _read_run(stored: Mapping[str, Any] | None) -> TrainingRun | None:
    if not stored:
        return None
    return TrainingRun(
        experiment=stored['experiment'],
        recipe=stored['recipe'],
        start_weights=stored['start_weights'],
        images=stored['images'],
        steps=stored['steps'],
    )


def _read_budget(stored: Mapping[str, Any] | None) -> BudgetProgress | None:
    if not stored:
        return None
    return BudgetProgress(seconds=stored['seconds'], spent=stored['spent'], done=stored['done'])
