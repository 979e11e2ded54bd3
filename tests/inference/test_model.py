"""Loading a model in Python, predicting with it, and the report of its test."""

import csv
import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import plgvit_mm
from plgvit_mm.inference.records import as_text

from .. import folders
from ..data.reading import items
from ..helpers import plgvit, refusal
from ..tasks.relabelled import MASK_RCNN, relabelled_data


@pytest.fixture
def photo():
    folders.photo(Path('photo.png'), 4)
    return cv2.imread('photo.png')


@pytest.mark.parametrize('name', ['classifier', 'gfl', 'upernet'])
def test_every_kind_of_input_gives_the_same_result(trained, photo, name):
    model = plgvit_mm.load(trained(name)[1])
    from_file = model.predict('photo.png', threshold=0)
    assert from_file.path == Path('photo.png')
    assert sum(from_file.counts().values()) > 0
    expected = from_file.to_dict()
    assert model.predict(Image.open('photo.png'), threshold=0).to_dict() == expected
    assert model.predict(photo, threshold=0).to_dict() == expected
    content = Path('photo.png').read_bytes()
    assert model.predict(content, threshold=0).to_dict() == expected
    assert model.predict([bytearray(content)], threshold=0)[0].to_dict() == expected
    assert model.predict(photo[..., ::-1], rgb=True, threshold=0).to_dict() == expected


def current_scope():
    return getattr(DefaultScope.get_current_instance(), 'scope_name', None)


def test_models_of_three_tasks_take_turns(trained, photo):
    checkpoints = [trained(name)[1] for name in ('classifier', 'gfl', 'upernet')]
    scope = current_scope()
    models = [plgvit_mm.load(checkpoint) for checkpoint in checkpoints]
    assert [model.task for model in models] == ['classification', 'detection', 'segmentation']
    result_types = [type(model.predict(photo)) for model in models * 2]
    assert result_types == [plgvit_mm.Classification, plgvit_mm.Detections, plgvit_mm.Segmentation] * 2
    assert current_scope() == scope


def test_a_mask_rcnn_keeps_its_task_after_training(trained):
    assert plgvit_mm.load(trained('mask_rcnn')[1]).task == 'instances'


@pytest.mark.parametrize(
    'image, message',
    [
        (np.zeros((3, 64, 96), np.uint8), 'must have the shape'),
        (np.zeros((64, 96, 3)), 'must be uint8'),
        ([3], 'must be a path'),
        ('gone.jpg', 'gone.jpg'),
        (b'no image', 'The given bytes: cannot read the image'),
        (b'', 'The given bytes: cannot read the image'),
    ],
)
def test_what_is_no_image_is_refused(trained, image, message):
    model = plgvit_mm.load(trained('classifier')[1])
    with pytest.raises(plgvit_mm.UserError, match=message):
        model.predict(image)


@pytest.mark.parametrize(
    'options, message',
    [
        (dict(threshold=1.5), 'from 0 to 1'),
        (dict(tile=8), 'from 32 to 16384'),
        (dict(tile=64), 'for detectors and segmenters'),
        (dict(tta=True), 'needs a detector'),
    ],
)
def test_a_bad_option_is_refused_before_any_image_is_read(trained, options, message):
    model = plgvit_mm.load(trained('classifier')[1])
    with pytest.raises(plgvit_mm.UserError, match=message):
        model.predict('gone.jpg', **options)


@pytest.mark.parametrize(
    'code', ["model = open('ran', 'w')", "model = dict(type='io.open', file='ran', mode='w')", "open('ran', 'w')"]
)
def test_a_checkpoints_config_is_never_run(trained, code):
    checkpoint = torch.load(trained('classifier')[1], weights_only=True)
    checkpoint['meta']['cfg'] = f"default_scope = 'mmpretrain'\n{code}"
    torch.save(checkpoint, 'trap.pth')
    with pytest.raises(plgvit_mm.UserError, match='trap.pth'):
        plgvit_mm.load('trap.pth')
    assert not Path('ran').exists()


def infer_on_photos(checkpoint, *flags):
    """Run the command on five photos, one with a very long name that starts as a formula. Return its records."""
    names = ['0.jpg', '1.jpg', '2.jpg', '3.jpg', f'={"x" * 245}.jpg']
    for number, name in enumerate(names):
        folders.photo(Path(name), number)
    assert plgvit('infer', checkpoint, '--score-thr', 0.1, *names, '--no-pictures', *flags) == 0
    assert not Path('predictions/pictures').exists()
    records = [json.loads(line) for line in Path('predictions/predictions.jsonl').read_text().splitlines()]
    assert all(record['objects'] for record in records)
    return records


