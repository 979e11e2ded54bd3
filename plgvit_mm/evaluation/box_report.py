"""The test report of a detector."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data.images import read_image
from ..pictures import Canvas
from .coco import IOU_50, CocoTables, ImageDetections, evaluate_coco
from .matching import DEFAULT_THRESHOLD, IGNORED, KINDS, RIGHT, WRONG_CLASS, Matches, match_detections
from .report import WORST_IMAGES, Curve, Report, Row, WorstImage, class_rows, ratio

_ERROR_KINDS = (*KINDS[IGNORED + 1 :], 'missed')
_PICTURE_SIDES = (540, 1080)  # the range of a picture's long side


def box_report(images: Sequence[ImageDetections], meta: Mapping[str, Any]) -> Report:
    """Build the report of a detector's boxes.

    Args:
        images: The ground truth and the detections of each image.
        meta: The ``classes``, and optionally ``score_thr``, ``max_dets`` and the images' ``value_range``.
    """
    names = meta['classes']
    max_dets = meta.get('max_dets', 100)
    threshold = meta.get('score_thr')
    threshold_source = 'chosen on the validation split'
    if threshold is None:
        threshold = DEFAULT_THRESHOLD
        threshold_source = 'the default'

    confusion = np.zeros((len(names) + 1, len(names) + 1), int)
    total_errors = Counter(dict.fromkeys(_ERROR_KINDS, 0))
    errors_by_image = []
    counts: list[Row] = []
    count_errors = []
    for image in images:
        matches = match_detections(image, threshold)
        _add_to_confusion(confusion, matches, image.labels)
        errors = _count_errors(matches)
        total_errors.update(errors)
        errors_by_image.append(errors)
        true_count = len(matches.object_labels)
        predicted_count = int(np.count_nonzero(matches.kinds != IGNORED))
        counts.append(dict(file=image.path, true=true_count, predicted=predicted_count))
        count_errors.append(abs(predicted_count - true_count))

    # The last row and the last column are the background.
    right = confusion.diagonal()[:-1]
    true = confusion.sum(axis=1)[:-1]
    predicted = confusion.sum(axis=0)[:-1]
    tables = evaluate_coco(images, len(names), max_dets)
    coco_metrics = tables.summary()
    summary = {
        'AP': coco_metrics['AP'],
        'AP50': coco_metrics['AP50'],
        'AP75': coco_metrics['AP75'],
        'precision': float(ratio(right.sum(), predicted.sum())),
        'recall': float(ratio(right.sum(), true.sum())),
        'count error': float(np.mean(count_errors)),
        'threshold': threshold,
    }
    columns = dict(
        objects=true,
        predicted=predicted,
        AP=tables.ap_by_class(),
        AP50=tables.ap_by_class(IOU_50),
        precision=ratio(right, predicted),
        recall=ratio(right, true),
    )
    method = (
        f'AP is the box AP of pycocotools, with up to {max_dets} detections per class and image. The other figures '
        f'count the detections with a score of {threshold:.3f} or more ({threshold_source}), matched at an IoU of 0.5. '
        'The count error is the mean absolute difference between the predicted and the true number of objects in an '
        'image.'
    )

    worst = _worst_indices(errors_by_image)
    return Report(
        summary=summary,
        method=method,
        classes=class_rows(names, columns),
        confusion=confusion.tolist(),
        errors=dict(total_errors),
        curves={names[label]: _curve(tables, label) for label in np.flatnonzero(true).tolist()},
        counts=counts,
        unit='objects in an image',
        worst=[WorstImage(file=images[index].path, note=_describe(errors_by_image[index])) for index in worst],
        pictures=[_draw_truth_and_prediction(images[index], meta, threshold) for index in worst],
    )


def _add_to_confusion(confusion: np.ndarray, matches: Matches, predicted_labels: np.ndarray) -> None:
    """Add one image to the confusion matrix, so that each object and each detection is counted once."""
    background = len(confusion) - 1
    is_counted = np.zeros(len(matches.object_labels), bool)
    # A right detection has the first claim on its object, even if a wrong one has a higher score.
    is_counted[matches.object_indices[matches.kinds == RIGHT]] = True
    for index, kind in enumerate(matches.kinds):
        if kind == IGNORED:
            continue
        object_index = matches.object_indices[index]
        true_label = background
        if kind == RIGHT or (kind == WRONG_CLASS and not is_counted[object_index]):
            true_label = matches.object_labels[object_index]
            is_counted[object_index] = True
        confusion[true_label, predicted_labels[index]] += 1
    for true_label in matches.object_labels[~is_counted]:
        confusion[true_label, background] += 1


def _count_errors(matches: Matches) -> Counter[str]:
    """Count an image's errors by kind. Kinds that do not occur are left out."""
    errors = Counter(KINDS[kind] for kind in matches.kinds if kind > IGNORED)
    missed = len(matches.object_labels) - int(np.count_nonzero(matches.kinds == RIGHT))
    if missed:
        errors['missed'] = missed
    return errors


def _worst_indices(errors_by_image: Sequence[Counter[str]]) -> list[int]:
    """Return the indices of the images with the most errors, the worst first."""
    with_errors = [index for index, errors in enumerate(errors_by_image) if errors]
    with_errors.sort(key=lambda index: -errors_by_image[index].total())
    return with_errors[:WORST_IMAGES]


def _describe(errors: Counter[str]) -> str:
    """Return a note such as ``'2 duplicate, 1 missed'``."""
    return ', '.join(f'{count} {kind}' for kind, count in errors.items())


def _curve(tables: CocoTables, label: int) -> Curve:
    """Return the precision-recall curve of one class."""
    precision = tables.precision_curve(label)
    recall = np.linspace(0, 1, len(precision)).round(2)
    return Curve(recall=recall.tolist(), precision=precision.tolist())


def _draw_truth_and_prediction(image: ImageDetections, meta: Mapping[str, Any], threshold: float) -> list[np.ndarray]:
    """Draw the ground truth on one copy of an image, and the detections on another."""
    photo = read_image(image.path, meta.get('value_range'))

    crowds = [instance for instance in image.truth if instance['ignore_flag']]
    objects = [instance for instance in image.truth if not instance['ignore_flag']]
    truth = Canvas(photo, meta['classes'], _PICTURE_SIDES)
    _draw_instances(truth, crowds, ignored=True)
    _draw_instances(truth, objects, ignored=False)
    truth.legend(instance['bbox_label'] for instance in objects)

    kept = image.scores >= threshold
    prediction = Canvas(photo, meta['classes'], _PICTURE_SIDES)
    prediction.instances(image.boxes[kept], image.labels[kept], image.scores[kept])
    prediction.legend(image.labels[kept])
    return [truth.bgr(), prediction.bgr()]


def _draw_instances(canvas: Canvas, instances: Sequence[Mapping[str, Any]], ignored: bool) -> None:
    """Draw the boxes of labelled instances."""
    boxes = np.array([instance['bbox'] for instance in instances]).reshape(-1, 4)
    labels = [instance['bbox_label'] for instance in instances]
    canvas.instances(boxes, labels, ignored=ignored)
