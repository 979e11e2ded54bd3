"""How a detector's report classifies errors and chooses the score threshold."""

import numpy as np
import pytest

from plgvit_mm.evaluation.coco import ImageDetections
from plgvit_mm.evaluation.matching import KINDS, match_detections
from plgvit_mm.tasks import BY_NAME


@pytest.fixture
def image():
    truth = [dict(bbox=[x, 0, x + 10, 10], bbox_label=0, ignore_flag=x == 90) for x in (0, 30, 60, 90)]
    boxes = np.array([[x, 0, x + 10, 10] for x in (0, 90, 1, 30, 66, 200)], float)
    scores = np.array([0.9, 0.8, 0.5, 0.4, 0.3, 0.2])
    return ImageDetections('a', (10, 300), truth, boxes, scores, np.array([0, 0, 0, 1, 0, 0]))


def test_each_kind_of_error_is_recognised(image):
    assert [KINDS[kind] for kind in match_detections(image).kinds] == list(KINDS)


def test_the_threshold_lies_between_the_right_and_the_wrong_detections(image):
    assert BY_NAME['detection'].threshold([image]) == pytest.approx(0.7)