def test_the_table_counts_each_images_objects(trained):
    records = infer_on_photos(trained('faster_rcnn')[1])
    with open('predictions/counts.csv', encoding='utf-8-sig') as stream:
        rows = list(csv.DictReader(stream))
    for row, record in zip(rows, records, strict=True):
        names = [item['name'] for item in record['objects']]
        assert [int(row[name]) for name in folders.CLASSES] == [names.count(name) for name in folders.CLASSES]
    assert (rows[0]['file'], rows[0]['frame']) == ('0.jpg', '')
    assert rows[-1]['file'].startswith("'=x")


def test_a_name_in_the_table_is_no_formula():
    assert [as_text(name) for name in ('=1+1', '@a', '-3', 'cat')] == ["'=1+1", "'@a", "'-3", 'cat']


@pytest.mark.parametrize('label_format', ['coco', 'yolo', 'voc', 'labelme'])
def test_saved_labels_are_read_back(trained, label_format):
    records = infer_on_photos(trained('faster_rcnn')[1], '--save', label_format)
    plgvit_mm.init('predictions/labelled', 'my.py', scratch=True)
    classes = Config.fromfile('my.py').metainfo.classes
    items_by_initial = {Path(item['img_path']).name[0]: item for item in items('train') + items('val')}
    tolerance = 0.51 if label_format == 'voc' else 0.02  # VOC holds whole pixels
    compared = 0
    for record in records:
        item = items_by_initial[record['file'][0]]
        assert len(item['instances']) + len(item['left_out']) == len(record['objects'])
        for predicted in record['objects']:
            x1, y1, x2, y2 = predicted['box']
            if min(x2 - x1, y2 - y1) > 2:
                boxes = [box['bbox'] for box in item['instances'] if classes[box['bbox_label']] == predicted['name']]
                assert np.abs(np.subtract(boxes, predicted['box'])).max(1).min() <= tolerance
                compared += 1
    assert compared >= len(records)


def test_a_video_that_cannot_be_played_fails_the_command(trained, capsys):
    Path('clip.mp4').write_bytes(b'no video')
    assert 'clip.mp4' in refusal(capsys, 'infer', trained('classifier')[1], 'clip.mp4')


def test_the_scores_and_the_report_agree_with_pycocotools_on_the_results_file(tmp_path):
    data = relabelled_data(tmp_path)
    scores = plgvit_mm.test(MASK_RCNN, data_root=data, work_dir='out', out='results.json')
    truth = COCO(data / 'annotations/val.json')
    for iou_type in ('segm', 'bbox'):
        scorer = COCOeval(truth, truth.loadRes('results.json'), iou_type)
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
        assert scorer.stats[0] > 0.1
        assert scores[f'coco/{iou_type}_mAP'] == pytest.approx(scorer.stats[0])
    report = json.loads(Path('out/report.json').read_text())
    assert report['summary']['AP50'] == pytest.approx(scorer.stats[1])


def test_a_detectors_report_counts_each_object_and_needs_no_other_file(trained):
    plgvit_mm.test(trained('mask_rcnn')[1], work_dir='out')
    report = json.loads(Path('out/report.json').read_text())
    assert [sum(row) for row in report['confusion'][:3]] == [2, 2, 2]
    assert not re.search('(src|href)="(?!data:)', Path('out/report.html').read_text())


@pytest.mark.parametrize(
    'name, key, figure', [('upernet', 'mIoU', 'mIoU'), ('classifier', 'accuracy/top1', 'accuracy')]
)
def test_the_other_reports_agree_with_the_metric(trained, name, key, figure):
    scores = plgvit_mm.test(trained(name)[1], work_dir='out')
    report = json.loads(Path('out/report.json').read_text())
    assert 100 * report['summary'][figure] == pytest.approx(scores[key], abs=0.01)


def report_and_results(trained, name, **options):
    """Return the report of a test with these options, and what ``predict`` gives with them on the same images."""
    config, checkpoint = trained(name)
    plgvit_mm.test(checkpoint, work_dir='out', **options)
    images = sorted((config.parent / 'data/val').rglob('*.jpg'))
    return json.loads(Path('out/report.json').read_text()), plgvit_mm.load(checkpoint).predict(images, **options)


@pytest.mark.slow
def test_a_detectors_test_by_tiles_scores_what_predict_gives(trained):
    report, results = report_and_results(trained, 'mask_rcnn', tile=48, tta=True)
    assert sum(len(result) for result in results) > 0
    assert [row['predicted'] for row in report['counts']] == [len(result) for result in results]


@pytest.mark.slow
def test_a_segmenters_test_by_tiles_scores_what_predict_gives(trained):
    report, results = report_and_results(trained, 'semantic_fpn', tile=48)
    # The last two rows of each mask are unlabelled, so the report does not count them.
    pixel_counts = sum(np.bincount(result.labels[:-2].ravel(), minlength=3) for result in results)
    assert pixel_counts.sum() > 0
    assert [row['predicted'] for row in report['classes']] == pixel_counts.tolist()
