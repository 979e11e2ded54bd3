"""How much a figure depends on the choice of test images: intervals from resampling the images.

A *resampled figure* is an array. Its first entry is the figure on the images as they are, and each other entry is the
figure on one random draw of the images, with replacement. The draws depend only on the number of images. So the
figures of two models on the same images are paired, and their difference is a resampled figure too.
"""

from collections.abc import Sequence

import numpy as np

from .coco_matching import IOU_THRESHOLDS, RECALL_LEVELS, ClassMatches

CONFIDENCE = 0.95
# With fewer images, a difference can be chance even if every one of them agrees: 2 / 2**5 is more than 5%.
MIN_IMAGES_FOR_A_VERDICT = 6
_MANY_IMAGES = 1000
_MAX_ARRAY_ENTRIES = 2**20


def image_weights(image_count: int) -> np.ndarray:
    """Return how often each draw takes each image, as a ``(1 + draws, images)`` array whose first row is all ones."""
    draws = 1000 if image_count <= _MANY_IMAGES else 200
    generator = np.random.RandomState(0)  # Unlike default_rng, it gives the same numbers in every version of NumPy.
    weights = np.ones((1 + draws, image_count))
    for row in weights[1:]:
        row[:] = np.bincount(generator.randint(image_count, size=image_count), minlength=image_count)
    return weights


def interval(resampled: Sequence[float] | np.ndarray) -> list[float]:
    """Return the lower and the upper end of a resampled figure's interval. They are NaN if no draw has the figure."""
    draws = np.array(resampled[1:], float)
    draws = draws[~np.isnan(draws)]
    if not len(draws):
        return [np.nan, np.nan]
    tail = (1 - CONFIDENCE) / 2
    return np.quantile(draws, [tail, 1 - tail]).tolist()


def is_beyond_noise(difference: np.ndarray, image_count: int) -> bool:
    """Return whether a resampled difference, which rests on this many images, is clearly not zero."""
    low, high = interval(difference)
    return image_count >= MIN_IMAGES_FOR_A_VERDICT and (low > 0 or high < 0)


def resampled_ap(matches: ClassMatches, weights: np.ndarray) -> np.ndarray:
    """Return one class's AP by IoU threshold and draw. It is NaN for a draw that has no object of the class."""
    object_counts = weights[:, matches.object_images[matches.object_counts[0]]].sum(axis=1)
    ap = np.zeros((len(IOU_THRESHOLDS), len(weights)))
    draws_at_once = max(1, _MAX_ARRAY_ENTRIES // max(1, len(matches.images)))
    for start in range(0, len(weights), draws_at_once):
        draws = slice(start, start + draws_at_once)
        detection_weights = weights[draws][:, matches.images]
        all_so_far = detection_weights.cumsum(axis=1)
        for iou, (is_right, is_wrong) in enumerate(zip(matches.is_right[0], matches.is_wrong[0], strict=True)):
            # Only the right detections are corners of the curve, so the other columns are not computed.
            right = np.flatnonzero(is_right)
            ignored = np.flatnonzero(~is_right & ~is_wrong)
            counted_so_far = all_so_far[:, right]
            if len(ignored):
                ignored_so_far = np.pad(detection_weights[:, ignored].cumsum(axis=1), ((0, 0), (1, 0)))
                counted_so_far -= ignored_so_far[:, np.searchsorted(ignored, right)]
            right_so_far = detection_weights[:, right].cumsum(axis=1)
            ap[iou, draws] = _area_under_curves(right_so_far, counted_so_far, object_counts[draws])
    ap[:, object_counts == 0] = np.nan
    return ap


def _area_under_curves(right_so_far: np.ndarray, counted_so_far: np.ndarray, object_counts: np.ndarray) -> np.ndarray:
    """Return COCO's AP for each row of cumulative counts."""
    precision = right_so_far / np.maximum(counted_so_far, 1)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    recall = right_so_far / np.maximum(object_counts, 1)[:, None]
    levels_reached = np.searchsorted(RECALL_LEVELS, recall, side='right')
    new_levels = np.diff(levels_reached, axis=1, prepend=0)
    return (envelope * new_levels).sum(axis=1) / len(RECALL_LEVELS)
