"""Counts each object once, and chooses the score threshold at which the counts are right."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .matching import find_objects
from .overlaps import overlapping_pairs

if TYPE_CHECKING:
    from .coco import ImageDetections

SAME_OBJECT_IOU = 0.6  # for a detector that has no NMS of its own

_THRESHOLDS = np.arange(2, 197) / 200  # those that validation tries: from 0.01 to 0.98
# A false detection and a missed object cancel in a count, but that is luck. So each also costs this much by itself.
_MISTAKE_COST = 0.1
# A threshold is about as good as the best one if its cost is higher by this share.
_COST_TOLERANCE = 0.2


@dataclass(frozen=True)
class CountingRule:
    """Says which boxes show one object. A detector that is unsure of the class gives it a box for each class.

    Attributes:
        iou: Two boxes of different classes show one object if their IoU is above this.
        shared_labels: The pairs of classes that the training labels put on one box. Both of them are counted.
        has_nms: Whether the same IoU holds for boxes of one class. Those can then only come from different views.
    """

    iou: float = SAME_OBJECT_IOU
    shared_labels: frozenset[frozenset[int]] = frozenset()
    has_nms: bool = False

    def kept_indices(self, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the index of the best box of each object. The boxes must be sorted by score, the highest first."""
        stronger, weaker, ious = overlapping_pairs(boxes, boxes, self.iou)
        is_rival = (stronger < weaker) & (ious > self.iou)
        if not self.has_nms:
            is_rival &= labels[stronger] != labels[weaker]
        rivals = sorted(zip(stronger[is_rival].tolist(), weaker[is_rival].tolist(), strict=True))

        is_kept = np.ones(len(boxes), bool)
        for first, second in rivals:
            if is_kept[first] and frozenset((labels[first], labels[second])) not in self.shared_labels:
                is_kept[second] = False
        return np.flatnonzero(is_kept)

    def apply(self, image: 'ImageDetections') -> 'ImageDetections':
        """Return a copy of an image's detections that has each object once."""
        kept = self.kept_indices(image.boxes, image.labels)
        masks = None if image.masks is None else [image.masks[index] for index in kept]
        return replace(
            image, boxes=image.boxes[kept], scores=image.scores[kept], labels=image.labels[kept], masks=masks
        )


@dataclass(frozen=True)
class CountScore:
    """How well a detector counts some images.

    Attributes:
        threshold: The lowest score of a detection that is counted.
        error: The mean absolute difference between the predicted and the true number of objects in an image.
        mean_count: The mean true number of objects in an image.
    """

    threshold: float
    error: float
    mean_count: float


def _count_at_each_threshold(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return len(scores) - np.searchsorted(np.sort(scores), thresholds)


def choose_counting_threshold(images: Sequence['ImageDetections'], rule: CountingRule) -> CountScore | None:
    """Return the score threshold that counts these images best, or ``None`` if no detection lies on an object.

    Classes are ignored, since an object with the wrong class is still counted. On a few images, the threshold with the
    very lowest error is a matter of chance. So the result is an average of all thresholds that do about as well.
    """
    true_counts = []
    scores_by_image = []
    costs = np.zeros(len(_THRESHOLDS))
    found_any = False
    for image in images:
        image = rule.apply(image)
        matches = find_objects(image)
        scores = image.scores[~matches.is_in_crowd]
        counts = _count_at_each_threshold(scores, _THRESHOLDS)
        found = _count_at_each_threshold(image.scores[matches.is_on_object], _THRESHOLDS)
        mistakes = (counts - found) + (matches.object_count - found)
        costs += np.abs(counts - matches.object_count) + _MISTAKE_COST * mistakes

        true_counts.append(matches.object_count)
        scores_by_image.append(scores)
        found_any = found_any or bool(found.any())
    if not found_any:
        return None

    # All thresholds above the highest score cost the same. For a weak model, their number would outweigh the others.
    highest_score = np.concatenate(scores_by_image).max()
    costs[highest_score < _THRESHOLDS] = np.inf

    tolerance = _COST_TOLERANCE * max(costs.min(), 1)
    weights = np.exp((costs.min() - costs) / tolerance)
    threshold = round(float(np.average(_THRESHOLDS, weights=weights)), 3)

    predicted_counts = [np.count_nonzero(scores >= threshold) for scores in scores_by_image]
    error = np.abs(np.subtract(predicted_counts, true_counts)).mean()
    return CountScore(threshold, float(error), float(np.mean(true_counts)))
