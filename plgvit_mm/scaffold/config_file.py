"""Writes the text of a config from the statistics of a dataset and the settings chosen for it."""

from .. import zoo
from ..data.discovery.stats import DatasetStats
from ..data.formats import FORMATS
from ..shipped import PREFIX
from ..tasks.base import Name, Plan, Settings
from .backbones import backbone_settings, merged
from .formatting import section
from .plan import task_of_model
from .schedule import schedule_settings
from .start import Start

_TILE_CACHE_MEGABYTES = 1000  # of decoded images, for each loader that cuts tiles
_NUM_WORKERS = 2
# MMEngine runs the garbage collector before it serialises each dataset, which takes up to a second.
_MAX_SERIALISED_DATASETS = 3


def config_text(stats: DatasetStats, plan: Plan, start: Start) -> str:
    """Return the source of the config."""
    sections = [
        _header_section(stats, plan),
        _classes_section(stats),
        _pipelines_section(stats, plan),
        _dataloaders_section(stats, plan),
        _model_section(stats, plan, start),
    ]
    if start.whole_model:  # the weights of a backbone alone are in its init_cfg instead
        sections.append(_load_from_section(start))
    sections.append(_schedule_section(plan))
    return '\n\n'.join(sections) + '\n'


def _header_section(stats: DatasetStats, plan: Plan) -> str:
    recipe = zoo.MODELS[plan.model]
    counts = ', '.join(f'{count:,} {split}' for split, count in stats.images.items())
    comment = (
        f'Written by `plgvit init`. Label format: {FORMATS[stats.format].title}. Images: {counts}. '
        'This is an ordinary OpenMMLab config that you can edit. What it does not set comes from _base_.'
    )
    return section(comment, _base_=f'{PREFIX}{recipe.base_config}.py', task=recipe.task)


def _classes_section(stats: DatasetStats) -> str:
    metainfo: Settings = dict(classes=tuple(stats.classes))
    if stats.mask_values:
        metainfo['mask_values'] = tuple(stats.mask_values)
    comment = 'The data folder and its classes. If you move the folder, edit data_root or pass --data-root.'
    return section(comment, data_root=str(stats.root), metainfo=metainfo)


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
    settings['train_pipeline'] = [_image_loader(stats, cache=bool(plan.tile)), *settings['train_pipeline']]
    settings['test_pipeline'] = [_image_loader(stats, cache=False), *settings['test_pipeline']]
    if plan.tile:
        settings['tile_size'] = plan.tile
    comment = (
        'How images are loaded, resized and augmented. '
        'Remove RandomFlip if mirroring an image changes its label, as it does for text and road signs.'
    )
    return section(comment, **settings)


def _dataset(stats: DatasetStats, plan: Plan, split: str) -> Settings:
    """Return the config of a split's dataset, which joins several datasets if the split has several sources."""
    common = dict(type=FORMATS[stats.format].dataset, data_root=Name('data_root'), metainfo=Name('metainfo'))
    task_arguments = task_of_model(plan.model).dataset_options(stats)
    split_arguments: Settings
    if split == 'train':
        split_arguments = dict(pipeline=Name('train_pipeline'))
    else:
        split_arguments = dict(pipeline=Name('test_pipeline'), test_mode=True)
    if len(stats.splits[split]) > _MAX_SERIALISED_DATASETS:
        split_arguments['serialize_data'] = False

    datasets = []
    for source_arguments in stats.splits[split]:
        datasets.append({**common, **task_arguments, **source_arguments, **split_arguments})
    dataset = datasets[0]
    if len(datasets) > 1:
        dataset = dict(type='ConcatDataset', datasets=datasets)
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
    test_loader: Settings | Name = Name('val_dataloader')
    if 'test' in stats.splits:
        test_loader = dict(num_workers=_NUM_WORKERS, dataset=_dataset(stats, plan, 'test'))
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
