"""The interface that every runtime implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...tasks.detection.settings import read_settings
from ...tasks.result import Result
from ...tasks.task import Task


class Backend(ABC):
    """A trained model in one runtime, with its preprocessing. Several threads may predict with it at once.

    Attributes:
        kind: The model's task.
        classes: The name of each label.
        meta: What is known about the training data: ``classes`` and, where they apply, ``score_thr``, ``tile_size``,
            ``value_range`` and ``mask_values``.
        detector: How a detector counts, from the ``test_cfg`` of its model.
    """

    def __init__(self, task: Task, meta: dict[str, Any], test_cfg: Mapping[str, Any] | None = None) -> None:
        self.kind = task
        self.meta = meta
        self.classes: list[str] = list(meta['classes'])
        self.detector = read_settings(test_cfg, self.classes)

    @abstractmethod
    def predict(self, images: Sequence[np.ndarray], threshold: float, zoom: float = 1.0) -> list[Result]:
        """Return a result for each image.

        Args:
            images: BGR images of any sizes.
            threshold: The lowest score of a detection.
            zoom: A factor on the size to which the test pipeline resizes an image.
        """

    def scoring_threshold(self) -> float:
        """Return the score threshold for validation and tests, whose metrics need the weak detections too."""
        return self.detector.min_score
