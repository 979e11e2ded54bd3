"""The result of a detector."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...data.object_masks import RLE, CroppedMask
from ...pictures import Canvas
from ..result import JsonDict, Result


@dataclass(eq=False)
class Detections(Result):
    """The objects in one image, sorted by score with the highest first.

    Attributes:
        boxes: An ``(N, 4)`` array of x1, y1, x2 and y2.
        scores: An ``(N,)`` array of scores from 0 to 1. The segments of a panoptic model have no score, and get NaN.
        labels: An ``(N,)`` array of indices into ``classes``.
        runs: Each object's mask in COCO's run-length encoding, or ``None`` if the model predicts no masks.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    runs: list[RLE] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def names(self) -> list[str]:
        """The class name of each object."""
        return [self.classes[label] for label in self.labels]

    @property
    def masks(self) -> np.ndarray | None:
        """The masks as an ``(N, H, W)`` boolean array, or ``None`` if the model predicts no masks.

        The array is built on each use. For a large image, ``runs`` needs far less memory.
        """
        if self.runs is None:
            return None
        height, width = self.image.shape[:2]
        masks = np.zeros((len(self), height, width), bool)
        for index, encoded_mask in enumerate(self.runs):
            cropped = CroppedMask.decode(encoded_mask)
            x1, y1, x2, y2 = cropped.box
            masks[index, y1:y2, x1:x2] = cropped.pixels
        return masks

    def select(self, indices: np.ndarray) -> 'Detections':
        """Return a result that has only the objects with these indices."""
        runs = None if self.runs is None else [self.runs[index] for index in indices]
        return replace(
            self, boxes=self.boxes[indices], scores=self.scores[indices], labels=self.labels[indices], runs=runs
        )

    def count_by_label(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.classes))

    def instances(self) -> list[dict[str, Any]]:
        """Return the objects as the ``instances`` of a dataset's record, which the label formats can write."""
        instances = []
        for index in range(len(self)):
            instance = dict(
                bbox=self.boxes[index].tolist(),
                bbox_label=int(self.labels[index]),
                score=float(self.scores[index]),
                mask=self.runs[index] if self.runs else None,
            )
            instances.append(instance)
        return instances

    def _prediction_as_json(self) -> JsonDict:
        objects = []
        for instance in self.instances():
            entry = self._label_as_json(instance['bbox_label'])
            entry['score'] = None if math.isnan(instance['score']) else round(instance['score'], 4)
            entry['box'] = [round(coordinate, 2) for coordinate in instance['bbox']]
            if instance['mask']:
                entry['mask'] = instance['mask']
            objects.append(entry)
        return dict(objects=objects)

    def paint(self, canvas: Canvas) -> None:
        if self.runs:
            for label, encoded_mask in zip(self.labels, self.runs, strict=True):
                cropped = CroppedMask.decode(encoded_mask)
                canvas.tint(cropped.pixels, canvas.colours[label], cropped.left, cropped.top)
        has_scores = not np.isnan(self.scores).any()
        canvas.instances(self.boxes, self.labels, self.scores if has_scores else None)
        canvas.legend(self.labels)
