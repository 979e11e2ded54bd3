"""The figures of a test's report, and its page."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from lxml import html

from plgvit_mm.evaluation.box_report import box_report
from plgvit_mm.evaluation.class_report import ImageConfusion, image_report, pixel_report
from plgvit_mm.evaluation.coco import ImageDetections
from plgvit_mm.evaluation.matching import box_iou
from plgvit_mm.evaluation.page import write_report


@pytest.fixture
def photo():
    cv2.imwrite('a&b.png', np.zeros((20, 200, 3), np.uint8))
    return 'a&b.png'


def square(left):
    return [left, 0, left + 10, 10]


def classified(photo, true_label, predicted_label, score=0.5):
    return ImageConfusion(photo, np.array([[true_label, predicted_label, 1]]), score)


def table_texts(table):
    return [[cell.text_content() for cell in row] for row in table.iter('tr')]


def test_overlaps():
    first = np.array([[0, 0, 10, 10], [5, 5, 5, 5]], np.float32)
    second = np.array([[5, 0, 25, 10], [0, 0, 10, 10], [50, 50, 60, 60]])
    assert box_iou(first, second).tolist() == [[0.2, 1, 0], [0, 0, 0]]
    assert box_iou(first, second, of_first=True).tolist() == [[0.5, 1, 0], [0, 0, 0]]
    assert box_iou(first, second[:0]).shape == (2, 0)
    assert box_iou(first[:0], second).shape == (0, 3)


def test_a_detectors_report_counts_each_object_and_each_detection_once(photo):
    truth = [dict(bbox=square(left), bbox_label=0, ignore_flag=0) for left in (0, 30, 60)]
    # The first object is found twice, once with the wrong class. The second gets only the wrong class.
    boxes = np.array([square(0), square(0), square(30), square(150), square(60)], float)
    scores = np.array([0.9, 0.8, 0.7, 0.6, 0.1])
    image = ImageDetections(photo, (20, 200), truth, boxes, scores, np.array([1, 0, 1, 0, 0]))
    report = box_report([image], dict(classes=['a', 'b'], score_thr=0.5))
    assert report.confusion == [[1, 1, 1], [0, 0, 0], [1, 1, 0]]
    assert report.errors == {'duplicate': 0, 'wrong class': 2, 'poor box': 0, 'background': 1, 'missed': 2}
    assert report.summary['precision'] == 1 / 4
    assert report.summary['recall'] == 1 / 3
    assert report.summary['count error'] == 1
    assert report.worst == [dict(file=photo, note='2 wrong class, 1 background, 2 missed')]


def test_a_segmenters_report_skips_ignored_pixels(photo):
    image = ImageConfusion.of_maps(photo, np.array([[0, 0, 1, 255]]), np.array([[0, 1, 1, 1]]), 2)
    report = pixel_report([image], dict(classes=['a', 'b']))
    assert report.confusion == [[1, 1], [0, 1]]
    assert report.summary == dict(accuracy=2 / 3, mIoU=1 / 2)


def test_the_page_shows_the_figures_and_keeps_names_as_text(photo):
    name = '<script>"{{ 1 + 1 }}" $x'
    images = [classified(photo, 0, 0), classified(photo, 0, 1, score=0.75)]
    report = image_report(images, dict(classes=[name, 'b']))
    text = write_report(report, '<i>title', Path('out')).read_text(encoding='utf-8')
    page = html.fromstring(text)
    summary, classes, errors, confusion = map(table_texts, page.iter('table'))

    assert page.findtext('.//h1') == '<i>title'
    assert summary == [['', 'accuracy'], ['All classes', '0.500']]
    assert classes == [
        ['Class', 'images', 'predicted', 'precision', 'recall'],
        [name, '2', '1', '1.000', '0.500'],
        ['b', '0', '1', '0.000', '–'],
    ]
    assert errors == [['Kind', 'Count'], ['images of the wrong class', '1']]
    assert confusion == [['Truth ↓, prediction →', name, 'b'], [name, '1', '1'], ['b', '0', '0']]
    assert page.findtext('.//figcaption') == 'a&b.png: wrong, with a score of 0.75'
    assert re.findall('src="data:image/([a-z]+)', text) == ['svg', 'svg', 'jpeg', 'jpeg']
    assert json.loads(Path('out/report.json').read_text())['classes'][1]['recall'] is None


def test_with_many_classes_the_page_lists_the_most_common_confusions(photo):
    images = [classified(photo, 3, 4), classified(photo, 29, 0), classified(photo, 29, 0)]
    report = image_report(images, dict(classes=[f'class {label}' for label in range(30)]))
    page = html.fromstring(write_report(report, 'title', Path('out')).read_text(encoding='utf-8'))
    assert table_texts(page.findall('.//table')[-1]) == [
        ['Truth', 'Prediction', 'Count'],
        ['class 29', 'class 0', '2'],
        ['class 3', 'class 4', '1'],
    ]
