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
    found = dict(bboxes=torch.tensor(boxes).reshape(-1, 4), scores=torch.tensor(scores), labels=torch.tensor(labels))
    return dict(img_path=name, ori_shape=shape, instances=truth, pred_instances={**found, **more})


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
    data = [sample(f'val/{i.path}', i.truth, i.boxes, i.scores, i.labels) for i in reversed(images)]
    assert evaluate(BDD100KMetric('out.json'), CLASSES, data) == pytest.approx(OFFICIAL, abs=1e-5)
    assert score_submission(labels, 'out.json') == pytest.approx(OFFICIAL, abs=1e-5)
    written = json.loads(Path('out.json').read_text())[0]
    assert set(written) == {'name', 'labels'} and set(written['labels'][0]) == {'id', 'category', 'score', 'box2d'}


def plate(colonies, found):
    boxes = [[50.0 * (i % 20), 50.0 * (i // 20), 50.0 * (i % 20) + 40, 50.0 * (i // 20) + 40] for i in range(400)]
    truth = [dict(bbox=box, bbox_label=0, ignore_flag=0) for box in boxes[:colonies]]
    return sample('plate.jpg', truth, boxes[: found + 1], [0.9] * found + [0.2], [0] * (found + 1))


def test_300_perfect_boxes_score_1_and_count_300():
    scores = evaluate(AGARMetric(), ['a'], [plate(300, 300)])
    assert (scores['AP@1000'], scores['count_MAE'], scores['count_sMAPE']) == (pytest.approx(100), 0, 0)
    assert scores['AP@100'] == pytest.approx(100 * 34 / 101)  # recall ends at a third
    assert evaluate(InstanceMetric(max_dets=400), ['a'], [plate(300, 300)])['bbox_mAP'] == pytest.approx(1)


def test_count_errors():
    scores = evaluate(AGARMetric(), ['a'], [plate(30, 10), plate(0, 0), plate(0, 4), plate(5, 5)])
    assert (scores['count_MAE'], scores['count_sMAPE']) == (6, 100 * (20 / 40 + 1) / 4)


def test_instance_metric_equals_mmdetections_on_real_labels(samples):
    from mmdet.datasets import CocoDataset
    from mmdet.evaluation import CocoMetric

    labels = samples / 'coco_tiny/annotations/instances_val2017.json'
    theirs, rng, data = CocoMetric(str(labels), ['bbox', 'segm']), np.random.default_rng(0), []
    coco = theirs._coco_api
    for image_id, image in coco.imgs.items():
        anns = coco.imgToAnns[image_id]
        boxes = np.array([a['bbox'] for a in anns]).reshape(-1, 4) @ (np.eye(4) + np.eye(4, k=2))
        classes = [coco.getCatIds().index(a['category_id']) for a in anns]
        truth = [
            dict(bbox=box.tolist(), bbox_label=label, ignore_flag=a['iscrowd'], area=a['area'], mask=a['segmentation'])
            for a, box, label in zip(anns, boxes, classes, strict=True)
        ]
        shape = image['height'], image['width']
        masks = np.array([np.roll(coco.annToMask(a), 2, 1) for a in anns], bool).reshape(-1, *shape)
        found = (boxes + rng.normal(0, 1, boxes.shape)).astype(np.float32), rng.random(len(anns), np.float32), classes
        data.append(dict(sample('', truth, *found, shape, masks=torch.tensor(masks)), img_id=image_id))
    wanted = evaluate(theirs, CocoDataset.METAINFO['classes'], data)
    assert 0.2 < wanted['segm_mAP'] < 0.9
    assert evaluate(InstanceMetric(['bbox', 'segm']), CocoDataset.METAINFO['classes'], data) == pytest.approx(
        wanted, abs=6e-4
    )
