"""BDD100K's official detection metrics, and its submission format."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log
from mmengine.registry import METRICS

from ..data.formats.bdd100k import CLASSES, HEIGHT, WIDTH, read_frames
from ..errors import UserError, abridged
from ..files import write_text
from .coco import CocoTables, ImageDetections, evaluate_coco
from .instances import DetectionMetric


def write_submission(path: str | Path, images: Sequence[ImageDetections], classes: Sequence[str]) -> None:
    """Write the detections of some images to a JSON file in BDD100K's format."""
    frames = []
    label_id = 0
    for image in images:
        entries = []
        for box, score, label in zip(image.boxes.tolist(), image.scores, image.labels, strict=True):
            x1, y1, x2, y2 = box
            box2d = dict(x1=x1, y1=y1, x2=x2 - 1, y2=y2 - 1)  # In the file, x2 and y2 are the last pixels inside.
            entries.append(dict(id=str(label_id), category=classes[label], score=float(score), box2d=box2d))
            label_id += 1
        frames.append(dict(name=Path(image.path).name, labels=entries))
    write_text(path, json.dumps(frames))


def read_submission(labels: str | Path, predictions: str | Path) -> list[ImageDetections]:
    """Read a label file and a file of predictions, and return both for each labelled frame.

    A frame that is missing from the predictions has no detections.
    """
    true_frames = read_frames(labels)
    predicted_frames = read_frames(predictions)
    unknown = [name for name in predicted_frames if name not in true_frames]
    if unknown:
        raise UserError(f'{predictions}: the frames {abridged(unknown)} are not in {labels}.')

    images = []
    for name in sorted(true_frames):
        detections = predicted_frames.get(name, [])
        if any('score' not in detection for detection in detections):
            raise UserError(f'{predictions}: frame {name}: a box has no score.')
        detections = sorted(detections, key=lambda detection: -detection['score'])
        image = ImageDetections(
            path=name,
            size=(HEIGHT, WIDTH),
            truth=true_frames[name],
            boxes=np.array([detection['bbox'] for detection in detections]),
            scores=np.array([detection['score'] for detection in detections]),
            labels=np.array([detection['bbox_label'] for detection in detections]),
        )
        images.append(image)
    return images


def score_submission(labels: str | Path, predictions: str | Path) -> dict[str, float]:
    """Return the twelve official metrics, in percent, for a label file and a file of predictions."""
    images = read_submission(labels, predictions)
    return _summary_in_percent(evaluate_coco(images, len(CLASSES)))


def _summary_in_percent(tables: CocoTables) -> dict[str, float]:
    return {name: 100 * value for name, value in tables.summary().items()}


@METRICS.register_module()
class BDD100KMetric(DetectionMetric):
    """BDD100K's twelve official metrics, in percent.

    Args:
        submission: A JSON file to write the predictions to, in the official format.
    """

    default_prefix = 'bdd100k'

    def __init__(self, submission: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.submission = submission

    def compute_metrics(self, results: list[ImageDetections]) -> dict[str, float]:
        """Write the submission if one is wanted, and return the metrics. A split with no labels has no metrics."""
        if self.submission:
            write_submission(self.submission, results, self.classes)
            print_log(f'Wrote the submission to {self.submission}.', 'current')
        if not any(image.truth for image in results):
            print_log('This split has no labels, so there is nothing to score.', 'current')
            return {}
        images = sorted(results, key=lambda image: image.path)
        tables = evaluate_coco(images, len(self.classes))
        self.log_by_class('AP', 100 * tables.ap_by_class())
        return _summary_in_percent(tables)
