"""The results of a comparison, and which differences between them are too small to trust."""

import math
import statistics
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import stats

from ...evaluation.bootstrap import CONFIDENCE, interval, is_beyond_noise


@dataclass(frozen=True)
class BackboneResult:
    """The results of one backbone, over all seeds.

    Attributes:
        name: The backbone's name, as it was given.
        start_weights: The weights that it started from, or ``None`` if it was trained from scratch.
        scores: The main score of each seed, in percent.
        metrics: All scores of each seed, as the evaluator gives them.
        checkpoints: The scored checkpoint of each seed.
        training_seconds: The time of one seed's training steps, without validation.
        latency_ms: The time to predict one decoded image.
        parameters: The number of parameters in the whole model.
        resamples: The mean score on the images as they are, and then on each random draw of them. It is empty for a
            score that the test's report does not have.
    """

    name: str
    start_weights: str | None
    scores: list[float]
    metrics: list[dict[str, float]]
    checkpoints: list[Path]
    training_seconds: float
    latency_ms: float
    parameters: int
    resamples: list[float] = field(default_factory=list, repr=False)

    @property
    def score(self) -> float:
        """The mean score over the seeds, in percent."""
        return statistics.mean(self.scores)

    @property
    def interval(self) -> list[float]:
        """The two ends of the score's 95% bootstrap interval over the images. They are NaN if there is none."""
        return interval(self.resamples)


@dataclass(frozen=True)
class Comparison:
    """What :func:`plgvit_mm.compare` returns.

    Attributes:
        results: One entry for each backbone, in the order that was given.
        metric: The name of the main score, such as ``'box AP'``.
        steps: The number of training steps of each run.
        split: ``'test'``, or ``'val'`` if the dataset has no separate test split.
        images: The number of scored images.
        chosen_on_scored_images: Whether the scored images also chose each run's best checkpoint.
        hardware: The hardware that measured the latency.
        work_dir: The folder with the runs, ``comparison.csv`` and ``comparison.png``.
    """

    results: list[BackboneResult]
    metric: str
    steps: int
    split: str
    images: int
    chosen_on_scored_images: bool
    hardware: str
    work_dir: Path

    @property
    def seeds(self) -> int:
        """The number of runs of each backbone."""
        return len(self.results[0].scores)

    @property
    def best(self) -> BackboneResult:
        """The backbone with the highest mean score."""
        return max(self.results, key=lambda result: result.score)

    @property
    def margin(self) -> float | None:
        """The difference between two mean scores, in points, up to which it may be noise. ``None`` with one seed.

        It is the half-width of Student's 95% interval for a difference. Two or three seeds say little about one
        backbone's variance, so the variance is pooled over all backbones. The margin is never less than the weight of
        one scored image, because seeds can agree by chance on a small split.
        """
        if self.seeds < 2:
            return None
        variance = statistics.mean(statistics.variance(result.scores) for result in self.results)
        standard_error = math.sqrt(2 * variance / self.seeds)
        degrees_of_freedom = len(self.results) * (self.seeds - 1)
        t_value = float(stats.t.ppf((1 + CONFIDENCE) / 2, degrees_of_freedom))
        one_image = 100 / self.images
        return max(t_value * standard_error, one_image)

    def gap_interval(self, result: BackboneResult) -> list[float]:
        """Return the 95% bootstrap interval of a backbone's score minus the best one, over the images."""
        return interval(np.subtract(result.resamples, self.best.resamples))

    def verdict(self, result: BackboneResult) -> str:
        """Say how a backbone stands to the best: ``'highest'``, ``'lower'``, ``'too close'`` or ``'unknown'``."""
        if result is self.best:
            return 'highest'
        margin = self.margin
        if margin is None:
            return 'unknown'
        if result.resamples and not is_beyond_noise(np.subtract(result.resamples, self.best.resamples), self.images):
            return 'too close'
        gap = self.best.score - result.score
        # Evaluators round their scores, so a gap of exactly one image can come out a little larger than it is.
        if gap > margin and not math.isclose(gap, margin, rel_tol=1e-3):
            return 'lower'
        return 'too close'
