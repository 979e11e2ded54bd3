"""Keeps the outputs of ``plgvit test`` from replacing earlier results, or the files that it scores."""

import os
from collections.abc import Iterator
from pathlib import Path

from mmengine.config import Config
from mmengine.registry import DATASETS

from ..config.loading import evaluators_of
from ..config.wrappers import unwrap_datasets
from ..errors import UserError, reraise_as_user_error
from ..outputs import MARKER, check_not_inputs, mark, output_file
from .building import in_scope
from .layout import check_layout

_FILE_KEYS = ('img_path', 'label_path', 'seg_map_path')


def check_predictions_file(path: str, cfg: Config, models: list[str], force: bool) -> None:
    """Raise a ``UserError`` unless a test of this config and these models may write the file."""
    output_file(path, path, force, _inputs(cfg, models))


def claim_folder(path: str, cfg: Config, models: list[str], force: bool) -> None:
    """Check that a test may write one file for each image into a folder. A new folder is marked as an output."""
    folder = Path(path)
    if os.path.lexists(folder) and not folder.is_dir():
        raise UserError(f'{folder}: this is a file. Give the name of a folder.')
    if not folder.is_dir() or all(entry.name == MARKER for entry in folder.iterdir()):
        mark(folder)
        return
    check_not_inputs([folder], _inputs(cfg, models))
    if not force:
        raise UserError(f'{folder}: it has files already. Choose another folder, or replace them with --force.')


def _inputs(cfg: Config, models: list[str]) -> Iterator[str | Path]:
    """Yield every file that the test reads. The labels are read only when the first of them is asked for."""
    yield from models
    yield cfg.filename
    for evaluator in evaluators_of(cfg, 'test'):
        if evaluator.get('ann_file'):
            yield evaluator.ann_file

    check_layout(cfg, ('test',))
    with in_scope(cfg), reraise_as_user_error(f'{cfg.filename}: test_dataloader'):
        datasets = unwrap_datasets(DATASETS.build(cfg.test_dataloader.dataset))
    for dataset in datasets:
        if hasattr(dataset, 'label_files'):
            yield from dataset.label_files()
        for name in ('ann_file', 'index_path'):
            if getattr(dataset, name, None):
                yield getattr(dataset, name)
        for index in range(len(dataset)):
            item = dataset.get_data_info(index)
            yield from (item[key] for key in _FILE_KEYS if item.get(key))
