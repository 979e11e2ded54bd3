"""Describes a run in the log at its start, and writes each of its scores to ``results.jsonl``."""

import json
import os
from dataclasses import asdict
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mmengine.dataset import BaseDataset
from mmengine.dist import is_main_process
from mmengine.hooks import Hook

from ..checkpoints.files import FORMAT, Checkpoint
from ..checkpoints.metadata import TrainingRun
from ..config.recipe import experiment_of
from ..evaluation.paper import paper_rows
from ..evaluation.results_file import RESULTS, ScoredData
from ..log import log_to_console
from .report_context import VALIDATION, scored_split, uses_tta
from .scored_data import dataset_id, dataset_name

if TYPE_CHECKING:
    from .runner import PLGViTRunner


class RecordHook(Hook):
    """Records how a model is trained, and appends a line to ``results.jsonl`` after each validation and each test."""

    def __init__(self) -> None:
        self.loaded_step: int | None = None  # the training step of the checkpoint that was loaded
        self.validation_data: ScoredData | None = None

    def before_train(self, runner: 'PLGViTRunner') -> None:
        run = TrainingRun(
            experiment=experiment_of(runner.cfg),
            recipe=runner.recipe(),
            start_weights=runner.start.start_weights,
            images=len(runner.train_dataloader.dataset),
            steps=runner.max_iters,
        )
        runner.training_run = run

        log_to_console(f'Batch: {runner.plan}.')
        if run.start_weights:
            log_to_console(f'Starting weights: {run.start_weights}.')
        elif _paper_starts_from_imagenet(run.experiment):
            runner.logger.warning(
                "Training FROM SCRATCH: this run will not reach the paper's figure, which starts from ImageNet "
                'weights. None are published. Give your own with --pretrained FILE.'
            )
        else:
            log_to_console('Training from scratch.')
        if runner.iter >= runner.max_iters:
            runner.logger.warning('This run has already finished. Raise train_cfg.max_epochs or max_iters to go on.')

    def after_load_checkpoint(self, runner: 'PLGViTRunner', checkpoint: Checkpoint) -> None:
        self.loaded_step = checkpoint['meta'].get('iter')

    def after_val_epoch(self, runner: 'PLGViTRunner', metrics: dict[str, float] | None = None) -> None:
        if is_main_process():
            dataset = runner.val_dataloader.dataset
            self.validation_data = self.validation_data or _describe(dataset, VALIDATION)
            _write_scores(runner, 'val', runner.iter, len(dataset), self.validation_data, metrics or {})

    def after_test_epoch(self, runner: 'PLGViTRunner', metrics: dict[str, float] | None = None) -> None:
        if is_main_process():
            dataset = runner.test_dataloader.dataset
            data = _describe(dataset, scored_split(runner))
            _write_scores(runner, 'test', self.loaded_step, len(dataset), data, metrics or {})


def _paper_starts_from_imagenet(experiment: str | None) -> bool:
    """Return whether this is one of the paper's experiments, and one that fine-tunes a pretrained backbone."""
    if experiment is None:
        return False
    row = paper_rows().get(experiment)
    return row is not None and row.dataset != 'ImageNet-1k'


def _describe(dataset: BaseDataset, split: str) -> ScoredData | None:
    if not hasattr(dataset, 'get_data_info'):  # a plain PyTorch dataset
        return None
    return ScoredData(dataset_name(dataset), split, dataset_id(dataset))


def _write_scores(
    runner: 'PLGViTRunner',
    split: Literal['val', 'test'],
    step: int | None,
    images: int,
    data: ScoredData | None,
    metrics: dict[str, float],
) -> None:
    """Write the line that ``evaluation.results_file`` reads as a ``ScoreRecord``."""
    run = runner.training_run
    row = dict(
        format=FORMAT,
        experiment=run.experiment if run else experiment_of(runner.cfg),
        run=asdict(run) if run else None,
        step=step,
        split=split,
        data=asdict(data) if data else None,
        images=images,
        tta=uses_tta(runner),
        metrics={name: float(value) for name, value in metrics.items() if isinstance(value, Real)},
    )
    _append_row(Path(runner.work_dir, RESULTS), row)


def _append_row(path: Path, row: dict[str, Any]) -> None:
    """Append a row to a JSON Lines file. A last line that a kill or a full disk has cut short is dropped first."""
    if path.is_file():
        content = path.read_bytes()
        if not content.endswith(b'\n'):
            os.truncate(path, content.rfind(b'\n') + 1)
    with path.open('a') as stream:
        stream.write(json.dumps(row) + '\n')
