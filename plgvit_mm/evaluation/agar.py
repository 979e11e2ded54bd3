"""AGAR's metrics: AP with two limits on detections, and the error in the number of colonies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.registry import METRICS

from .coco import ImageDetections, evaluate_coco
from .instances import DetectionMetric


@METRICS.register_module()
class AGARMetric(DetectionMetric):
    """AP in percent, ``count_MAE`` in colonies, and ``count_sMAPE`` in percent.

    sMAPE is the mean over all plates of ``|predicted - true| / (predicted + true)``, with no factor of 2. A plate on
    which both counts are 0 contributes 0.

    Args:
        limits: The limits on a plate's detections. ``AP@100`` uses the best 100, as MMDetection does by default.
            ``AP@1000`` uses enough for the fullest plate.
        count_threshold: The lowest score at which a detection is counted as a colony.
    """

    default_prefix = 'agar'

    def __init__(self, limits: Sequence[int] = (100, 1000), count_threshold: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limits = limits
        self.count_threshold = count_threshold

    def compute_metrics(self, results: list[ImageDetections]) -> dict[str, float]:
        """Return the AP metrics at each limit and the two count errors, and log the AP of each class."""
        metrics = {}
        for limit in self.limits:
            plates = [plate.top(limit) for plate in results]
            tables = evaluate_coco(plates, len(self.classes), limit)
            self.log_by_class(f'AP@{limit}', 100 * tables.ap_by_class())
            for name, value in tables.summary().items():
                if name.startswith('AP'):
                    metrics[f'{name}@{limit}'] = 100 * value

        true_counts = np.array([len(plate.truth) for plate in results])
        predicted_counts = np.array([np.count_nonzero(plate.scores >= self.count_threshold) for plate in results])
        errors = np.abs(predicted_counts - true_counts)
        relative_errors = errors / np.maximum(predicted_counts + true_counts, 1)
        metrics['count_MAE'] = float(errors.mean())
        metrics['count_sMAPE'] = float(100 * relative_errors.mean())
        return metrics
