"""The metrics agree with the official tools of BDD100K and MMDetection, and with AGAR's definitions."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from plgvit_mm.data.formats.bdd100k import CLASSES
from plgvit_mm.evaluation.agar import AGARMetric
from plgvit_mm.evaluation.bdd100k import BDD100KMetric, read_submission, score_submission
from plgvit_mm.evaluation.instances import InstanceMetric

from ..helpers import plgvit

OFFICIAL = dict(AP=34.029393, AP50=55.323900, AP75=34.938734, APs=20.916248, APm=48.436465, APl=64.285305)
OFFICIAL |= dict(AR1=23.877338, AR10=38.050037, AR100=40.951605, ARs=25.553049, ARm=58.385949, ARl=66.042620)


def sample(name, truth, boxes, scores, labels, shape=(720, 1280), **more):
    predictions = dict(
        bboxes=torch.tensor(boxes).reshape(-1, 4), scores=torch.tensor(scores), labels=torch.tensor(labels), **more
    )
    return dict(img_path=name, ori_shape=shape, instances=truth, pred_instances=predictions)


def evaluate(metric, classes, data):
    metric.dataset_meta = dict(classes=classes)
    metric.process({}, data)
    return {key.partition('/')[2]: value for key, value in metric.evaluate(len(data)).items()}


def test_bdd100k_gives_the_official_figures(samples, capsys):
    folder = samples / 'bdd100k_eval'
    assert plgvit('score-bdd100k', folder / 'track_sample_anns.json', folder / 'bbox_predictions.json') == 0
    assert {name: float(value) for name, value in map(str.split, capsys.readouterr().out.splitlines())} == OFFICIAL
    nothing = score_submission(folder / 'track_sample_anns.json', folder / 'bbox_predictions_empty.json')
    assert nothing == dict.fromkeys(OFFICIAL, 0)


def test_the_metric_and_the_submission_that_it_writes_score_the_same(samples):
    labels = samples / 'bdd100k_eval/track_sample_anns.json'
    images = read_submission(labels, samples / 'bdd100k_eval/bbox_predictions.json')
    data = [
        sample(f'val/{image.path}', image.truth, image.boxes, image.scores, image.labels) for image in reversed(images)
    ]
    assert evaluate(BDD100KMetric('out.json'), CLASSES, data) == pytest.approx(OFFICIAL, abs=1e-5)
    assert score_submission(labels, 'out.json') == pytest.approx(OFFICIAL, abs=1e-5)
    written = json.loads(Path('out.json').read_text())[0]
    assert set(written) == {'name', 'labels'}
    assert set(written['labels'][0]) == {'id', 'category', 'score', 'box2d'}


def plate(true_count, predicted_count):
    """Return a grid of colonies, with perfect detections and one more whose score is too low to be counted."""
    boxes = []
    for index in range(400):
        row, column = divmod(index, 20)
        boxes.append([50.0 * column, 50.0 * row, 50.0 * column + 40, 50.0 * row + 40])
    truth = [dict(bbox=box, bbox_label=0, ignore_flag=0) for box in boxes[:true_count]]
    scores = [0.9] * predicted_count + [0.2]
    return sample('plate.jpg', truth, boxes[: len(scores)], scores, [0] * len(scores))


def test_300_perfect_boxes_score_1_and_count_300():
    scores = evaluate(AGARMetric(), ['a'], [plate(300, 300)])
    assert scores['AP@1000'] == pytest.approx(100)
    assert scores['count_MAE'] == 0
    assert scores['count_sMAPE'] == 0
    assert scores['AP@100'] == pytest.approx(100 * 34 / 101)  # recall ends at a third
    assert evaluate(InstanceMetric(max_dets=400), ['a'], [plate(300, 300)])['bbox_mAP'] == pytest.approx(1)


def test_count_errors():
    scores = evaluate(AGARMetric(), ['a'], [plate(30, 10), plate(0, 0), plate(0, 4), plate(5, 5)])
    assert scores['count_MAE'] == 6
    assert scores['count_sMAPE'] == 100 * (20 / 40 + 1) / 4


def test_instance_metric_equals_mmdetections_on_real_labels(samples):
    from mmdet.datasets import CocoDataset
    from mmdet.evaluation import CocoMetric

    label_file = samples / 'coco_tiny/annotations/instances_val2017.json'
    reference = CocoMetric(str(label_file), ['bbox', 'segm'])
    coco = reference._coco_api
    rng = np.random.default_rng(0)
    data = []
    for image_id, image in coco.imgs.items():
        shape = (image['height'], image['width'])
        truth = []
        shifted_masks = []
        for annotation in coco.imgToAnns[image_id]:
            x, y, width, height = annotation['bbox']
            instance = dict(
                bbox=[x, y, x + width, y + height],
                bbox_label=coco.getCatIds().index(annotation['category_id']),
                ignore_flag=annotation['iscrowd'],
                area=annotation['area'],
                mask=annotation['segmentation'],
            )
            truth.append(instance)
            shifted_masks.append(np.roll(coco.annToMask(annotation), 2, axis=1))
        boxes = np.array([instance['bbox'] for instance in truth]).reshape(-1, 4)
        noisy_boxes = (boxes + rng.normal(0, 1, boxes.shape)).astype(np.float32)
        scores = rng.random(len(truth), np.float32)
        labels = [instance['bbox_label'] for instance in truth]
        masks = torch.tensor(np.array(shifted_masks, bool).reshape(-1, *shape))
        data.append(dict(sample('', truth, noisy_boxes, scores, labels, shape, masks=masks), img_id=image_id))

    classes = CocoDataset.METAINFO['classes']
    expected = evaluate(reference, classes, data)
    assert 0.2 < expected['segm_mAP'] < 0.9
    assert evaluate(InstanceMetric(['bbox', 'segm']), classes, data) == pytest.approx(expected, abs=6e-4)
