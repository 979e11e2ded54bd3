"""The rule that counts each object once, and the choice of the score threshold."""

import numpy as np
import pytest

from plgvit_mm.evaluation.coco import ImageDetections
from plgvit_mm.evaluation.counting import CountingRule, choose_counting_threshold
from plgvit_mm.evaluation.instances import InstanceMetric
from plgvit_mm.evaluation.matching import find_objects


def box_at(position):
    x, y = 20 * (position % 50), 20 * (position // 50)
    return [x, y, x + 10, y + 10]


def image_with(object_count, detections, crowds=()):
    """The objects have class 0, and the first positions. A detection is a position, a score and a class."""
    truth = [dict(bbox=box_at(position), bbox_label=0, ignore_flag=0) for position in range(object_count)]
    truth += [dict(bbox=box_at(position), bbox_label=0, ignore_flag=1) for position in crowds]
    positions, scores, labels = zip(*sorted(detections, key=lambda detection: -detection[1]), strict=True)
    boxes = np.array([box_at(position) for position in positions], float)
    return ImageDetections('a', (1000, 1000), truth, boxes, np.array(scores), np.array(labels))


def test_a_dropped_box_drops_no_other():
    boxes = np.array([[x, 0, x + 10, 10] for x in (0, 2, 4)], float)  # only neighbours have an IoU above 0.6
    assert CountingRule().kept_indices(boxes, np.array([0, 1, 2])).tolist() == [0, 2]


def test_boxes_of_one_class_are_merged_only_for_a_model_with_nms():
    boxes = np.array([box_at(0)] * 2, float)
    assert CountingRule(has_nms=True).kept_indices(boxes, np.zeros(2, int)).tolist() == [0]
    assert CountingRule(has_nms=False).kept_indices(boxes, np.zeros(2, int)).tolist() == [0, 1]


def test_only_the_classes_that_share_boxes_are_kept_together():
    rule = CountingRule(shared_labels=frozenset([frozenset([0, 2])]))
    assert rule.kept_indices(np.array([box_at(0)] * 3, float), np.array([0, 1, 2])).tolist() == [0, 2]


def test_each_object_is_found_once_whatever_its_class():
    image = image_with(2, [(0, 0.9, 1), (0, 0.8, 0), (7, 0.7, 0), (9, 0.6, 0), (1, 0.5, 0)], crowds=[7])
    found = find_objects(image)
    assert found.is_on_object.tolist() == [True, False, False, False, True]
    assert found.is_in_crowd.tolist() == [False, False, True, False, False]
    assert found.object_count == 2


def test_objects_with_the_wrong_class_are_counted():
    right = [(position, 0.8, 0) for position in range(5)]
    confused = [(position, score, label) for position in range(5, 20) for score, label in ((0.4, 1), (0.35, 0))]
    background = [(position, 0.2, 0) for position in range(20, 40)]
    score = choose_counting_threshold([image_with(20, right + confused + background)], CountingRule())
    assert score.threshold == pytest.approx(0.3, abs=0.01)
    assert (score.error, score.mean_count) == (0, 20)


def test_one_odd_detection_hardly_moves_the_threshold():
    """Each image has one false detection. The best single threshold would lie just above the highest of them."""
    thresholds = []
    for odd_score in (0.25, 0.55):
        images = []
        for false_score in (0.9, 0.9, 0.9, 0.9, 0.9, odd_score):
            detections = [(position, 0.6, 0) for position in range(10)] + [(10, false_score, 0)]
            detections += [(position, 0.2, 0) for position in range(20, 40)]
            images.append(image_with(10, detections))
        thresholds.append(choose_counting_threshold(images, CountingRule()).threshold)
    assert 0.35 < thresholds[0] < thresholds[1] < 0.5


def test_a_weak_model_gets_a_threshold_that_its_scores_reach():
    false_detections = [(position, 0.06 - position / 1000, 0) for position in range(10, 40)]
    score = choose_counting_threshold([image_with(2, [*false_detections, (0, 0.02, 0)])], CountingRule())
    assert 0.04 < score.threshold <= 0.05


def test_a_model_that_finds_nothing_gets_no_threshold():
    assert choose_counting_threshold([image_with(2, [(5, 0.9, 0)])], CountingRule()) is None


def test_ap_is_not_cut_off_at_100_objects():
    metric = InstanceMetric()
    metric.dataset_meta = dict(classes=['seed'])
    image = image_with(150, [(position, 0.9, 0) for position in range(150)])
    assert metric.compute_metrics([image])['bbox_mAP'] == pytest.approx(1)
