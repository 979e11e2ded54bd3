"""Writes the text of a config from the statistics of a dataset and the settings chosen for it."""

from .. import zoo
from ..data.discovery.stats import DatasetStats
from ..shipped import PREFIX
from ..tasks.base import Name, Plan, Settings
from .backbones import backbone_settings, merged
from .formatting import index_setting, section
from .plan import task_of_model
from .schedule import schedule_settings
from .start import Start

_TILE_CACHE_MEGABYTES = 1000  # of decoded images, for each loader that cuts tiles
_NUM_WORKERS = 2


def config_text(stats: DatasetStats, plan: Plan, start: Start, index_name: str) -> str:
    """Return the source of the config. ``index_name`` is the file name of the index, which lies beside it."""
    sections = [
        _header_section(plan),
        index_setting(index_name),
        _classes_section(stats),
        _pipelines_section(stats, plan),
        _dataloaders_section(stats, plan),
        _model_section(stats, plan, start),
    ]
    if start.whole_model:  # the weights of a backbone alone are in its init_cfg instead
        sections.append(_load_from_section(start))
    sections.append(_schedule_section(plan))
    return '\n\n'.join(sections) + '\n'


def _header_section(plan: Plan) -> str:
    recipe = zoo.MODELS[plan.model]
    comment = (
        'Written by `plgvit init`. '
        'This is an ordinary OpenMMLab config that you can edit. What it does not set comes from _base_.'
    )
    return section(comment, _base_=f'{PREFIX}{recipe.base_config}.py', task=recipe.task)


def _classes_section(stats: DatasetStats) -> str:
    metainfo: Settings = dict(classes=tuple(stats.classes))
    comment = 'The classes that the model learns. They are matched with your labels by name.'
    if stats.mask_values:
        metainfo['mask_values'] = tuple(stats.mask_values)
        comment += ' mask_values are the pixel values in the masks that `plgvit infer` writes.'
    return section(comment, metainfo=metainfo)


def _image_loader(stats: DatasetStats, cache: bool) -> Settings:
    """Return the first step of a pipeline. Ours is needed only to scale 16-bit images or to cache decoded ones."""
    arguments: Settings = {}
    if stats.value_range:
        arguments['value_range'] = stats.value_range
    if cache:
        arguments['cache'] = _TILE_CACHE_MEGABYTES
    if not arguments:
        return dict(type='LoadImageFromFile')
    return dict(type='LoadImage', **arguments)


def _pipelines_section(stats: DatasetStats, plan: Plan) -> str:
    settings = task_of_model(plan.model).pipelines(stats, plan)
    if settings['train_pipeline'][0]['type'] != 'LoadRandomTile':  # that step loads the image itself
        settings['train_pipeline'] = [_image_loader(stats, cache=bool(plan.tile)), *settings['train_pipeline']]
    settings['test_pipeline'] = [_image_loader(stats, cache=False), *settings['test_pipeline']]
    if plan.tile:
        settings['tile_size'] = plan.tile
    return section('How images are loaded, resized and augmented.', **settings)


def _dataset(stats: DatasetStats, plan: Plan, split: str) -> Settings:
    """Return the config of a split's dataset."""
    dataset: Settings = dict(type='IndexedDataset', index=Name('data_index'), split=split, metainfo=Name('metainfo'))
    dataset.update(task_of_model(plan.model).dataset_options(stats))
    dataset.pop('ignore_values', None)  # the index has them, for each folder
    if split == 'train':
        dataset.update(pipeline=Name('train_pipeline'))
    else:
        dataset.update(pipeline=Name('test_pipeline'), test_mode=True)
    if split == 'train' and plan.repeats > 1:
        dataset = dict(type='RepeatDataset', times=plan.repeats, dataset=dataset)
    return dict(_delete_=True, **dataset)


def _dataloaders_section(stats: DatasetStats, plan: Plan) -> str:
    task = task_of_model(plan.model)
    comment = (
        'batch_size is the largest number of images that go through the model at once. Lower it if you run out of '
        'memory. Gradients are accumulated, so each optimiser step still uses total_batch_size images.'
    )
    train_loader: Settings = dict(batch_size=min(plan.batch, task.images_a_pass(plan)), num_workers=_NUM_WORKERS)
    if task.whole_batches:
        train_loader['sampler'] = dict(type='DefaultSampler')
        train_loader['drop_last'] = True
        comment += ' Batch norm needs a batch_size of at least 2.'
    train_loader['dataset'] = _dataset(stats, plan, 'train')

    val_loader = dict(num_workers=_NUM_WORKERS, dataset=_dataset(stats, plan, 'val'))
    test_loader = dict(num_workers=_NUM_WORKERS, dataset=_dataset(stats, plan, 'test'))
    comment += " If the data has no test split, split='test' gives the validation images."
    return section(comment, train_dataloader=train_loader, val_dataloader=val_loader, test_dataloader=test_loader)


def _model_section(stats: DatasetStats, plan: Plan, start: Start) -> str:
    heads = task_of_model(plan.model).heads(stats, plan, zoo.SIZES[start.size].head_channels)
    settings = merged(backbone_settings(start, plan.model), heads)
    settings['test_evaluator'] = Name('val_evaluator')
    return section('The model and its metrics. The number of classes comes from metainfo above.', **settings)


def _load_from_section(start: Start) -> str:
    comment = (
        'Training starts from this trained model. It keeps what it learned about each class that has the same name '
        'as one of yours. To start from other weights, give `plgvit train` --pretrained or --from.'
    )
    return section(comment, load_from=start.weights)


def _schedule_section(plan: Plan) -> str:
    comment = (
        f'Training takes {plan.steps:,} optimiser steps, on any number of GPUs. The learning rate warms up and then '
        'falls along a cosine curve. If you change max_epochs, the curve stretches to fit.'
    )
    return section(comment, **schedule_settings(plan))
