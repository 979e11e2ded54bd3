"""A survey and a plan as the text of a config. Users' names and paths enter it only through :func:`source`."""

import textwrap
from typing import Any

from ..files import inert
from ..models.arch import ARCHS
from .discover import TITLES
from .plan import Plan
from .survey import DATASET_OF, Survey

_BASES = dict(
    faster_rcnn='faster_rcnn_plgvit_t_1x',
    retinanet='retinanet_plgvit_t_1x',
    mask_rcnn='mask_rcnn_plgvit_t_1x',
    upernet='upernet_plgvit_{}_160k',
    classifier='plgvit_{}_in1k',
)
_LEARNING_RATES = dict(detection=2e-4, instances=2e-4, segmentation=2e-4, classification=3e-4)
_BEST = dict(detection='coco/bbox_mAP', instances='coco/segm_mAP', segmentation='mIoU', classification='accuracy/top1')
_WIDTH = 116


class Name(str):
    """A variable of the config."""


def source(value: Any) -> str:
    if isinstance(value, dict):
        return f'dict({", ".join(f"{key}={source(item)}" for key, item in value.items())})'
    if isinstance(value, (list, tuple)):
        items = ', '.join(map(source, value))
        return f'[{items}]' if isinstance(value, list) else f'({items}{"," * (len(value) == 1)})'
    return value if isinstance(value, Name) else inert(repr(value))


def _lines(start: str, value: Any, end: str = '') -> list[str]:
    """``start`` and the value, with an item a line where they do not fit on one."""
    line = f'{start}{source(value)}{end}'
    if len(line) <= _WIDTH or not isinstance(value, (dict, list, tuple)):
        return [line]
    indent = ' ' * (len(start) - len(start.lstrip()))
    opening, closing = {dict: ('dict(', ')'), list: ('[', ']'), tuple: ('(', ')')}[type(value)]
    items = [(f'{key}=', item) for key, item in value.items()] if isinstance(value, dict) else [('', v) for v in value]
    inner = [text for key, item in items for text in _lines(f'{indent}    {key}', item, ',')]
    if isinstance(value, tuple):  # plain values: as many on a line as fit
        rows = inner[:1]
        for text in inner[1:]:
            rows[-1:] = [f'{rows[-1]} {text.strip()}'] if len(rows[-1]) + len(text) <= _WIDTH else [rows[-1], text]
        inner = rows
    return [start + opening, *inner, indent + closing + end]


def _section(comment: str, **settings: Any) -> str:
    lines = [f'# {line}' for line in textwrap.wrap(comment, _WIDTH - 2)]
    return '\n'.join(lines + [line for key, value in settings.items() for line in _lines(f'{key} = ', value)])


def _step(kind: str, **arguments: Any) -> dict[str, Any]:
    return dict(type=kind, **arguments)


