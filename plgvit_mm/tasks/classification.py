"""Classification: one class for each image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import UserError
from ..pictures import Canvas
from .base import CLASSES, InitDefaults, Plan, Settings, mirror_steps, step
from .result import JsonDict, Result
from .task import Metadata, Task

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict
    from mmpretrain.structures import DataSample

    from ..data.discovery.stats import DatasetStats
    from ..evaluation.class_report import ImageConfusion
    from ..evaluation.report import Report

_TOP_CLASSES = 5  # how many classes to_dict lists


@dataclass(eq=False)
class Classification(Result):
    """The class of one image.

    Attributes:
        scores: The probability of each of ``classes``.
    """

    scores: np.ndarray

    @property
    def label(self) -> int:
        """The index of the most probable class."""
        return int(self.scores.argmax())

    @property
    def name(self) -> str:
        """The name of the most probable class."""
        return self.classes[self.label]

    @property
    def score(self) -> float:
        """The probability of the most probable class."""
        return float(self.scores[self.label])

    def count_by_label(self) -> np.ndarray:
        return np.bincount([self.label], minlength=len(self.classes))

    def _prediction_as_json(self) -> JsonDict:
        top = []
        for label in np.argsort(-self.scores, kind='stable')[:_TOP_CLASSES]:
            score = round(float(self.scores[label]), 4)
            top.append(dict(self._label_as_json(label), score=score))
        return dict(top[0], top=top)

    def paint(self, canvas: Canvas) -> None:
        canvas.caption(f'{self.name} {self.score:.2f}', self.label)


class ClassificationDefaults(InitDefaults):
    """What ``plgvit init`` chooses for a classifier."""

    models = dict(classifier='plgvit_t_in1k')
    rate = 1e-3
    batches = (16, 64)

    def image_size(self, stats: 'DatasetStats', lightweight: bool) -> int:
        short_side = stats.size[0]
        smallest = 96 if lightweight else 64
        return min(max(short_side, smallest), 224)

    def pipelines(self, stats: 'DatasetStats', plan: Plan) -> Settings:
        if plan.tile:
            raise UserError('--tile is for detectors and segmenters.')
        # What decides the class can be anywhere, so the whole image is squeezed into a square.
        resize = step('Resize', scale=(plan.image_size, plan.image_size))
        train_pipeline = [
            resize,
            step('RandomResizedCrop', scale=plan.image_size, crop_ratio_range=(0.7, 1.0)),
            *mirror_steps(plan),
            step('PackInputs'),
        ]
        test_pipeline = [resize, step('PackInputs')]
        return dict(train_pipeline=train_pipeline, test_pipeline=test_pipeline)

    def images_a_pass(self, plan: Plan) -> int:
        return 64

    def channels(self, model: str, backbone_channels: list[int], head_channels: int) -> Settings:
        return dict(head=dict(in_channels=backbone_channels[3]))

    def heads(self, stats: 'DatasetStats', plan: Plan, head_channels: int) -> Settings:
        # The inherited train_cfg has Mixup and CutMix, which help only in a schedule as long as ImageNet's.
        model = dict(head=dict(num_classes=CLASSES), train_cfg=None)
        return dict(model=model, data_preprocessor=dict(num_classes=CLASSES), val_evaluator=dict(topk=1))


class ClassificationTask(ClassificationDefaults, Task[Classification, 'ImageConfusion']):
    """Image classification with MMPreTrain's heads."""

    name = 'classification'
    scope = 'mmpretrain'
    result_type = Classification
    unit = 'Images'
    best = 'accuracy/top1'
    visualiser = 'UniversalVisualizer'
    picture_hook = 'VisualizationHook'
    paper_shape = (224, 224)

    def result_from_sample(
        self, sample: 'DataSample', image: np.ndarray, meta: Metadata, threshold: float
    ) -> Classification:
        return Classification(image, meta['classes'], sample.pred_score.float().cpu().numpy())

    def result_from_outputs(
        self,
        outputs: Mapping[str, np.ndarray],
        image: np.ndarray,
        input_size: tuple[int, int],
        meta: Metadata,
        threshold: float,
    ) -> Classification:
        return Classification(image, meta['classes'], outputs['scores'][0])

    def set_prediction(self, sample: 'DataSample', result: Classification) -> None:
        sample.set_pred_score(result.scores)
        sample.set_pred_label(result.label)

    def paint_labels(self, image: np.ndarray, sample: 'DataSample', classes: Sequence[str]) -> Canvas:
        canvas = Canvas(image, classes, (224, 224))
        if 'gt_label' in sample:
            for label in sample.gt_label.tolist():
                canvas.caption(classes[label], label)
        return canvas

    def set_pictures(self, cfg: 'Config', hook: 'ConfigDict', folder: str | None) -> None:
        hook.update(enable=True, interval=1, out_dir=folder)

    def set_output(self, cfg: 'Config', evaluators: list['ConfigDict'], out: str) -> None:
        if not out.endswith(('.pkl', '.pickle')):
            raise UserError(f'--out {out}: the name must end in .pkl.')
        cfg.test_evaluator = [*evaluators, dict(type='DumpResults', out_file_path=out)]

    def observe(
        self, sample: 'DataSample', item: Mapping[str, Any], classes: Sequence[str], with_masks: bool
    ) -> 'ImageConfusion | None':
        from ..evaluation.class_report import ImageConfusion

        if 'gt_label' not in sample or len(sample.gt_label) != 1:
            return None
        score, label = sample.pred_score.max(0)
        pairs = np.array([[int(sample.gt_label), int(label), 1]])  # true label, predicted label, count
        return ImageConfusion(item['img_path'], pairs, float(score))

    def report(self, observations: list['ImageConfusion'], meta: Metadata) -> 'Report':
        from ..evaluation.class_report import image_report

        return image_report(observations, meta)
