"""The test report of a detector."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import counted
from .bootstrap import image_weights, resampled_ap
from .box_outcomes import MATCH_IOU, POOR_BOX_IOU, box_outcomes
from .coco import IOU_50, IOU_75, ImageDetections
from .coco_matching import ANY_SIZE, IOU_THRESHOLDS, Truth, interpolated_precision, match_by_class
from .counting import CountingRule
from .matching import DEFAULT_THRESHOLD
from .outcomes import (
    BACKGROUND,
    DUPLICATE,
    KINDS,
    MISSED,
    NONE,
    POOR_BOX,
    RIGHT,
    WRONG_CLASS,
    at_step,
    class_columns,
    class_rows,
    confusion_entries,
    confusion_matrix,
    ratio,
)
from .page_pictures import photo_url
from .report import (
    PageContent,
    Report,
    Row,
    Step,
    confident_score,
    curve_row,
    most_likely,
    shared_names,
    stored_resamples,
)

_MAX_DETECTIONS_IN_PAGE = 500_000  # With more, the page leaves out the lowest thresholds.
_NOT_FOUND_PHRASES = {WRONG_CLASS: 'with the wrong class', POOR_BOX: 'with a poor box', MISSED: 'missed'}
_PICTURE_SIDE = 800
_PICTURE_SIDE_FOR_SMALL_OBJECTS = 1400
_SMALL_OBJECT = 0.04  # of the image's long side


class _AveragePrecision(NamedTuple):
    resampled: np.ndarray  # the mean over the classes, by IoU threshold and draw
    by_class: np.ndarray  # by IoU threshold and class
    curves: dict[int, Row]  # by class


def box_report(images: Sequence[ImageDetections], meta: Mapping[str, Any]) -> Report:
    """Build the report of a detector.

    Args:
        images: The ground truth and the detections of each image.
        meta: The ``classes``. It may also have ``score_thr``, ``max_dets``, a ``counting_rule``, the images'
            ``value_range``, their ``data_root``, and ``scored_labels`` if only some classes count.
    """
    if meta.get('scored_labels') is not None:
        images = [_with_only(image, set(meta['scored_labels'])) for image in images]
    names = meta['classes']
    files = shared_names([image.path for image in images], meta.get('data_root'))
    max_dets = meta.get('max_dets', 100)
    threshold = meta.get('score_thr')
    threshold_source = 'which validation chose'
    if threshold is None:
        threshold = DEFAULT_THRESHOLD
        threshold_source = 'the default'

    # AP takes a box for each class that an object may have. All else counts an object once, as a prediction does.
    rule = meta.get('counting_rule', CountingRule())
    counted_images = [rule.apply(image) for image in images]
    thresholds = _thresholds_to_offer(counted_images, threshold)
    chosen_step = thresholds.tolist().index(threshold)
    outcomes_by_image = [box_outcomes(image, thresholds) for image in counted_images]
    for index, image_outcomes in enumerate(outcomes_by_image):
        image_outcomes['image'] = index
    outcomes = np.concatenate(outcomes_by_image)
    chosen = at_step(outcomes, chosen_step)
    tallies = _tally(outcomes, len(thresholds), len(images))
    tally = tallies[chosen_step]

    weights = image_weights(len(images))
    ap = _average_precision(images, weights, len(names), max_dets, 'bbox')
    figures = {}
    columns = class_columns(chosen, len(names), 'objects')
    if _have_masks(images):
        mask_ap = _average_precision(images, weights, len(names), max_dets, 'segm')
        figures['mask AP'] = mask_ap.resampled.mean(axis=0)
        columns['mask AP'] = mask_ap.by_class.mean(axis=0)
    figures.update(AP=ap.resampled.mean(axis=0), AP50=ap.resampled[IOU_50], AP75=ap.resampled[IOU_75])
    columns.update(AP=ap.by_class.mean(axis=0), AP50=ap.by_class[IOU_50])
    figures.update(_figures_at_threshold(tally, weights))

    steps = []
    for step_threshold, step_tally in zip(thresholds.tolist(), tallies, strict=True):
        steps.append(Step.of(step_threshold, _reading(step_tally), _figures_at_threshold(step_tally, weights)))
    headline = Step.of(threshold, _reading(tally), figures)

    def picture_of(index: int) -> Row:
        return _picture(counted_images[index], outcomes_by_image[index], meta.get('value_range'))

    mistakes = tally[:, WRONG_CLASS:].sum(axis=1)
    worst = [index for index in np.argsort(-mistakes, kind='stable') if mistakes[index]]
    true_counts, predicted_counts = _counts(tally)
    return Report(
        task='detection',
        reading=headline.reading,
        summary=dict(headline.summary, threshold=threshold),
        intervals=headline.intervals,
        resamples=stored_resamples(figures),
        method=(
            f"AP follows COCO's rules, with up to {max_dets:,} detections per class and image. The other figures count "
            f'the boxes that the model reports at the threshold. It uses {threshold:.4g}, {threshold_source}. IoU is '
            f'the area that two boxes share, divided by the area that they cover. A right box needs an IoU of '
            f'{MATCH_IOU}, and a poor box {POOR_BOX_IOU}. Crowds, and the boxes inside them, are not counted.'
        ),
        classes=class_rows(names, columns),
        errors=dict(zip(KINDS[WRONG_CLASS:], tally.sum(axis=0)[WRONG_CLASS:].tolist(), strict=True)),
        confusions=confusion_entries(chosen, names),
        confusion=confusion_matrix(chosen, len(names), has_boxes=True),
        curves={names[label]: curve for label, curve in ap.curves.items()},
        counts=[
            dict(file=file, true=int(true), predicted=int(predicted))
            for file, true, predicted in zip(files, true_counts, predicted_counts, strict=True)
        ],
        unit='objects in an image',
        images=[
            _image_row(file, at_step(rows, chosen_step)) for file, rows in zip(files, outcomes_by_image, strict=True)
        ],
        worst=[dict(file=files[index], note=_describe(tally[index])) for index in worst],
        suspects=_suspects(counted_images, files, names, chosen),
        page=PageContent(outcomes, steps, chosen_step, picture_of),
    )


def _with_only(image: ImageDetections, labels: set[int]) -> ImageDetections:
    """Leave out the objects and the detections of all other classes."""
    kept = np.flatnonzero(np.isin(image.labels, list(labels)))
    return replace(
        image,
        truth=[instance for instance in image.truth if instance['bbox_label'] in labels],
        boxes=image.boxes[kept],
        scores=image.scores[kept],
        labels=image.labels[kept],
        masks=None if image.masks is None else [image.masks[index] for index in kept],
    )


def _have_masks(images: Sequence[ImageDetections]) -> bool:
    """Return whether all detections and all objects have masks."""
    for image in images:
        if len(image.masks or ()) != len(image.scores) or not all(instance.get('mask') for instance in image.truth):
            return False
    return any(image.masks is not None for image in images)


def _thresholds_to_offer(images: Sequence[ImageDetections], chosen: float) -> np.ndarray:
    """Return the thresholds of the page's control: every hundredth, and the model's own."""
    thresholds = np.arange(1, 100) / 100
    scores = np.sort(np.concatenate([image.scores for image in images]))
    if len(scores) > _MAX_DETECTIONS_IN_PAGE:
        thresholds = thresholds[thresholds >= min(scores[-_MAX_DETECTIONS_IN_PAGE], chosen)]
    return np.union1d(thresholds, [chosen])


def _tally(outcomes: np.ndarray, step_count: int, image_count: int) -> np.ndarray:
    """Count the outcomes by step, image and kind."""
    changes = np.zeros((step_count + 1, image_count, len(KINDS)), np.int32)
    np.add.at(changes, (outcomes['first_step'], outcomes['image'], outcomes['kind']), 1)
    np.add.at(changes, (outcomes['last_step'] + 1, outcomes['image'], outcomes['kind']), -1)
    return changes[:-1].cumsum(axis=0, dtype=np.int32)


def _counts(tally: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the predicted number of objects in each image."""
    true = tally[:, [RIGHT, WRONG_CLASS, POOR_BOX, MISSED]].sum(axis=1)
    predicted = tally[:, [RIGHT, WRONG_CLASS, POOR_BOX, DUPLICATE, BACKGROUND]].sum(axis=1)
    return true, predicted


