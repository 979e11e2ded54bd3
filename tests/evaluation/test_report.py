"""The figures of a test's report, their intervals, and the comparison of two reports."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import stats

from plgvit_mm import UserError
from plgvit_mm.evaluation import overlaps, page
from plgvit_mm.evaluation.against import compare_reports
from plgvit_mm.evaluation.bootstrap import image_weights
from plgvit_mm.evaluation.box_report import box_report
from plgvit_mm.evaluation.class_report import ImageConfusion, image_report, pixel_report
from plgvit_mm.evaluation.coco import evaluate_coco
from plgvit_mm.evaluation.page import write_figures, write_report
from plgvit_mm.evaluation.report_text import format_report

from .made_up import classified, detected, photo, random_detections, segmented, square

AB = dict(classes=['a', 'b'])


def saved(report):
    write_figures(report, Path('out'))
    return json.loads(Path('out/report.json').read_text())


def coco_of(images, annotations):
    for number, annotation in enumerate(annotations, 1):
        x1, y1, x2, y2 = map(float, annotation['bbox'])
        annotation.update(id=number, bbox=[x1, y1, x2 - x1, y2 - y1], area=(x2 - x1) * (y2 - y1))
    coco = COCO()
    image_entries = [dict(id=index) for index in range(len(images))]
    coco.dataset = dict(
        images=image_entries, categories=[dict(id=label) for label in range(3)], annotations=annotations
    )
    coco.createIndex()
    return coco


def pycocotools_tables(images, max_dets=100):
    truth = []
    detections = []
    for index, image in enumerate(images):
        for item in image.truth:
            truth.append(
                dict(image_id=index, category_id=item['bbox_label'], bbox=item['bbox'], iscrowd=item['ignore_flag'])
            )
        for box, label, score in zip(image.boxes, image.labels.tolist(), image.scores, strict=True):
            detections.append(dict(image_id=index, category_id=label, bbox=box, score=score))
    evaluator = COCOeval(coco_of(images, truth), coco_of(images, detections), 'bbox')
    evaluator.params.maxDets = [1, 10, max_dets]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval['precision'][..., -1], evaluator.eval['recall']


def test_cocos_tables_are_those_of_pycocotools(monkeypatch):
    monkeypatch.setattr(overlaps, '_GROUP_SIZE', 8)
    images = [random_detections('a.png', seed, object_count=40) for seed in range(4)]
    images += [detected('a.png', [], [(square(0), 1, 0.5)]), detected('a.png', [(square(0), 1)], [])]
    precision, recall = pycocotools_tables(images, max_dets=12)
    tables = evaluate_coco(images, 3, max_dets=12)
    assert 0.1 < tables.summary()['AP'] < 0.9
    np.testing.assert_allclose(tables.precision, precision, atol=1e-12)
    np.testing.assert_allclose(tables.recall, recall, atol=1e-12)


def test_a_resampled_ap_is_the_ap_of_the_drawn_images():
    images = [random_detections(f'{seed}.png', seed) for seed in range(6)]
    report = box_report(images, dict(classes=['a', 'b', 'c']))
    for draw, weights in enumerate(image_weights(6)[:4]):
        drawn = [images[index] for index in np.repeat(range(6), weights.astype(int))]
        precision = pycocotools_tables(drawn)[0][..., 0]
        assert report.resamples['AP'][draw] == pytest.approx(precision.mean(), abs=1e-6)
        assert report.resamples['AP50'][draw] == pytest.approx(precision[0].mean(), abs=1e-6)


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    report = image_report([classified(f'{index}.png', 0, int(index < 30)) for index in range(100)], AB)
    assert report.intervals['accuracy'] == pytest.approx(
        np.divide(stats.binom.interval(0.95, 100, 0.7), 100), abs=0.011
    )


def every_kind(path='a.png'):
    objects = [(square(left), 0) for left in (0, 30, 60, 90)] + [(square(150, side=40), 0, True)]
    detections = [
        (square(-2), 1, 0.9),  # the wrong class, until the next one makes it a duplicate
        (square(2), 0, 0.6),
        (square(30), 1, 0.7),
        (square(66), 0, 0.7),  # a poor box
        (square(120), 0, 0.95),  # background
        (square(160, 10), 0, 0.8),  # in the crowd
        (square(90), 0, 0.1),
    ]
    return detected(path, objects, detections)


def test_each_mistake_has_one_kind_and_all_tables_agree():
    report = box_report([every_kind()], dict(AB, score_thr=0.5))
    assert report.errors == {'wrong class': 1, 'poor box': 1, 'missed': 1, 'duplicate': 1, 'background': 1}
    assert report.confusion == [[1, 1, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0]]
    assert [(row['objects'], row['predicted'], row['right']) for row in report.classes] == [(4, 3, 1), (0, 2, 0)]
    assert report.counts == [dict(file='a.png', true=4, predicted=5)]
    assert [report.summary[name] for name in ('precision', 'recall', 'count bias')] == [1 / 5, 1 / 4, 1]
    assert report.reading.startswith('The model finds 1 of 4 objects, with 2 false boxes.')
    assert report.images == [dict(file='a.png', mistakes=5, not_found=[1, 2, 3])]


@pytest.mark.parametrize(
    'threshold, errors', [(0.99, [0, 0, 4, 0, 0]), (0.9, [1, 0, 3, 0, 1]), (0.7, [2, 1, 1, 0, 1]), (0, [1, 1, 0, 1, 1])]
)
def test_the_kinds_follow_the_threshold(threshold, errors):
    assert list(box_report([every_kind()], dict(AB, score_thr=threshold)).errors.values()) == errors


def test_an_object_with_a_box_of_each_class_is_counted_once_but_both_count_for_ap():
    report = box_report([detected('a.png', [(square(0), 0)], [(square(0), 1, 0.9), (square(0), 0, 0.8)])], AB)
    assert report.counts == [dict(file='a.png', true=1, predicted=1)]
    assert (report.errors['wrong class'], report.summary['AP']) == (1, 1)


def test_a_test_with_no_objects_and_no_detections_has_a_report():
    report = box_report([detected(photo('a.png'), [], [])], AB)
    write_report(report, 'Nothing', Path('out'))
    assert saved(report)['summary']['AP'] is None
    assert 'finds 0 of 0 objects' in format_report(report)


def test_confident_predictions_that_contradict_a_label_are_suspects():
    suspects = box_report([every_kind()], dict(AB, score_thr=0.5)).suspects
    assert [suspect['box'] for suspect in suspects] == [square(120), square(30)]
    assert suspects[0]['note'] == 'The model sees a with a score of 0.95, but the object has no label.'

    images = [
        classified('right.png', 0, 0, 0.9),
        classified('sure.png', 0, 1, 0.95),
        classified('unsure.png', 0, 1, 0.6),
    ]
    assert [suspect['file'] for suspect in image_report(images, AB).suspects] == ['sure.png']

    unlabelled = ImageConfusion.of_maps('bare.png', np.zeros((1, 4), int), np.array([[0, 0, 0, 1]]), 2)
    [suspect] = pixel_report([segmented('a.png', 5), unlabelled], AB).suspects
    assert (suspect['file'], suspect['score']) == ('bare.png', 0.25)


def test_a_segmenters_report_skips_ignored_pixels():
    image = ImageConfusion.of_maps('a.png', np.array([[0, 0, 1, 255]]), np.array([[0, 1, 1, 1]]), 2)
    report = pixel_report([image], AB)
    assert report.confusion == [[1, 1], [0, 1]]
    assert report.summary == dict(accuracy=2 / 3, mIoU=1 / 2)


def test_files_are_named_below_the_data_folder(tmp_path):
    Path('private/data/val').mkdir(parents=True)
    image = classified(photo(tmp_path / 'private/data/val/a.png'), 0, 1)
    write_report(image_report([image], dict(AB, data_root='private/data')), 'A title', Path('out'))
    for name in ('report.html', 'report.json'):
        text = Path('out', name).read_text(encoding='utf-8')
        assert '"val/a.png"' in text
        assert 'private' not in text


def test_the_json_grows_with_the_classes_and_not_with_their_square():
    def size(class_count):
        saved(image_report([classified('a.png', 0, 1)], dict(classes=[f'c{label}' for label in range(class_count)])))
        return Path('out/report.json').stat().st_size

    assert size(3000) < 11 * size(300)


def test_boxes_are_compared_only_with_their_neighbours(monkeypatch):
    compared = []
    iou = overlaps.mask_utils.iou

    def counting_iou(first, second, is_crowd):
        compared.append(len(first) * len(second))
        return iou(first, second, is_crowd)

    monkeypatch.setattr(overlaps.mask_utils, 'iou', counting_iou)
    boxes = np.array([square(20 * x, 20 * y) for x in range(100) for y in range(100)])
    pairs = overlaps.overlapping_pairs(boxes + 1, boxes, 0.5)
    assert sorted(pairs.first) == list(range(len(boxes)))
    assert (pairs.first == pairs.second).all()
    assert sum(compared) < 200 * len(boxes)


def test_pictures_stop_at_the_size_limit(monkeypatch):
    monkeypatch.setattr(page, 'MAX_PAGE_BYTES', 200_000)
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    for index in range(20):
        cv2.imwrite(f'{index}.png', noise)
    report = image_report([classified(f'{index}.png', 0, 1) for index in range(20)], AB)
    assert 150_000 < write_report(report, 'A title', Path('out')).stat().st_size <= 200_000


def classifier_wrong_on(wrong, count=40):
    return image_report([classified(f'{index}.png', 0, int(index in wrong)) for index in range(count)], AB)


@pytest.mark.parametrize(
    'old_wrong, new_wrong, verdict',
    [
        (range(12), range(2), 'better'),
        (range(2), range(12), 'worse'),
        (range(8), range(6, 12), 'within noise'),
        (range(5), (), 'within noise'),  # Its interval is above 0, but five tosses of a coin agree too often.
    ],
)
def test_a_difference_gets_a_verdict(old_wrong, new_wrong, verdict):
    against = compare_reports(classifier_wrong_on(new_wrong), saved(classifier_wrong_on(old_wrong)))
    [figure] = against['figures']
    assert figure['difference'] == pytest.approx((len(old_wrong) - len(new_wrong)) / 40)
    assert figure['verdict'] == verdict
    assert ('cannot tell which model is better' in against['reading']) == (verdict == 'within noise')
    assert len(against['changes']) == len(set(old_wrong) ^ set(new_wrong))


def test_two_detectors_are_compared_object_by_object():
    objects = [(square(0), 0), (square(30), 0)]
    old, new = (box_report([detected('a.png', objects, [(square(left), 0, 0.9)])], AB) for left in (0, 30))
    assert compare_reports(new, saved(old))['changes'] == [
        dict(file='a.png', before=1, after=1, mended=[1], broken=[0])
    ]


def test_reports_on_other_images_are_not_compared():
    with pytest.raises(UserError, match='not scored on the same images.*40.png'):
        compare_reports(classifier_wrong_on([0], count=41), saved(classifier_wrong_on([0])))
