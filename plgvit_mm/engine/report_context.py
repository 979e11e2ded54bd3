"""Tells a test's report which model and data it is about, and what its reader must know to trust the figures."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from mmengine.config import Config
from mmengine.model import BaseTTAModel

from ..checkpoints.saving import POINTER
from ..config.loading import scoring_tile_size
from ..errors import counted
from ..evaluation.report import Report
from ..evaluation.results_file import read_results
from ..evaluation.training_curves import training_curves
from ..shipped import is_shipped_weights
from ..tasks import task_for
from .scored_data import dataset_name
from .seen_images import count_left_out, hashes_of

if TYPE_CHECKING:
    from .runner import PLGViTRunner

VALIDATION = 'validation'
TEST = 'test'
WHOLE_FOLDER = 'whole folder'

_SPLITS_OF_AN_INDEX = dict(val=VALIDATION, all=WHOLE_FOLDER)
_TASK_TITLES = dict(
    detection='Object detection',
    instances='Instance segmentation',
    segmentation='Semantic segmentation',
    classification='Classification',
)


@dataclass(frozen=True)
class ReportSettings:
    """The config key ``report``, through which ``plgvit test`` directs the report.

    Attributes:
        split: ``VALIDATION``, ``TEST`` or ``WHOLE_FOLDER``.
        in_work_dir: Write into the work folder itself, and not into a new numbered folder in it.
        figures_only: Write no page.
        against: The ``report.json`` of a model to compare with.
        only_classes: The classes to score, if not all.
        has_training_record: Whether the model's file says which images it was trained on.
        notes: Sentences to show above the figures.
    """

    split: str = TEST
    in_work_dir: bool = False
    figures_only: bool = False
    against: str | None = None
    only_classes: list[str] | None = None
    has_training_record: bool = True
    notes: list[str] = field(default_factory=list)

    @property
    def is_comparison(self) -> bool:
        """Whether this is the test of either of two models that are compared."""
        return self.figures_only or self.against is not None

    @classmethod
    def of(cls, cfg: Config) -> 'ReportSettings':
        """Read the settings of a config."""
        return cls(**{'split': split_of_test(cfg), **cfg.get('report', {})})


def split_of_test(cfg: Config) -> str:
    """Return ``VALIDATION`` if a config tests on its validation images, and otherwise ``TEST``."""
    datasets = []
    for key in ('val_dataloader', 'test_dataloader'):
        loader = cfg.get(key)
        if not isinstance(loader, dict) or not isinstance(loader['dataset'], dict):
            return TEST
        datasets.append(dict(loader['dataset'], pipeline=None))
    return VALIDATION if datasets[0] == datasets[1] else TEST


def scored_split(runner: 'PLGViTRunner') -> str:
    """Return the name of the split that a Runner tests on."""
    # A recorded dataset gives its validation images if it has no test split, and all of a folder that has no splits.
    split = getattr(runner.test_dataloader.dataset, 'split', '')
    return _SPLITS_OF_AN_INDEX.get(split) or ReportSettings.of(runner.cfg).split


def model_name(file: str) -> str:
    """Return the name of a model's file, with its run's folder if it is in one. Most runs have a ``best.pth``."""
    folder = Path(file).absolute().parent
    if not is_shipped_weights(file) and (folder / POINTER).is_file():
        return f'{folder.name}/{Path(file).name}'
    return Path(file).name


def add_context(report: Report, runner: 'PLGViTRunner') -> None:
    """Fill in a report's ``about``, ``notes`` and ``training``."""
    cfg = runner.cfg
    model_file = cfg.get('load_from') or cfg.model.get('file')  # an exported model has a `file`
    report.about = dict(
        task=_TASK_TITLES[task_for(cfg).name],
        model=model_name(model_file) if model_file else 'A model',
        dataset=dataset_name(runner.test_dataloader.dataset),
        split=scored_split(runner),
        images=f'{len(report.images):,}',
        date=datetime.now().strftime('%Y-%m-%d %H:%M'),
    )
    options = []
    tile_size = scoring_tile_size(cfg)
    if tile_size:
        options.append(f'tiles of {tile_size} pixels')
    if uses_tta(runner):
        options.append('test-time augmentation')
    if options:
        report.about['options'] = ', '.join(options)

    report.notes = _notes_on_seen_images(runner, report.task) + list(ReportSettings.of(cfg).notes)
    if model_file and _is_in_its_run(model_file, runner):
        report.training = training_curves(Path(model_file).parent)


def uses_tta(runner: 'PLGViTRunner') -> bool:
    """Return whether a Runner predicts with test-time augmentation."""
    if runner.cfg.get('flip_and_zoom'):
        return True
    return any(isinstance(module, BaseTTAModel) for module in runner.model.modules())


def _is_in_its_run(model_file: str, runner: 'PLGViTRunner') -> bool:
    """Return whether the logs beside a model's file can be those of its own training."""
    path = Path(model_file)
    if runner.training_run is None:  # An exported model has no record, but gets the name of its checkpoint.
        return path.suffix != '.pth' and path.with_suffix('.pth').is_file()
    runs = [record.run for record in read_results(path.parent) if record.split != 'test' and record.run]
    return not runs or any(run.images == runner.training_run.images for run in runs)


def _notes_on_seen_images(runner: 'PLGViTRunner', task: str) -> list[str]:
    """Say which of the images had a part in making the model."""
    dataset = runner.test_dataloader.dataset
    split = scored_split(runner)
    hashes = hashes_of(dataset)
    choices = 'the best checkpoint and the score threshold' if task == 'detection' else 'the best checkpoint'
    advice = 'For a fair score, test on other images: plgvit test MODEL FOLDER.'
    notes = []

    validated_count = len(hashes & runner.validated_on)
    if validated_count:
        share = 'These images' if validated_count == len(hashes) else f'{validated_count:,} of these images'
        notes.append(f'{share} chose {choices} during training, so the figures are optimistic. {advice}')
    elif split == VALIDATION and not (hashes and runner.validated_on):
        notes.append(
            f'These are the validation images. If training used them, they chose {choices}, and the figures are '
            f'optimistic. {advice}'
        )

    left_out = count_left_out(dataset)
    if left_out:
        model = 'one of the two models' if ReportSettings.of(runner.cfg).is_comparison else 'the model'
        notes.append(f'The figures leave out {counted(left_out, "image")} that {model} was trained on.')
    if split == WHOLE_FOLDER and not ReportSettings.of(runner.cfg).has_training_record:
        notes.append('The model has no record of its training images, so any that are in this folder are scored too.')
    return notes
