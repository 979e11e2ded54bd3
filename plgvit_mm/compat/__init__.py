"""Workarounds for upstream defects: a module each, which names the defect and acts only where it exists.

They change objects in memory, never an installed file. Each is imported, and so applied, right
after the upstream module that it mends.
"""

from .deferred import import_after

__all__ = ['import_after', 'install']

_WORKAROUNDS = (
    ('mmengine.config', 'config_scheme'),
    ('mmengine.hooks.logger_hook', 'metrics_file'),
    ('mmengine.runner.checkpoint', 'safe_loading'),
    ('mmcv.utils.ext_loader', 'missing_extension'),
    ('mmcv.ops.roi_align', 'roi_align'),
    ('mmcv.ops.focal_loss', 'focal_loss'),
    ('mmpretrain.utils.dependency', 'new_transformers'),
    ('mmdet.datasets.api_wrappers.coco_api', 'category_order'),
    ('mmdet.evaluation.metrics.coco_metric', 'classwise_order'),
    ('mmdet.evaluation.metrics.coco_metric', 'no_detections'),
    ('mmdet.structures.mask.structures', 'mask_targets'),
    ('mmdet.models.roi_heads.roi_extractors.single_level_roi_extractor', 'bfloat16_rois'),
)


def install() -> None:
    for upstream, workaround in _WORKAROUNDS:
        import_after(upstream, f'{__name__}.{workaround}')