def _crop(found: Survey, plan: Plan) -> tuple[int, int]:
    side = min(512, max(32, plan.image_size * found.size[0] // found.size[1] // 32 * 32))
    return side, side


def _pipelines(found: Survey, plan: Plan) -> dict[str, Any]:
    side, load, flip = plan.image_size, _step('LoadImageFromFile'), _step('RandomFlip', prob=0.5)
    if plan.task == 'classification':
        train = [_step('RandomResizedCrop', scale=side, crop_ratio_range=(0.4, 1.0)), flip, _step('PackInputs')]
        test = [_step('ResizeEdge', scale=side, edge='short'), _step('CenterCrop', crop_size=side), _step('PackInputs')]
        return dict(train_pipeline=[load, *train], test_pipeline=[load, *test])
    resize = _step('Resize', scale=(side, side), keep_ratio=True)
    if plan.task == 'segmentation':
        labels, pack = _step('LoadIndexMask'), _step('PackSegInputs')
        zoom = _step('RandomResize', scale=(side, side), ratio_range=(0.75, 1.5), keep_ratio=True)
        augment = [zoom, _step('RandomCrop', crop_size=_crop(found, plan)), flip, _step('PhotoMetricDistortion')]
        pipelines = dict(train_pipeline=[load, labels, *augment, pack], test_pipeline=[load, resize, labels, pack])
        return dict(pipelines, tta_pipeline=None)  # the inherited one has ADE20K's scales
    labels = _step('LoadAnnotations', with_bbox=True, **({'with_mask': True} if plan.task == 'instances' else {}))
    zoom = _step('RandomResize', scale=(side, side), ratio_range=(0.7, 1.1), keep_ratio=True)
    keys = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances')
    return dict(
        train_pipeline=[load, labels, zoom, flip, _step('PackDetInputs')],
        test_pipeline=[load, resize, labels, _step('PackDetInputs', meta_keys=keys)],
    )


def _data(found: Survey, plan: Plan) -> dict[str, Any]:
    shared = _step(DATASET_OF[found.format], data_root=Name('data_root'), metainfo=Name('metainfo'))
    shared |= dict(with_mask=True) if plan.task == 'instances' else {}
    shared |= dict(ignore_values=tuple(found.ignore_values)) if plan.task == 'segmentation' else {}

    def dataset(split: str) -> dict[str, Any]:
        use: dict[str, Any] = dict(pipeline=Name('train_pipeline' if split == 'train' else 'test_pipeline'))
        use |= {} if split == 'train' else dict(test_mode=True)
        parts = [{**shared, **arguments, **use} for arguments in found.splits[split]]
        return dict(_delete_=True, **(parts[0] if len(parts) == 1 else _step('ConcatDataset', datasets=parts)))

    at_once = dict(classification=64, segmentation=8).get(plan.task, 4 if plan.image_size <= 800 else 2)
    train: dict[str, Any] = dict(batch_size=min(plan.batch, at_once), num_workers=2)
    train |= dict(sampler=_step('DefaultSampler'), drop_last=True) if plan.task == 'segmentation' else {}
    return dict(
        train_dataloader=dict(train, dataset=dataset('train')),
        val_dataloader=dict(num_workers=2, dataset=dataset('val')),
        test_dataloader=dict(num_workers=2, dataset=dataset('test'))
        if 'test' in found.splits
        else Name('val_dataloader'),
    )


def _model(found: Survey, plan: Plan) -> dict[str, Any]:
    classes = dict(num_classes=Name("len(metainfo['classes'])"))
    if plan.task == 'classification':
        # Mixup and CutMix pay only over ImageNet's long schedule.
        return dict(model=dict(head=classes, train_cfg=None), data_preprocessor=classes, val_evaluator=dict(topk=1))
    if plan.task == 'segmentation':
        crop = dict(size=_crop(found, plan))
        heads = dict(decode_head=classes, auxiliary_head=classes)
        return dict(model=dict(data_preprocessor=crop, **heads), val_evaluator=_step('IoUMetric'))
    heads = dict(bbox_head=classes, **(dict(mask_head=classes) if plan.task == 'instances' else {}))
    model: dict[str, Any] = heads if plan.model == 'retinanet' else dict(roi_head=heads)
    metric = dict(_delete_=True, type='InstanceMetric', metric=['bbox', 'segm'] if len(heads) > 1 else 'bbox')
    if plan.arch != 'tiny':
        widths = [ARCHS[plan.arch]['embed_dims'] * 2**stage for stage in range(plan.model == 'retinanet', 4)]
        model |= dict(backbone=dict(arch=plan.arch), neck=dict(in_channels=widths))
    if found.most_objects > 70:  # the inherited limit is 100 an image
        metric['max_dets'] = limit = -(-3 * found.most_objects // 200) * 100
        proposals = dict(nms_pre=max(1000, 6 * limit), max_per_img=max(1000, 6 * limit))
        two_stage = dict(rpn=proposals, rcnn=dict(max_per_img=limit))
        model['test_cfg'] = dict(nms_pre=10 * limit, max_per_img=limit) if plan.model == 'retinanet' else two_stage
    return dict(model=model, val_evaluator=metric)


def _schedule(plan: Plan) -> dict[str, Any]:
    interval, segmenting = max(1, plan.epochs // 10), plan.task == 'segmentation'
    loop = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=plan.epochs, val_interval=interval)
    checkpoint = dict(by_epoch=True, interval=interval, max_keep_ckpts=2, save_best=_BEST[plan.task], rule='greater')
    return dict(
        total_batch_size=plan.batch,
        train_cfg=loop,
        optim_wrapper=dict(optimizer=dict(lr=_LEARNING_RATES[plan.task])),
        param_scheduler=[
            _step('LinearLR', start_factor=0.01, by_epoch=False, end=min(500, max(2, plan.steps // 20))),
            _step('CosineAnnealingLR', by_epoch=True, convert_to_iter_based=True),
        ],
        default_hooks=dict(checkpoint=checkpoint, logger=dict(interval=10, log_metric_by_epoch=True)),
        **(dict(log_processor=dict(by_epoch=True)) if segmenting else {}),
    )


def config_text(found: Survey, plan: Plan) -> str:
    counts = ', '.join(f'{count:,} {split}' for split, count in found.images.items())
    metainfo: dict[str, Any] = dict(classes=tuple(found.classes))
    metainfo |= dict(mask_values=tuple(found.mask_values)) if found.mask_values else {}
    sections = [
        _section(
            f'Written by `plgvit init` for {TITLES[found.format]}: {counts} images.',
            _base_=f'plgvit_mm::{_BASES[plan.model].format(plan.arch[0])}.py',
        ),
        _section('If the data moves, edit this or pass --data-root.', data_root=str(found.root), metainfo=metainfo),
        _section(
            'Remove RandomFlip if a mirrored image would have another label, as text and road signs do.',
            **_pipelines(found, plan),
        ),
        _section(
            'batch_size is the most images in one pass. Lower it if memory runs out: the result stays the same.'
            if plan.task != 'segmentation'
            else 'batch_size is the most images in one pass. Lower it if memory runs out, but not below 2.',
            **_data(found, plan),
        ),
        _section('The heads follow the classes above.', **_model(found, plan), test_evaluator=Name('val_evaluator')),
        _section(f'{plan.steps:,} steps, on any number of GPUs. The cosine follows max_epochs.', **_schedule(plan)),
    ]
    return '\n\n'.join(sections) + '\n'