def _figures_at_threshold(tally: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return the resampled figures that follow from the number of outcomes by image and kind."""
    true, predicted = _counts(tally)
    right = weights @ tally[:, RIGHT]
    return {
        'precision': ratio(right, weights @ predicted),
        'recall': ratio(right, weights @ true),
        'count error': weights @ np.abs(predicted - true) / len(tally),
        'count bias': weights @ (predicted - true) / len(tally),
    }


def _average_precision(
    images: Sequence[ImageDetections], weights: np.ndarray, class_count: int, max_dets: int, iou_type: str
) -> _AveragePrecision:
    total = np.zeros((len(IOU_THRESHOLDS), len(weights)))
    classes_present = np.zeros(len(weights))
    by_class = np.full((len(IOU_THRESHOLDS), class_count), np.nan)
    curves = {}
    for matches in match_by_class(images, max_dets, iou_type, [ANY_SIZE]):
        object_count = int(matches.object_counts.sum())
        if not object_count:
            continue
        ap = resampled_ap(matches, weights)
        total += np.nan_to_num(ap)
        classes_present += ~np.isnan(ap[IOU_50])
        by_class[:, matches.label] = ap[:, 0]
        precision = interpolated_precision(matches.is_right[0, IOU_50], matches.is_wrong[0, IOU_50], object_count)
        curves[matches.label] = curve_row(precision)
    return _AveragePrecision(ratio(total, classes_present), by_class, curves)


def _reading(tally: np.ndarray) -> str:
    """Say in plain words what the model finds, and how well it counts."""
    totals = tally.sum(axis=0).tolist()
    true, predicted = _counts(tally)
    false_boxes = counted(totals[DUPLICATE] + totals[BACKGROUND], 'false box')
    sentences = [f'The model finds {totals[RIGHT]:,} of {counted(true.sum(), "object")}, with {false_boxes}.']
    if totals[WRONG_CLASS] or totals[POOR_BOX]:
        kinds = [kind for kind in (WRONG_CLASS, POOR_BOX, MISSED) if totals[kind]]
        listing = ', '.join(f'{totals[kind]:,} {_NOT_FOUND_PHRASES[kind]}' for kind in kinds)
        sentences.append(f'The other objects: {listing}.')
    too_high = int(np.sum(predicted > true))
    sentences.append(
        f'Its count is too high in {counted(too_high, "image")}, too low in '
        f'{np.sum(predicted < true):,} and exact in {np.sum(predicted == true):,}.'
    )
    return ' '.join(sentences)


def _describe(count_by_kind: np.ndarray) -> str:
    """Return a note such as ``'1 missed, 2 duplicate'``."""
    kinds = [kind for kind in np.flatnonzero(count_by_kind) if kind != RIGHT]
    return ', '.join(f'{count_by_kind[kind]} {KINDS[kind]}' for kind in kinds)


def _image_row(file: str, outcomes: np.ndarray) -> Row:
    mistakes = outcomes[outcomes['kind'] != RIGHT]
    not_found = mistakes['object'][mistakes['object'] != NONE]
    return dict(file=file, mistakes=len(mistakes), not_found=sorted(not_found.tolist()))


def _suspects(
    images: Sequence[ImageDetections], files: Sequence[str], names: Sequence[str], outcomes: np.ndarray
) -> list[Row]:
    """Return the confident detections that have no label, or a label of another class."""
    outcomes = outcomes[np.isin(outcomes['kind'], [RIGHT, WRONG_CLASS, BACKGROUND])]
    scores = np.array([images[image].scores[index] for image, index in outcomes[['image', 'detection']].tolist()])
    is_right = outcomes['kind'] == RIGHT
    is_suspect = ~is_right & (scores >= confident_score(scores[is_right]))
    suspects = []
    for outcome, score in zip(outcomes[is_suspect], scores[is_suspect].tolist(), strict=True):
        label = 'has no label' if outcome['kind'] == BACKGROUND else f'is labelled {names[outcome["true"]]}'
        note = f'The model sees {names[outcome["predicted"]]} with a score of {score:.2f}, but the object {label}.'
        box = images[outcome['image']].boxes[outcome['detection']]
        suspects.append(dict(file=files[outcome['image']], note=note, score=score, box=_rounded(box, 1)))
    return most_likely(suspects)


def _rounded(values: np.ndarray, digits: int) -> list:
    return values.astype(float).round(digits).tolist()


def _picture(image: ImageDetections, outcomes: np.ndarray, value_range: Sequence[float] | None) -> Row:
    """Return the photo and the boxes, which the page draws in the colours of their outcomes."""
    truth = Truth.of(image)
    side = _PICTURE_SIDE
    if len(truth.boxes) and np.median(truth.boxes[:, 2:] - truth.boxes[:, :2]) < _SMALL_OBJECT * max(image.size):
        side = _PICTURE_SIDE_FOR_SMALL_OBJECTS
    shown = image.top(outcomes['detection'].max(initial=NONE) + 1)
    return dict(
        photo=photo_url(image.path, value_range, side),
        size=[int(length) for length in image.size],
        objects=_rounded(truth.boxes, 1),
        crowds=np.flatnonzero(truth.is_crowd).tolist(),
        detections=_rounded(shown.boxes, 1),
        scores=_rounded(shown.scores, 3),
    )
