"""The interface that every runtime implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...tasks.result import Result
from ...tasks.task import Task


class Backend(ABC):
    """A trained model in one runtime, with its preprocessing.

    Attributes:
        kind: The model's task.
        classes: The name of each label.
        meta: What is known about the training data: ``classes`` and, where they apply, ``score_thr``, ``tile_size``,
            ``value_range`` and ``mask_values``.
    """

    def __init__(self, task: Task, meta: dict[str, Any]) -> None:
        self.kind = task
        self.meta = meta
        self.classes: list[str] = list(meta['classes'])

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
        return 0.0
