"""AGAR's scores: AP at two limits on detections, and the error of the colony count."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.registry import METRICS

from .coco import Scored, score
from .instances import DetectionMetric


@METRICS.register_module()
class AGARMetric(DetectionMetric):
    """AP in percent, ``count_MAE`` in colonies, and ``count_sMAPE`` in percent.

    sMAPE is the mean over plates of ``|found - true| / (found + true)``, with no factor 2. A plate
    where both are 0 adds 0.

    Args:
        limits: ``AP@100`` takes a plate's best 100 detections, as MMDetection's defaults do.
            ``AP@1000`` takes enough for the fullest plate.
        count_threshold: A detection counts as a colony from this score.
    """

    default_prefix = 'agar'

    def __init__(self, limits: Sequence[int] = (100, 1000), count_threshold: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limits, self.count_threshold = limits, count_threshold

    def compute_metrics(self, results: list[Scored]) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for limit in self.limits:
            figures, by_class = score([plate.best(limit) for plate in results], len(self.classes), limit)
            self.log_classes(f'AP@{limit}', [100 * value for value in by_class])
            metrics |= {f'{name}@{limit}': 100 * value for name, value in figures.items() if name.startswith('AP')}
        true = np.array([len(plate.truth) for plate in results])
        found = np.array([(plate.scores >= self.count_threshold).sum() for plate in results])
        error = abs(found - true)
        metrics['count_MAE'] = float(error.mean())
        metrics['count_sMAPE'] = float(100 * (error / np.maximum(found + true, 1)).mean())
        return metrics
