"""A class for each image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import UserError
from ..pictures import Canvas
from .base import CLASSES, Plan, Result, Settings, Task, step

if TYPE_CHECKING:
    from ..data.facts import Survey
    from .graphs import Graph


@dataclass(eq=False)
class Classification(Result):
    """``scores`` has the probability of each of ``classes``. ``label``, ``name`` and ``score`` are the best one's."""

    scores: np.ndarray

    @property
    def label(self) -> int:
        return int(self.scores.argmax())

    @property
    def name(self) -> str:
        return self.classes[self.label]

    @property
    def score(self) -> float:
        return float(self.scores[self.label])

    def amounts(self) -> np.ndarray:
        return np.bincount([self.label], minlength=len(self.classes))

    def _record(self) -> Settings:
        labels = np.argsort(-self.scores, kind='stable')[:5]
        best = [self._named(label, score=round(float(self.scores[label]), 4)) for label in labels]
        return dict(best[0], top=best)

    def paint(self, canvas: Canvas) -> None:
        canvas.caption(f'{self.name} {self.score:.2f}', self.label)


class ClassificationTask(Task):
    name, scope, unit = 'classification', 'mmpretrain', 'Images'
    models = dict(classifier='plgvit_t_in1k')
    best = 'accuracy/top1'
    rate = 1e-3
    visualiser, picture_hook = 'UniversalVisualizer', 'VisualizationHook'
    paper_shape = (224, 224)
    batches = (16, 64)

    def image_size(self, found: 'Survey', nano: bool) -> int:
        return min(max(found.size[0], 96 if nano else 64), 224)

    def pipelines(self, found: 'Survey', plan: Plan) -> Settings:
        if plan.tile:
            raise UserError('--tile is for detectors and segmenters.')
        side, pack = plan.image_size, step('PackInputs')
        crop = step('RandomResizedCrop', scale=side, crop_ratio_range=(0.4, 1.0))
        return dict(
            train_pipeline=[crop, step('RandomFlip', prob=0.5), pack],
            test_pipeline=[step('ResizeEdge', scale=side, edge='short'), step('CenterCrop', crop_size=side), pack],
        )

    def images_a_pass(self, plan: Plan) -> int:
        return 64

    def channels(self, model: str, backbone_channels: list[int], head_channels: int) -> Settings:
        return dict(head=dict(in_channels=backbone_channels[3]))

    def heads(self, found: 'Survey', plan: Plan, head_channels: int) -> Settings:
        # Mixup and CutMix, in train_cfg, pay only over ImageNet's long schedule.
        model = dict(head=dict(num_classes=CLASSES), train_cfg=None)
        return dict(model=model, data_preprocessor=dict(num_classes=CLASSES), val_evaluator=dict(topk=1))

    def result(self, sample: Any, image: np.ndarray, meta: Mapping[str, Any], threshold: float) -> Classification:
        return Classification(image, meta['classes'], sample.pred_score.float().cpu().numpy())

    def fill(self, sample: Any, result: Any) -> None:
        sample.set_pred_score(result.scores).set_pred_label(result.label)

    def paint_labels(self, image: np.ndarray, sample: Any, classes: Sequence[str]) -> Canvas:
        canvas = Canvas(image, classes, (224, 224))
        for label in sample.gt_label.tolist() if 'gt_label' in sample else ():
            canvas.caption(classes[label], label)
        return canvas

    def set_pictures(self, cfg: Any, hook: Settings, folder: str | None) -> None:
        hook.update(enable=True, interval=1, out_dir=folder)

    def set_output(self, cfg: Any, evaluators: list[Any], out: str) -> None:
        if not out.endswith(('.pkl', '.pickle')):
            raise UserError(f'--out {out}: the name must end in .pkl.')
        cfg.test_evaluator = [*evaluators, dict(type='DumpResults', out_file_path=out)]

    def observe(self, sample: Any, item: Mapping[str, Any], classes: Sequence[str], with_masks: bool) -> Any:
        from ..evaluation.class_report import Compared

        if 'gt_label' not in sample or len(sample.gt_label) != 1:
            return None
        score, label = sample.pred_score.max(0)
        return Compared(item['img_path'], np.array([[int(sample.gt_label), int(label), 1]]), float(score))

    def report(self, observed: list[Any], meta: Mapping[str, Any]) -> Any:
        from ..evaluation.class_report import image_report

        return image_report(observed, meta)

    def graph(self, model: Any, batched: bool = False) -> 'Graph':
        from .graphs import ClassifierGraph

        return ClassifierGraph(model)

    def compare(self, outputs: Sequence[np.ndarray], sample: Any) -> str:
        from .graphs import close

        return close(outputs[:1], [sample.pred_score[None]])

    def from_graph(self, outputs: Sequence[np.ndarray], image: np.ndarray, size: Any, meta: Any, low: float) -> Result:
        return Classification(image, meta['classes'], outputs[0])
