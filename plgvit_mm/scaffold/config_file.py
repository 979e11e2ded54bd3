"""A survey and a plan as the text of a config."""

from ..data.discover import TITLES
from ..data.survey import DATASET_OF, Survey
from ..tasks import BY_NAME
from ..tasks.base import Name, Plan, Settings, step
from .backbones import HEAD_CHANNELS, backbone_settings, merged
from .formatting import section
from .schedule import schedule
from .start import Start

_CACHED = 1000  # megabytes of decoded images, for each loader that cuts tiles


def _pipelines(found: Survey, plan: Plan) -> Settings:
    settings, scaled = BY_NAME[plan.task].pipelines(found, plan), dict[str, object]()
    if found.value_range:
        scaled['value_range'] = found.value_range
    for key, options in (
        ('train_pipeline', scaled | (dict(cache=_CACHED) if plan.tile else {})),
        ('test_pipeline', scaled),
    ):
        settings[key] = [step('LoadImage', **options) if options else step('LoadImageFromFile'), *settings[key]]
    return settings | (dict(tile_size=plan.tile) if plan.tile else {})


def _data(found: Survey, plan: Plan) -> Settings:
    task = BY_NAME[plan.task]
    shared = step(DATASET_OF[found.format], data_root=Name('data_root'), metainfo=Name('metainfo'))

    def dataset(split: str) -> Settings:
        use: Settings = dict(pipeline=Name('train_pipeline' if split == 'train' else 'test_pipeline'))
        use |= {} if split == 'train' else dict(test_mode=True)
        # To serialise a dataset, MMEngine first collects all garbage, which takes up to a second.
        use |= dict(serialize_data=False) if len(found.splits[split]) > 3 else {}
        parts = [{**shared, **task.dataset_options(found), **arguments, **use} for arguments in found.splits[split]]
        whole = parts[0] if len(parts) == 1 else step('ConcatDataset', datasets=parts)
        if split == 'train' and plan.repeats > 1:
            whole = step('RepeatDataset', times=plan.repeats, dataset=whole)
        return dict(_delete_=True, **whole)

    train: Settings = dict(batch_size=min(plan.batch, task.images_a_pass(plan)), num_workers=2)
    train |= dict(sampler=step('DefaultSampler'), drop_last=True) if task.whole_batches else {}
    test = dict(num_workers=2, dataset=dataset('test')) if 'test' in found.splits else Name('val_dataloader')
    return dict(
        train_dataloader=dict(train, dataset=dataset('train')),
        val_dataloader=dict(num_workers=2, dataset=dataset('val')),
        test_dataloader=test,
    )


def _model(found: Survey, plan: Plan, start: Start) -> Settings:
    heads = BY_NAME[plan.task].heads(found, plan, HEAD_CHANNELS[start.size])
    settings = merged(backbone_settings(start, plan.model), heads)
    return dict(settings, test_evaluator=Name('val_evaluator'))


def _starting_weights(start: Start) -> list[str]:
    """Return the section that loads a whole model. A backbone's weights are in its ``init_cfg`` instead."""
    if not start.whole_model:
        return []
    comment = (
        'Training starts from this whole model, and each class that it knows keeps what it learned. '
        '`plgvit train --pretrained` and `--from` replace it.'
    )
    return [section(comment, load_from=start.weights)]


def config_text(found: Survey, plan: Plan, start: Start) -> str:
    """Return the source of the config."""
    counts = ', '.join(f'{count:,} {split}' for split, count in found.images.items())
    metainfo: Settings = dict(classes=tuple(found.classes))
    metainfo |= dict(mask_values=tuple(found.mask_values)) if found.mask_values else {}
    task = BY_NAME[plan.task]
    sections = [
        section(
            f'Written by `plgvit init` for {TITLES[found.format]}: {counts} images.',
            _base_=f'plgvit_mm::{task.models[plan.model]}.py',
        ),
        section('If the data moves, edit this or pass --data-root.', data_root=str(found.root), metainfo=metainfo),
        section(
            'Remove RandomFlip if a mirrored image would have another label, as text and road signs do.',
            **_pipelines(found, plan),
        ),
        section(
            'batch_size is the most images in one pass. Lower it if memory runs out'
            + ', but not below 2' * task.whole_batches
            + ': a step still takes total_batch_size images.',
            **_data(found, plan),
        ),
        section('The heads follow the classes above.', **_model(found, plan, start)),
        *_starting_weights(start),
        section(f'{plan.steps:,} steps, on any number of GPUs. The cosine follows max_epochs.', **schedule(plan)),
    ]
    return '\n\n'.join(sections) + '\n'
