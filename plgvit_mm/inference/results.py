"""A model's prediction for one image as a record that JSON can hold, a picture and, for a segmenter, a mask."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine.predict import Predictor
from ..evaluation.coco import encode
from ..pictures import Canvas


@dataclass
class Result:
    record: dict[str, Any]
    picture: np.ndarray
    mask: np.ndarray | None = None


def _named(predictor: Predictor, label: int, **more: Any) -> dict[str, Any]:
    return dict(label=int(label), name=predictor.classes[label], **more)


def _detections(predictor: Predictor, sample: Any, canvas: Canvas, threshold: float) -> dict[str, Any]:
    found = sample.pred_instances
    order = found.scores.argsort(descending=True, stable=True)
    found = found[order[found.scores[order] >= threshold]].cpu().numpy()
    masks = found.get('masks')
    canvas.instances(found.bboxes, found.labels, found.scores, masks)
    objects = [
        _named(predictor, label, score=round(float(score), 4), box=[round(float(value), 2) for value in box])
        for label, score, box in zip(found.labels, found.scores, found.bboxes, strict=True)
    ]
    for entry, runs in zip(objects, () if masks is None else encode(masks), strict=False):
        entry['mask'] = runs
    return dict(objects=objects)


def _best_classes(predictor: Predictor, sample: Any, canvas: Canvas) -> dict[str, Any]:
    scores, labels = (values.tolist() for values in sample.pred_score.topk(min(5, len(predictor.classes))))
    best = [_named(predictor, label, score=round(score, 4)) for label, score in zip(labels, scores, strict=True)]
    canvas.caption(f'{best[0]["name"]} {scores[0]:.2f}', labels[0])
    return dict(best[0], top=best)


def predict(predictor: Predictor, image: np.ndarray, threshold: float) -> Result:
    sample, canvas = predictor(image), Canvas(image, predictor.classes)
    size = dict(width=image.shape[1], height=image.shape[0])
    if predictor.task == 'detection':
        return Result(size | _detections(predictor, sample, canvas, threshold), canvas.bgr())
    if predictor.task == 'classification':
        return Result(size | _best_classes(predictor, sample, canvas), canvas.bgr())
    labels = sample.pred_sem_seg.data[0].cpu().numpy()
    canvas.regions(labels)
    # The mask gets the values of the masks that the model was trained on.
    values = np.array(predictor.meta.get('mask_values') or range(len(predictor.classes)))
    counts = np.bincount(labels.ravel())
    regions = [_named(predictor, n, value=int(values[n]), pixels=int(counts[n])) for n in counts.nonzero()[0].tolist()]
    return Result(dict(size, regions=regions), canvas.bgr(), values.astype(np.min_scalar_type(values.max()))[labels])
