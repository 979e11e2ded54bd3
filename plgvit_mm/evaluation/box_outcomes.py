"""Gives each object and each detection of an image exactly one outcome, at every score threshold.

An object is *right*, has the *wrong class*, has a *poor box* or is *missed*: the first of these that a kept detection
makes true. That detection is part of the same outcome. Any other detection is a *duplicate* if it lies on an object,
and *background* if it does not. A detection inside a crowd of its class has no outcome.
"""

import math
from typing import NamedTuple

import numpy as np

from .coco import ImageDetections
from .coco_matching import Truth, match_greedily
from .outcomes import BACKGROUND, DUPLICATE, MISSED, NONE, OUTCOME, POOR_BOX, RIGHT, WRONG_CLASS
from .overlaps import Pairs, overlapping_pairs

MATCH_IOU = 0.5
POOR_BOX_IOU = 0.1


class _Claim(NamedTuple):
    """What a detection would be if it were the only one on its object. A lower kind is a stronger claim."""

    kind: int
    detection: int
    target: int


class _Span(NamedTuple):
    """An outcome that holds for the thresholds above ``low``, up to and including ``high``."""

    kind: int
    detection: int
    target: int
    low: float
    high: float


def box_outcomes(image: ImageDetections, thresholds: np.ndarray) -> np.ndarray:
    """Return the outcomes of one image, as ``OUTCOME`` rows, for these increasing score thresholds."""
    thresholds = thresholds.astype(image.scores.dtype)  # A model compares its scores in their own precision.
    image = image.top(int(np.count_nonzero(image.scores >= thresholds[0])))
    truth = Truth.of(image)
    spans = _resolve(_claims(image, truth), image.scores.tolist(), truth)
    kinds, detections, targets, lows, highs = np.array(spans, float).reshape(-1, len(_Span._fields)).T

    outcomes = np.zeros(len(spans), OUTCOME)
    outcomes['kind'] = kinds
    outcomes['detection'] = detections
    outcomes['object'] = targets
    outcomes['count'] = 1
    # NONE is -1, so as an index it gives the appended value.
    outcomes['true'] = np.append(truth.labels, NONE)[outcomes['object']]
    outcomes['predicted'] = np.append(image.labels, NONE)[outcomes['detection']]
    outcomes['first_step'] = np.searchsorted(thresholds, lows, side='right')
    outcomes['last_step'] = np.searchsorted(thresholds, highs, side='right') - 1
    return outcomes[outcomes['first_step'] <= outcomes['last_step']]


def _claims(image: ImageDetections, truth: Truth) -> list[_Claim]:
    """Return the claim of each detection that is not in a crowd, from the highest score down."""
    pairs = overlapping_pairs(image.boxes, truth.boxes, POOR_BOX_IOU, truth.is_crowd)
    same_class = image.labels[pairs.first] == truth.labels[pairs.second]
    same_class_pairs = Pairs(*(field[same_class] for field in pairs))
    [matches] = match_greedily(same_class_pairs, truth.is_crowd, truth.is_crowd, [MATCH_IOU])

    claims = {detection: _Claim(BACKGROUND, detection, NONE) for detection in range(len(image.scores))}
    is_near = ~truth.is_crowd[pairs.second] & (same_class | (pairs.iou >= MATCH_IOU))
    for index in np.argsort(pairs.iou, kind='stable').tolist():  # A closer object replaces an earlier one.
        if is_near[index]:
            detection = int(pairs.first[index])
            kind = POOR_BOX if same_class[index] else WRONG_CLASS
            claims[detection] = _Claim(kind, detection, int(pairs.second[index]))
    for detection, target in matches.items():
        if truth.is_crowd[target]:
            del claims[detection]
        else:
            claims[detection] = _Claim(RIGHT, detection, target)
    return list(claims.values())


def _resolve(claims: list[_Claim], scores: list[float], truth: Truth) -> list[_Span]:
    """Lower the threshold from the top, and give each object to the strongest claim so far."""
    spans = []
    holders: dict[int, _Claim] = {}

    def end_holding(target: int, low: float) -> None:
        holder = holders.get(target)
        if holder is None:
            spans.append(_Span(MISSED, NONE, target, low, math.inf))
        else:
            spans.append(_Span(*holder, low, scores[holder.detection]))

    for claim in claims:
        score = scores[claim.detection]
        holder = holders.get(claim.target)
        if claim.kind == BACKGROUND:
            spans.append(_Span(*claim, -math.inf, score))
        elif holder is not None and holder.kind <= claim.kind:
            spans.append(_Span(DUPLICATE, claim.detection, NONE, -math.inf, score))
        else:
            end_holding(claim.target, score)
            if holder is not None:
                spans.append(_Span(DUPLICATE, holder.detection, NONE, -math.inf, score))
            holders[claim.target] = claim
    for target in np.flatnonzero(~truth.is_crowd).tolist():
        end_holding(target, -math.inf)
    return spans
