"""Changes a model's config so that it is tested on a new folder, or on the test data of another config."""

import copy
from collections.abc import Mapping
from typing import Any

from mmengine.config import Config, ConfigDict

from ..config.loading import datasets_of, pipeline_for_predicting
from ..tasks import task_for

# These metrics take the labels from the dataset. A config's own may read a label file of the data it was made for.
_METRICS_BY_TASK: dict[str, dict[str, Any]] = dict(
    classification=dict(type='Accuracy', topk=1),
    segmentation=dict(type='IoUMetric'),
    detection=dict(type='InstanceMetric', metric='bbox'),
    instances=dict(type='InstanceMetric', metric=['bbox', 'segm']),
)
_DETECTION_META_KEYS = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances')


def use_dataset(cfg: Config, dataset: Mapping[str, Any]) -> None:
    """Make a config test on one of our own datasets, whose config lacks only a pipeline."""
    task = task_for(cfg).name
    pipeline = _for_folder_labels(pipeline_for_predicting(cfg), task)
    loader = cfg.get('test_dataloader') or cfg.val_dataloader
    cfg.test_dataloader = dict(
        batch_size=loader.get('batch_size', 1),
        num_workers=loader.get('num_workers', 0),
        sampler=dict(type='DefaultSampler', shuffle=False),
        dataset=dict(dataset, pipeline=pipeline),
    )
    if 'collate_fn' in loader:
        cfg.test_dataloader.collate_fn = loader.collate_fn
    if cfg.get('tta_pipeline'):
        cfg.tta_pipeline = _for_folder_labels(cfg.tta_pipeline, task)
    cfg.test_evaluator = dict(_METRICS_BY_TASK[task])
    cfg.setdefault('test_cfg', {})


def _for_folder_labels(steps: Any, task: str) -> Any:
    """Copy a pipeline, with the steps that load and pack the labels as our own datasets need them."""
    if isinstance(steps, (list, tuple)):
        return [_for_folder_labels(step, task) for step in steps]
    step = dict(steps)
    if step.get('type') == 'LoadAnnotations':
        return dict(type='LoadIndexMask') if task == 'segmentation' else dict(type='LoadAnnotations', with_bbox=True)
    if step.get('type') == 'PackDetInputs':
        step['meta_keys'] = tuple(dict.fromkeys([*step.get('meta_keys', ()), *_DETECTION_META_KEYS]))
    if 'transforms' in step:  # a wrapper, such as TestTimeAug
        step['transforms'] = _for_folder_labels(step['transforms'], task)
    return step


def use_test_data_of(cfg: Config, other: Config) -> None:
    """Make a config test on the same data as another, whose model has the same classes. It keeps its own resizing."""
    own_pipeline = pipeline_for_predicting(cfg)
    other_pipeline = pipeline_for_predicting(other)
    pipeline = [step for step in own_pipeline[:-1] if not _loads_labels(step)]
    pipeline += [step for step in other_pipeline[:-1] if _loads_labels(step)]
    pipeline.append(other_pipeline[-1])  # It packs what the other config's metrics need.

    cfg.test_dataloader = copy.deepcopy(other.test_dataloader)
    cfg.test_evaluator = copy.deepcopy(other.test_evaluator)
    for dataset in datasets_of(cfg, 'test'):
        dataset.pipeline = pipeline


def _loads_labels(step: ConfigDict) -> bool:
    return step['type'] in ('LoadAnnotations', 'LoadIndexMask')
