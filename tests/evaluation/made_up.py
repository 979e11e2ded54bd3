"""Made-up predictions on drawn images, from which reports are built without a model."""

import cv2
import numpy as np

from plgvit_mm.evaluation.class_report import ImageConfusion
from plgvit_mm.evaluation.coco import ImageDetections


def photo(path, height=60, width=200):
    cv2.imwrite(str(path), np.full((height, width, 3), 90, np.uint8))
    return str(path)


def square(left, top=0, side=10):
    return [left, top, left + side, top + side]


def detected(path, objects, detections, size=(60, 200)):
    """Objects are (box, label) or (box, label, is_crowd), and detections are (box, label, score)."""
    truth = [dict(bbox=box, bbox_label=label, ignore_flag=int(any(crowd))) for box, label, *crowd in objects]
    detections = sorted(detections, key=lambda detection: -detection[2])
    boxes = np.array([box for box, _, _ in detections], np.float32).reshape(-1, 4)
    labels = np.array([label for _, label, _ in detections], int)
    scores = np.array([score for _, _, score in detections], np.float32)
    return ImageDetections(path, size, truth, boxes, scores, labels)


def random_detections(path, seed, class_count=3, object_count=12):
    """Objects of all sizes and a crowd, with detections that make every kind of mistake."""
    rng = np.random.default_rng(seed)
    objects = []
    detections = []
    for index in range(object_count):
        box = square(*rng.uniform(0, 400, 2), side=rng.choice([20, 60, 120]))
        label = int(rng.integers(class_count))
        objects.append((box, label, index == 5))
        for _ in range(rng.choice([0, 1, 1, 1, 2])):
            shift = rng.normal(0, (box[2] - box[0]) * rng.choice([0.03, 0.03, 0.2]), 2)
            guess = label if rng.random() < 0.8 else int(rng.integers(class_count))
            detections.append((np.add(box, np.tile(shift, 2)), guess, rng.random()))
    detections.append((square(*rng.uniform(0, 400, 2), side=30), 0, rng.random()))
    return detected(path, objects, detections, size=(520, 520))


def classified(path, true_label, predicted_label, score=0.5):
    return ImageConfusion(path, np.array([[true_label, predicted_label, 1]]), score)


def segmented(path, wrong_columns):
    """The left half is class 0 and the right half class 1. The model gives class 1 to too many columns."""
    truth = np.zeros((60, 200), int)
    truth[:, 100:] = 1
    prediction = truth.copy()
    prediction[:, 100 - wrong_columns :] = 1
    return ImageConfusion.of_maps(path, truth, prediction, 2)
