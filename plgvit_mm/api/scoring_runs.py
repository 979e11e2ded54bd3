"""Prepares and runs the tests of :func:`plgvit_mm.test`. This module imports PyTorch."""

import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..checkpoints.metadata import read_metadata
from ..config.loading import datasets_of, set_work_dir
from ..data.index.new_folder import read_new_folder
from ..engine import running, testing
from ..engine.folder_testing import use_dataset, use_test_data_of
from ..engine.output_checks import check_predictions_file, claim_folder
from ..engine.report_context import WHOLE_FOLDER
from ..errors import UserError, abridged
from ..evaluation.page import FIGURES
from ..inference.backends import is_exported
from ..inference.scoring import use_exported_model
from ..inference.tta import check_can_use_tta
from ..shipped import PREFIX, is_shipped_weights
from ..tasks import task_for
from .loading import config_and_checkpoint
from .options import File
from .reading_options import discovery_arguments

_MAX_NAMED_CLASSES = 30


class ScoringRun:
    """The test of one model. The methods change its config, in the order in which they are listed here.

    Args:
        checkpoint: A checkpoint or an ONNX file.
        config: Its config, or ``None`` for the one inside the file.
        options: The config keys to change.
        data_root: The folder to which the config's data has moved.

    Attributes:
        file: The model's file.
        cfg: The config of the test.
        classes: The model's class names.
        trained_on: The hashes of the images that the model was trained on.
    """

    def __init__(
        self,
        checkpoint: File,
        config: File | None = None,
        options: Mapping[str, Any] | None = None,
        data_root: File | None = None,
    ) -> None:
        self.file = os.fspath(checkpoint)
        self.cfg, saved = config_and_checkpoint(checkpoint, config, options, data_root)
        self._has_own_config = not config
        if self._has_own_config:
            testing.complete(self.cfg)

        if is_exported(self.file):
            metainfo = saved['meta']
            self.trained_on = tuple(metainfo.get('trained_on', ()))
        else:
            metainfo = saved['meta'].get('dataset_meta') or {}
            self.trained_on = read_metadata(saved).trained_on
        if not metainfo.get('classes'):
            dataset: Mapping[str, Any] = next(datasets_of(self.cfg, 'test'), {})
            metainfo = dataset.get('metainfo') or {}
        self.classes: list[str] = list(metainfo.get('classes') or ())
        self._mask_values: Sequence[int] = metainfo.get('mask_values') or ()

    def use_own_data(self) -> None:
        """Test on the config's test split."""
        testing.for_testing(self.cfg, self.file)

    def use_folder(self, folder: File, reading_flags: Mapping[str, Any]) -> list[str]:
        """Test on every labelled image of a folder, and return the remarks on how it was read."""
        if not self.classes:
            raise UserError(f'{self.file}: it does not name its classes, so they cannot be matched with {folder}.')
        labels, options = discovery_arguments(Path(os.path.abspath(os.path.expanduser(folder))), reading_flags)
        task = task_for(self.cfg).name
        new_folder = read_new_folder(folder, task, self.classes, self._mask_values, options, labels=labels)
        use_dataset(self.cfg, new_folder.dataset)
        testing.for_testing(self.cfg, self.file)
        self.cfg.report.split = WHOLE_FOLDER
        if new_folder.missing_classes:
            names = abridged(new_folder.missing_classes, _MAX_NAMED_CLASSES)
            self.cfg.report.notes.append(f'The model lacks these classes, so their labels are not scored: {names}.')
        return new_folder.notes

    def use_data_of(self, other: 'ScoringRun') -> None:
        """Test on the test split of another model's config."""
        if self.classes != other.classes:
            raise UserError(
                f'{self.file} and {other.file} have other classes, or another order of them. '
                'To compare them, name a folder of labelled images: plgvit test NEW FOLDER --against OLD.'
            )
        use_test_data_of(self.cfg, other.cfg)
        testing.for_testing(self.cfg, self.file)
        self.cfg.report.split = other.cfg.report.split

    def set_work_dir(self, work_dir: File | None) -> None:
        """Choose the folder for the log. The report goes into a named folder itself, and otherwise into a new one."""
        self.cfg.report.in_work_dir = work_dir is not None
        if work_dir is None and self._has_own_config:
            work_dir = Path(self.file).parent
            if is_shipped_weights(self.file):
                work_dir = Path('work_dirs', self.file.removeprefix(PREFIX))
        set_work_dir(self.cfg, os.fspath(work_dir) if work_dir else None)

    def claim_outputs(self, out: File | None, show_dir: File | None, models: list[str], force: bool) -> None:
        """Check that the predictions and their pictures may be written, and that they replace no input."""
        if out and task_for(self.cfg).name == 'segmentation':
            claim_folder(os.fspath(out), self.cfg, models, force)
        elif out:
            check_predictions_file(os.fspath(out), self.cfg, models, force)
        if show_dir:
            claim_folder(os.fspath(show_dir), self.cfg, models, force)

    def set_prediction(self, tile: int | None, tta: bool) -> None:
        """Apply ``--tile`` and ``--tta``."""
        if tile is not None:
            self.cfg.test_tile_size = tile
        if tta:
            if is_exported(self.file):
                check_can_use_tta(task_for(self.cfg))  # upstream's tta_model can wrap only a PyTorch model
            testing.set_tta(self.cfg)

    def run(self, device: str | None, also_trained_on: Collection[str] = ()) -> dict[str, float]:
        """Score the model and write its report. The images with these hashes are left out, as its own are."""
        self.cfg.report.has_training_record = bool(self.trained_on)
        if is_exported(self.file):
            use_exported_model(self.cfg, Path(self.file), device)
            device = 'cpu'  # only the exported model's runtime uses the device
        return running.test(self.cfg, device, also_trained_on)


def check_comparable(new: ScoringRun, old: ScoringRun) -> None:
    """Raise a ``UserError`` unless two models have the same task, and a class in common."""
    new_task = task_for(new.cfg).name
    old_task = task_for(old.cfg).name
    if new_task != old_task:
        raise UserError(f'--against {old.file}: its task is {old_task}, but that of {new.file} is {new_task}.')
    if not set(new.classes) & set(old.classes):
        raise UserError(f'--against {old.file}: it has no class in common with {new.file}.')


def run_against(new: ScoringRun, old: ScoringRun, device: str | None) -> dict[str, float]:
    """Score two models on the images that neither was trained on, and return the new one's scores."""
    unshared_classes = sorted(set(new.classes) ^ set(old.classes))
    if unshared_classes:
        shared_classes = [name for name in new.classes if name not in unshared_classes]
        new.cfg.report.only_classes = shared_classes
        old.cfg.report.only_classes = shared_classes
        names = abridged(unshared_classes, _MAX_NAMED_CLASSES)
        new.cfg.report.notes.append(
            f'Only one of the models has these classes, so the report leaves them out: {names}.'
        )

    with tempfile.TemporaryDirectory() as folder:
        old.set_work_dir(folder)
        old.cfg.report.figures_only = True
        old.cfg.verbose = None
        print(f'Scoring {old.file} first, to compare with it.', flush=True)
        old.run(device, new.trained_on)
        figures = Path(folder, FIGURES)
        if not figures.is_file():
            raise UserError(f'--against {old.file}: its test gave no report. That needs local images with labels.')
        new.cfg.report.against = str(figures)
        return new.run(device, old.trained_on)
