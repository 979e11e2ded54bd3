"""The test reports of a classifier and of a segmenter. One gives a class to each image, and one to each pixel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..data.images import read_image
from ..pictures import Canvas
from .report import WORST_IMAGES, Curve, Report, WorstImage, class_rows, ratio

_PICTURE_SIDE = 540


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

        stride = max(1, max(truth.shape) // _PICTURE_SIDE)
        maps = []
        for label_map in (truth, prediction):
            _, png = cv2.imencode('.png', label_map[::stride, ::stride].astype(np.uint16))
            maps.append(png)
        return cls(path, pairs, maps=maps)

    @property
    def error_rate(self) -> float:
        """The fraction of the pixels that are wrong. For a classifier, it is 0 or 1."""
        true_labels, predicted_labels, counts = self.pairs.T
        return counts[true_labels != predicted_labels].sum() / max(counts.sum(), 1)

    def describe_error(self) -> str:
        """Return a note on what the model got wrong."""
        if self.maps:
            return f'{self.error_rate:.1%} of the pixels are wrong'
        return f'wrong, with a score of {self.score:.2f}'

    def draw(self, meta: Mapping[str, Any]) -> list[np.ndarray]:
        """Draw the ground truth on one copy of the image, and the prediction on another."""
        photo = read_image(self.path, meta.get('value_range'))
        pictures = []
        for index in (0, 1):  # the truth, then the prediction
            canvas = Canvas(photo, meta['classes'], (_PICTURE_SIDE, _PICTURE_SIDE))
            if self.maps:
                label_map = cv2.imdecode(self.maps[index], cv2.IMREAD_UNCHANGED)
                canvas.regions(np.asarray(label_map))
            else:
                label = self.pairs[0, index]
                canvas.caption(meta['classes'][label], label)
            pictures.append(canvas.bgr())
        return pictures


def _confusion_report(images: Sequence[ImageConfusion], meta: Mapping[str, Any], unit: str) -> Report:
    """Build the part of the report that both tasks share. ``unit`` is ``'images'`` or ``'pixels'``."""
    names = meta['classes']
    true_labels, predicted_labels, pair_counts = np.concatenate([image.pairs for image in images]).T
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (true_labels, predicted_labels), pair_counts)
    right = confusion.diagonal()
    true = confusion.sum(axis=1)
    predicted = confusion.sum(axis=0)

    columns = {unit: true, 'predicted': predicted, 'precision': ratio(right, predicted), 'recall': ratio(right, true)}
    summary = dict(accuracy=float(right.sum() / max(true.sum(), 1)))
    if unit == 'pixels':
        columns['IoU'] = ratio(right, true + predicted - right)
        summary['mIoU'] = float(np.nanmean(columns['IoU']))

    with_errors = [image for image in images if image.error_rate > 0]
    with_errors.sort(key=lambda image: (-image.error_rate, -image.score))
    worst = with_errors[:WORST_IMAGES]
    return Report(
        summary=summary,
        method=f'Accuracy is the fraction of the labelled {unit} whose predicted class is the true one.',
        classes=class_rows(names, columns),
        confusion=confusion.tolist(),
        errors={f'{unit} of the wrong class': int(true.sum() - right.sum())},
        counts=class_rows(names, dict(true=true, predicted=predicted)),
        unit=f'{unit} of a class',
        worst=[WorstImage(file=image.path, note=image.describe_error()) for image in worst],
        pictures=[image.draw(meta) for image in worst],
    )


def pixel_report(images: Sequence[ImageConfusion], meta: Mapping[str, Any]) -> Report:
    """Build the report of a segmenter. ``meta`` has the ``classes``, and may have the images' ``value_range``."""
    return _confusion_report(images, meta, 'pixels')


def image_report(images: Sequence[ImageConfusion], meta: Mapping[str, Any]) -> Report:
    """Build the report of a classifier. ``meta`` has the ``classes``, and may have the images' ``value_range``.

    A class's precision-recall curve has a point for each image that was given that class, from the highest score down.
    """
    report = _confusion_report(images, meta, 'images')
    by_score = sorted(images, key=lambda image: -image.score)
    true_labels, predicted_labels, _ = np.concatenate([image.pairs for image in by_score]).T
    for label in np.intersect1d(true_labels, predicted_labels):
        is_right = true_labels[predicted_labels == label] == label
        right_so_far = np.cumsum(is_right)
        recall = right_so_far / np.count_nonzero(true_labels == label)
        precision = right_so_far / np.arange(1, len(is_right) + 1)
        report.curves[meta['classes'][label]] = Curve(recall=recall.tolist(), precision=precision.tolist())
    return report
