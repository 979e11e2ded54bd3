"""Records the splits of a config that has no index, exactly as training would find them now."""

import os
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS

from ..config.loading import datasets_of
from ..data.discovery.class_names import name_lists
from ..data.discovery.dataset_files import DatasetFiles
from ..data.formats import FORMATS
from ..data.index.building import DEFAULT_VAL_FRACTION
from ..data.index.folders import has_numbered_classes
from ..data.index.hashes import file_hash
from ..data.index.records import DataFolder, Entry, Index
from ..errors import UserError, reraise_as_user_error

_FORMAT_OF_DATASET = {label_format.dataset: name for name, label_format in FORMATS.items()}


def index_of_config(cfg: Config) -> Index:
    """Return an index with the images and splits of a config that an earlier ``plgvit init`` wrote."""
    settings = {split: list(datasets_of(cfg, split)) for split in ('val', 'test', 'train')}
    all_settings = [*settings['train'], *settings['val'], *settings['test']]
    kinds = {(dataset.get('type'), dataset.get('data_root')) for dataset in all_settings}
    if len(kinds) != 1 or all_settings[0].get('type') not in _FORMAT_OF_DATASET or not cfg.get('metainfo'):
        raise UserError(f'{cfg.filename}: --update needs a config that `plgvit init` wrote. Run `plgvit init FOLDER`.')

    root = Path(os.path.abspath(all_settings[0].get('data_root') or '.'))
    entries: dict[str, Entry] = {}
    for split, datasets in settings.items():  # training is last, so an image that is in two splits leaves it
        for dataset_settings in datasets:
            with reraise_as_user_error(f'{cfg.filename}: {split}_dataloader'):
                dataset = DATASETS.build(dict(dataset_settings, data_root=str(root), pipeline=[], filter_cfg=None))
            for number in range(len(dataset)):
                image = Path(dataset.get_data_info(number)['img_path'])
                path = Path(os.path.relpath(image, root)).as_posix()
                if path not in entries and image.is_file():
                    entries[path] = Entry(0, path, file_hash(image), split, 'used')

    format_name = _FORMAT_OF_DATASET[all_settings[0]['type']]
    classes = list(cfg.metainfo['classes'])
    folder = DataFolder(
        root=root,
        format=format_name,
        options=_options_of(root, format_name, all_settings, classes),
        sources=[],
        classes=classes,
        mask_values=list(cfg.metainfo.get('mask_values', ())),
    )
    val_fraction = DEFAULT_VAL_FRACTION
    for dataset_settings in settings['val']:
        if 'share' in dataset_settings:
            val_fraction = round(dataset_settings['share'][1] - dataset_settings['share'][0], 6)
    skipped = all_settings[0].get('skip_classes', ())
    return Index([folder], [*classes, *skipped], val_fraction, list(entries.values()))


def _options_of(root: Path, format_name: str, datasets: list[Any], classes: list[str]) -> dict[str, Any]:
    """Return the flags of ``init`` with which the folder is read as these dataset configs read it."""
    first = datasets[0]
    options: dict[str, Any] = {}
    if has_numbered_classes(format_name) and not first.get('names'):
        listed_names = [set(names) for names in name_lists(DatasetFiles(root)).values()]
        if format_name == 'objects' or (listed_names and set(classes) not in listed_names):
            options['classes'] = classes  # they came from --classes, or the user has renamed them
    if 'ignore_values' in first:
        options['ignore_value'] = list(first['ignore_values'])
    if first.get('boxes_only'):
        options['columns'] = 'boxes'
    for name in ('mask_cut', 'use_crowds'):
        if first.get(name):
            options[name] = first[name]
    return options
