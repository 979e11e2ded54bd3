"""The interface that every task implements."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from ..pictures import Canvas
from .base import InitDefaults
from .result import Result

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict
    from mmengine.model import BaseModel
    from mmengine.structures import BaseDataElement

    from ..evaluation.report import Report

# What a model knows about its training data. It always has the key 'classes'.
Metadata = Mapping[str, Any]

ResultType = TypeVar('ResultType', bound=Result)
Observation = TypeVar('Observation')  # what a task keeps of each image for the report of a test


class Task(InitDefaults, Generic[ResultType, Observation]):
    """Everything that differs between tasks in predicting and testing.

    A *sample* is upstream's data sample, such as MMDetection's ``DetDataSample``. A *result* is our :class:`Result`.

    Attributes:
        name: The value of a config's key ``task``.
        scope: The upstream project that has the task's heads.
        result_type: The class of the task's results.
        thresholded: Whether a result is a list of objects, which depends on a score threshold.
        unit: What ``plgvit check`` counts for each class.
        best: The metric that chooses the best checkpoint.
        visualiser: Upstream's class that draws the predictions of a test.
        picture_hook: Upstream's hook that calls the visualiser.
        paper_shape: The height and width of the input at which the paper counts a model's operations.
    """

    name: ClassVar[str]
    scope: ClassVar[str]
    result_type: ClassVar[type[Result]]
    thresholded: ClassVar[bool] = False
    unit: ClassVar[str]
    best: ClassVar[str]
    visualiser: ClassVar[str]
    picture_hook: ClassVar[str]
    paper_shape: ClassVar[tuple[int, int]]

    # Predicting

    def predict_samples(self, model: 'BaseModel', batch: dict[str, Any]) -> list['BaseDataElement']:
        """Run the model's ``test_step`` on a batch.

        A task overrides this if upstream's step needs memory for every pixel of every object or class.
        """
        # During a validation by tiles, the instance's own test_step is the one that cuts the tiles, and calls this.
        return type(model).test_step(model, batch)

    @abstractmethod
    def result_from_sample(
        self, sample: 'BaseDataElement', image: np.ndarray, meta: Metadata, threshold: float
    ) -> ResultType:
        """Convert the prediction of a PyTorch model for ``image`` to a result."""

    @abstractmethod
    def result_from_outputs(
        self,
        outputs: Mapping[str, np.ndarray],
        image: np.ndarray,
        input_size: tuple[int, int],
        meta: Metadata,
        threshold: float,
    ) -> ResultType:
        """Convert the outputs of an exported model to a result.

        Args:
            outputs: The model's outputs by name, for a batch of one image.
            image: The original image.
            input_size: The height and width of the resized copy that the model got.
            meta: The metadata of the exported file.
            threshold: The lowest score of an object that is kept.
        """

    @abstractmethod
    def set_prediction(self, sample: 'BaseDataElement', result: ResultType) -> None:
        """Put a result into a sample, where upstream's metrics look for the prediction."""

    # Showing the training data

    @abstractmethod
    def paint_labels(self, image: np.ndarray, sample: 'BaseDataElement', classes: Sequence[str]) -> Canvas:
        """Draw the labels of a training sample on its image."""

    # Testing

    @abstractmethod
    def set_pictures(self, cfg: 'Config', hook: 'ConfigDict', folder: str | None) -> None:
        """Turn on upstream's visualisation hook in a config. It saves its pictures in ``folder``, if one is given."""

    @abstractmethod
    def set_output(self, cfg: 'Config', evaluators: list['ConfigDict'], out: str) -> None:
        """Change a config so that a test saves its predictions in ``out``."""

    @abstractmethod
    def observe(
        self, sample: 'BaseDataElement', item: Mapping[str, Any], classes: Sequence[str], with_masks: bool
    ) -> Observation | None:
        """Extract one image's predictions and ground truth for the report. Return ``None`` if it has no labels.

        Args:
            sample: The sample, with the model's prediction.
            item: The dataset's record of the image.
            classes: The name of each label.
            with_masks: Whether to keep the masks of predicted objects.
        """

    @abstractmethod
    def report(self, observations: list[Observation], meta: Metadata) -> 'Report':
        """Build the report of a test from what :meth:`observe` returned for each image."""
