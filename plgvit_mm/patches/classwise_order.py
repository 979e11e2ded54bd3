"""pycocotools sorts the category ids, so the table of AP per class in ``CocoMetric`` is right only for sorted ids.

The metric needs the ids in the order of the labels only while it writes the predictions. This patch sorts them after.
"""

from collections.abc import Sequence
from typing import Any

from mmdet.evaluation.metrics.coco_metric import CocoMetric

from .table import Change

_upstream_results2json = CocoMetric.results2json


def results2json(self: CocoMetric, results: Sequence[dict[str, Any]], outfile_prefix: str) -> dict[str, str]:
    """Write the predictions with the ids in the order of the labels, and then sort the ids."""
    is_other_metric = type(self).compute_metrics is not CocoMetric.compute_metrics
    if is_other_metric or self._coco_api is None:
        return _upstream_results2json(self, results, outfile_prefix)

    self.cat_ids = self._coco_api.get_cat_ids(cat_names=self.dataset_meta['classes'])
    result_files = _upstream_results2json(self, results, outfile_prefix)
    self.cat_ids = sorted(category_id for category_id in self.cat_ids if category_id in self._coco_api.cats)
    return result_files


def list_changes() -> list[Change]:
    """Replace the method that writes the predictions."""
    return [(CocoMetric, 'results2json', results2json)]
