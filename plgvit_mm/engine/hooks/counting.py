"""Makes a detector's validations and tests count every object, and chooses its score threshold."""

from collections.abc import MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

from mmengine.hooks import Hook
from mmengine.runner import BaseLoop

from ...checkpoints.fitting import bare
from ...config.loading import scoring_tile_size
from ...evaluation.counting import CountingRule, choose_counting_threshold
from ...evaluation.instances import InstanceMetric, limit_for
from ...evaluation.run_summary import COUNT_ERROR, COUNT_THRESHOLD, MEAN_COUNT
from ...tasks.detection.settings import DetectorSettings, raise_object_limit, raise_proposal_limit, read_settings

if TYPE_CHECKING:
    from ..runner import PLGViTRunner

_PROPOSALS_PER_DETECTION = 3


def _settings_of(runner: 'PLGViTRunner') -> DetectorSettings:
    model = bare(runner.model)
    if hasattr(model, 'backend'):  # an exported model
        return model.backend.detector
    classes = (runner.visualizer.dataset_meta or {}).get('classes') or ()
    return read_settings(getattr(model, 'test_cfg', None), list(classes))


def counting_rule_of(runner: 'PLGViTRunner') -> CountingRule:
    """Return the rule by which the Runner's detector counts each object once."""
    return _settings_of(runner).rule


def choose_threshold(runner: 'PLGViTRunner', summaries: Sequence[Any], metrics: dict[str, float] | None) -> None:
    """Set ``runner.score_thr`` from a validation's detections, and add it and its count error to the metrics."""
    score = choose_counting_threshold(summaries, counting_rule_of(runner))
    runner.score_thr = score.threshold if score else None
    if score and metrics is not None:
        metrics[COUNT_THRESHOLD] = score.threshold
        metrics[COUNT_ERROR] = score.error
        metrics[MEAN_COUNT] = score.mean_count


def _most_objects(dataset: Any) -> int:
    if not hasattr(dataset, 'get_data_info'):
        return 0
    counts = (len(dataset.get_data_info(index).get('instances', ())) for index in range(len(dataset)))
    return max(counts, default=0)


def _raise_limits(runner: 'PLGViTRunner', limit: int) -> None:
    """Raise the limits in the model and in each of its heads, which have their own copies."""
    proposals = _PROPOSALS_PER_DETECTION * limit
    for name, module in bare(runner.model).named_modules():
        test_cfg = getattr(module, 'test_cfg', None)
        if not isinstance(test_cfg, MutableMapping):
            continue
        raise_object_limit(test_cfg, limit)
        rpn_cfg = test_cfg if name == 'rpn_head' else test_cfg.get('rpn')
        if rpn_cfg and proposals > rpn_cfg.get('max_per_img', 0):
            raise_proposal_limit(rpn_cfg, proposals)


class DetectionLimitHook(Hook):
    """Lets a detector report as many objects as the labels have, or warns that it cannot.

    The limit is raised only for ``InstanceMetric``, which ``plgvit init`` writes. The other metrics follow the
    protocol of a benchmark, of which the limit is a part.
    """

    def __init__(self) -> None:
        self.checked_loops: list[BaseLoop] = []

    def before_val(self, runner: 'PLGViTRunner') -> None:
        self._fit_limit(runner, runner.val_loop)

    def before_test(self, runner: 'PLGViTRunner') -> None:
        self._fit_limit(runner, runner.test_loop)

    def _fit_limit(self, runner: 'PLGViTRunner', loop: BaseLoop) -> None:
        if loop in self.checked_loops:
            return
        self.checked_loops.append(loop)
        most_objects = _most_objects(loop.dataloader.dataset)
        if any(isinstance(metric, InstanceMetric) for metric in loop.evaluator.metrics):
            _raise_limits(runner, limit_for(most_objects))

        limit = _settings_of(runner).max_objects
        if limit and most_objects > limit and not scoring_tile_size(runner.cfg):
            runner.logger.warning(
                f'An image has {most_objects:,} labelled objects, but the model has a limit of about {limit:,}. '
                'That lowers its scores and counts. To find more, raise max_per_img in model.test_cfg.'
            )
