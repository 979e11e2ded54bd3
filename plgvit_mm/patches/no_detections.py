"""``CocoMetric`` returns no metrics when a model detects nothing, which is common early in training. The AP is then 0.

Without this patch the log has no metrics, and ``save_best`` ends the run with a ``KeyError``.
"""

from typing import Any

from mmdet.evaluation.metrics.coco_metric import CocoMetric

from .table import Change

_DEFAULT_ITEMS = ('mAP', 'mAP_50', 'mAP_75', 'mAP_s', 'mAP_m', 'mAP_l')
_upstream_compute_metrics = CocoMetric.compute_metrics


def compute_metrics(self: CocoMetric, results: list[Any]) -> dict[str, float]:
    """Compute the COCO metrics, which are all 0 if there are no detections."""
    scores = _upstream_compute_metrics(self, results)
    if scores or self.format_only:
        return scores
    if any(len(prediction['labels']) for _, prediction in results):
        return scores

    zeros = {}
    for metric in self.metrics:
        if metric in ('bbox', 'segm'):
            for item in self.metric_items or _DEFAULT_ITEMS:
                zeros[f'{metric}_{item}'] = 0.0
    return zeros


def list_changes() -> list[Change]:
    """Replace the method that computes the metrics."""
    return [(CocoMetric, 'compute_metrics', compute_metrics)]
