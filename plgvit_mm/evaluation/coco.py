"""pycocotools on labels and predictions in memory, with any limit on detections."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


@dataclass(frozen=True)
class Scored:
    """An image's labels, as its dataset gives them, and its detections, best first."""

    path: str
    size: tuple[int, int]
    truth: Sequence[Mapping[str, Any]]
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    masks: list[Any] | None = None

    def best(self, count: int) -> 'Scored':
        masks = self.masks and self.masks[:count]
        return replace(
            self, boxes=self.boxes[:count], scores=self.scores[:count], labels=self.labels[:count], masks=masks
        )


def encode(masks: np.ndarray) -> list[dict[str, Any]]:
    """``(N, H, W)`` masks as COCO's run lengths, which JSON can hold."""
    runs = [rle.encode(np.asfortranarray(mask, np.uint8)) for mask in masks]
    return [dict(size=list(run['size']), counts=run['counts'].decode()) for run in runs]


def _entry(image: int, box: Sequence[float], label: int, **more: Any) -> dict[str, Any]:
    x1, y1, x2, y2 = map(float, box)
    entry = dict(image_id=image, category_id=int(label), bbox=[x1, y1, x2 - x1, y2 - y1], area=(x2 - x1) * (y2 - y1))
    return {**entry, 'iscrowd': 0, **{key: value for key, value in more.items() if value is not None}}


def _index(images: Sequence[Scored], classes: int, entries: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    coco.dataset = dict(
        images=[dict(id=index, height=image.size[0], width=image.size[1]) for index, image in enumerate(images)],
        categories=[dict(id=label) for label in range(classes)],
        annotations=[dict(entry, id=index) for index, entry in enumerate(entries, 1)],  # id 0 means "no match"
    )
    coco.createIndex()
    return coco


def _mean(values: np.ndarray) -> float:
    values = values[values > -1]
    return float(values.mean()) if values.size else float('nan')


def score(
    images: Sequence[Scored], classes: int, limit: int = 100, kind: str = 'bbox'
) -> tuple[dict[str, float], list[float]]:
    """COCO's twelve figures and each class's AP, from 0 to 1. One that no label bears on is NaN.

    ``limit`` is the most detections of a class in an image that count. pycocotools' own summary
    knows only 100.
    """
    truth, found = [], []
    for index, image in enumerate(images):
        for item in image.truth:
            more = dict(iscrowd=item['ignore_flag'], area=item.get('area'), segmentation=item.get('mask'))
            truth.append(_entry(index, item['bbox'], item['bbox_label'], **more))
        for rank, (box, confidence, label) in enumerate(zip(image.boxes, image.scores, image.labels, strict=True)):
            mask = image.masks[rank] if kind == 'segm' and image.masks else None
            area = None if mask is None else float(rle.area(mask))
            found.append(_entry(index, box, label, score=float(confidence), segmentation=mask, area=area))
    with redirect_stdout(io.StringIO()):
        judge = COCOeval(_index(images, classes, truth), _index(images, classes, found), kind)
        judge.params.maxDets = [1, 10, limit]
        judge.evaluate()
        judge.accumulate()
    precision = judge.eval['precision'][..., -1]  # IoU, recall, class, size
    recall = judge.eval['recall']  # IoU, class, size, limit
    figures = {
        'AP': precision[..., 0],
        'AP50': precision[0, ..., 0],
        'AP75': precision[5, ..., 0],
        **{f'AP{size}': precision[..., index] for index, size in enumerate('sml', 1)},
        **{f'AR{count}': recall[..., 0, index] for index, count in enumerate((1, 10, limit))},
        **{f'AR{size}': recall[..., index, -1] for index, size in enumerate('sml', 1)},
    }
    by_class = [_mean(precision[:, :, label, 0]) for label in range(classes)]
    return {name: _mean(values) for name, values in figures.items()}, by_class
