"""The test reports of a classifier and of a segmenter. One gives a class to each image, and one to each pixel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from scipy import sparse

from ..errors import counted
from ..pictures import default_palette
from .bootstrap import image_weights
from .coco_matching import indices_by_value, interpolated_precision
from .measures import format_share
from .outcomes import (
    NONE,
    OUTCOME,
    RIGHT,
    WRONG_CLASS,
    class_columns,
    class_rows,
    confusion_entries,
    confusion_matrix,
    ratio,
    total_by,
)
from .page_pictures import overlay_url, photo_url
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

_MAP_SIDE = 540
_PICTURE_SIDES = dict(images=480, pixels=800)
_WRONG_PIXEL_COLOUR = (255, 0, 170)  # as --wrong-class in report.css
# A segmenter's label is doubted if it lacks a class that the model sees in a large area, and is mostly right about.
_SUSPECT_AREA = 0.02
_SUSPECT_PRECISION = 0.7


@dataclass(frozen=True)
class ImageConfusion:
    """The true and the predicted classes of one image.

    Attributes:
        path: The image file.
        pairs: Rows of a true label, a predicted label, and how often that pair occurs. A classifier has one row.
        score: A classifier's score for its prediction.
        maps: A segmenter's true and predicted label maps. They are shrunk and encoded as PNG, to save memory.
    """

    path: str
    pairs: np.ndarray
    score: float = 0.0
    maps: Sequence[np.ndarray] = ()

    @classmethod
    def of_maps(cls, path: str, truth: np.ndarray, prediction: np.ndarray, class_count: int) -> 'ImageConfusion':
        """Compare two label maps. Pixels whose true label is not a class are ignored."""
        is_labelled = truth < class_count
        # One number stands for each pair of labels, so that bincount can count the pairs.
        pair_codes = truth[is_labelled].astype(int) * class_count + prediction[is_labelled]
        counts = np.bincount(pair_codes)
        present_codes = np.flatnonzero(counts)
        true_labels, predicted_labels = np.divmod(present_codes, class_count)
        pairs = np.column_stack([true_labels, predicted_labels, counts[present_codes]])

        stride = max(1, max(truth.shape) // _MAP_SIDE)
        maps = []
        for label_map in (truth, prediction):
            _, png = cv2.imencode('.png', label_map[::stride, ::stride].astype(np.uint16))
            maps.append(png)
        return cls(path, pairs, maps=maps)


def image_report(images: Sequence[ImageConfusion], meta: Mapping[str, Any]) -> Report:
    """Build the report of a classifier.

    Args:
        images: The true and the predicted class of each image.
        meta: The ``classes``. It may also have the images' ``value_range``, their ``data_root``, and ``scored_labels``
            if only some classes count.
    """
    names = meta['classes']
    images = [image for image in _with_scored_labels(images, meta) if len(image.pairs)]
    report = _confusion_report(images, meta, 'classification', 'images')
    outcomes = report.page.outcomes
    scores = np.array([image.score for image in images])
    is_right = outcomes['kind'] == RIGHT

    # A class's curve follows the images that were given that class, from the highest score down.
    by_score = np.argsort(-scores, kind='stable')
    for label, ranks in indices_by_value(outcomes['predicted'][by_score]).items():
        if report.classes[label]['images']:
            hits = is_right[by_score[ranks]]
            precision = interpolated_precision(hits, ~hits, report.classes[label]['images'])
            report.curves[names[label]] = curve_row(precision)

    confident = confident_score(scores[is_right])
    suspects = []
    for index in by_score[~is_right[by_score]].tolist():
        file = report.images[index]['file']
        true, predicted = (names[label] for label in images[index].pairs[0, :2])
        note = f'The model sees {predicted} with a score of {scores[index]:.2f}, but the image is labelled {true}.'
        report.worst.append(dict(file=file, note=note))
        if scores[index] >= confident:
            suspects.append(dict(file=file, note=note, score=images[index].score))
    report.suspects = most_likely(suspects)
    for row, image in zip(report.images, images, strict=True):
        row['score'] = round(image.score, 4)
    return report


def pixel_report(images: Sequence[ImageConfusion], meta: Mapping[str, Any]) -> Report:
    """Build the report of a segmenter. It takes the arguments of :func:`image_report`."""
    images = _with_scored_labels(images, meta)
    report = _confusion_report(images, meta, 'segmentation', 'pixels')
    pixels = total_by(report.page.outcomes, 'image', len(images))
    wrong_shares = np.array([row['mistakes'] for row in report.images]) / np.maximum(pixels, 1)
    for index in np.argsort(-wrong_shares, kind='stable')[: np.count_nonzero(wrong_shares)]:
        note = f'{format_share(wrong_shares[index])} of the pixels are wrong'
        report.worst.append(dict(file=report.images[index]['file'], note=note))

    suspects = []
    for image, row in zip(images, report.images, strict=True):
        suspects += _unlabelled_regions(image, row['file'], report.classes)
    report.suspects = most_likely(suspects)
    return report


def _with_scored_labels(images: Sequence[ImageConfusion], meta: Mapping[str, Any]) -> Sequence[ImageConfusion]:
    if meta.get('scored_labels') is None:
        return images
    return [replace(image, pairs=image.pairs[np.isin(image.pairs[:, 0], meta['scored_labels'])]) for image in images]


def _outcomes(images: Sequence[ImageConfusion]) -> np.ndarray:
    true, predicted, counts = np.concatenate([image.pairs for image in images]).T
    outcomes = np.zeros(len(counts), OUTCOME)
    outcomes['image'] = np.repeat(np.arange(len(images)), [len(image.pairs) for image in images])
    outcomes['kind'] = np.where(true == predicted, RIGHT, WRONG_CLASS)
    outcomes['true'] = true
    outcomes['predicted'] = predicted
    outcomes['count'] = counts
    outcomes['object'] = NONE
    outcomes['detection'] = NONE
    return outcomes


def _resampled_iou(outcomes: np.ndarray, weights: np.ndarray, class_count: int) -> np.ndarray:
    """Return the IoU by draw and class."""

    def by_draw_and_class(rows: np.ndarray, column: str) -> np.ndarray:
        shape = (weights.shape[1], class_count)
        return weights @ sparse.csr_matrix((rows['count'].astype(float), (rows['image'], rows[column])), shape)

    right = by_draw_and_class(outcomes[outcomes['kind'] == RIGHT], 'true')
    return ratio(right, by_draw_and_class(outcomes, 'true') + by_draw_and_class(outcomes, 'predicted') - right)


def _confusion_report(images: Sequence[ImageConfusion], meta: Mapping[str, Any], task: str, unit: str) -> Report:
    """Build the part of the report that both tasks share. ``unit`` is ``'images'`` or ``'pixels'``."""
    names = meta['classes']
    files = shared_names([image.path for image in images], meta.get('data_root'))
    outcomes = _outcomes(images)
    totals = total_by(outcomes, 'image', len(images))
    mistakes = total_by(outcomes[outcomes['kind'] != RIGHT], 'image', len(images))
    columns = class_columns(outcomes, len(names), unit)

    weights = image_weights(len(images))
    figures = {}
    if unit == 'pixels':
        scored_labels = meta.get('scored_labels') or list(range(len(names)))
        iou = _resampled_iou(outcomes, weights, len(names))
        columns['IoU'] = iou[0]
        iou = iou[:, scored_labels]
        figures['mIoU'] = ratio(np.nansum(iou, axis=1), np.isfinite(iou).sum(axis=1))
    figures['accuracy'] = ratio(weights @ (totals - mistakes), weights @ totals)

    if unit == 'pixels':
        reading = f'The model gives {format_share(figures["accuracy"][0])} of the labelled pixels the right class.'
    else:
        reading = (
            f'The model gives {len(images) - mistakes.sum():,} of {counted(len(images), "image")} the right class.'
        )
    confusions = confusion_entries(outcomes, names)
    common = next((entry for entry in confusions if entry['kind'] != 'right'), None)
    if common:
        amount = counted(common['count'], unit.removesuffix('s'))
        reading += f' Its most common mistake is to take {common["true"]} for {common["predicted"]}, in {amount}.'

    step = Step.of(None, reading, figures)
    return Report(
        task=task,
        reading=reading,
        summary=step.summary,
        intervals=step.intervals,
        resamples=stored_resamples(figures),
        method=f'Only the labelled {unit} are counted.',
        classes=class_rows(names, columns),
        errors={f'{unit} of the wrong class': int(mistakes.sum())},
        confusions=confusions,
        confusion=confusion_matrix(outcomes, len(names), has_boxes=False),
        curves={},
        counts=class_rows(names, dict(true=columns[unit], predicted=columns['predicted'])),
        unit=f'{unit} of a class',
        images=[dict(file=file, mistakes=count) for file, count in zip(files, mistakes.tolist(), strict=True)],
        worst=[],
        suspects=[],
        page=PageContent(outcomes, [step], 0, lambda index: _picture(images[index], meta, _PICTURE_SIDES[unit])),
    )


def _unlabelled_regions(image: ImageConfusion, file: str, classes: Sequence[Row]) -> list[Row]:
    """Return the classes that a segmenter sees in a large part of an image whose label does not have them."""
    true, predicted, counts = image.pairs.T
    suspects = []
    for label in np.setdiff1d(predicted, true).tolist():
        pixels = counts[predicted == label].sum()
        share = float(pixels / counts.sum())
        precision_elsewhere = classes[label]['right'] / max(classes[label]['predicted'] - pixels, 1)
        if share >= _SUSPECT_AREA and precision_elsewhere >= _SUSPECT_PRECISION:
            name = classes[label]['name']
            note = f'The model sees {name} in {format_share(share)} of the image, but the label has none.'
            suspects.append(dict(file=file, note=note, score=share))
    return suspects


def _picture(image: ImageConfusion, meta: Mapping[str, Any], side: int) -> Row:
    """Return the photo, and for a segmenter the overlays of its wrong pixels, the label and the prediction."""
    picture = dict(photo=photo_url(image.path, meta.get('value_range'), side))
    if image.maps:
        truth, prediction = (np.asarray(cv2.imdecode(png, cv2.IMREAD_UNCHANGED)) for png in image.maps)
        palette = default_palette(len(meta['classes']))
        is_wrong = np.isin(truth, image.pairs[:, 0]) & (truth != prediction)
        picture['wrong'] = overlay_url((~is_wrong).astype(int), [_WRONG_PIXEL_COLOUR])
        picture['truth'] = overlay_url(truth, palette)
        picture['prediction'] = overlay_url(prediction, palette)
    return picture
