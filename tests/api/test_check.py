"""`check` finds the faults in a dataset, and the fatal ones stop training too."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.evaluator import Evaluator
from mmengine.structures import InstanceData
from PIL import Image

from plgvit_mm.config.loading import load_config
from plgvit_mm.patches.applying import patches_for_run

from .. import folders
from ..folders import CLASSES, initialised, put
from ..helpers import plgvit, refusal


@pytest.fixture
def as_in_a_run():
    with patches_for_run('mmdet'):
        yield


def report(capsys, status, *args):
    """Run check on my.py, assert its exit status, and return what it printed."""
    capsys.readouterr()
    assert plgvit('check', 'my.py', *args) == status
    return capsys.readouterr().out


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def truncate(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])


def add_exif_rotation(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(path).save(path, exif=exif)


def test_it_counts_the_classes_and_draws_samples(capsys):
    initialised('voc')
    output = report(capsys, 0, '--out-dir', 'seen')
    for name in CLASSES:
        assert re.search(rf'{name} +4 +2\n', output)
    assert '0 errors, 0 warnings' in output
    assert np.asarray(Image.open('seen/samples.jpg')).std() > 10


@pytest.mark.parametrize(
    'spoil, finding',
    [
        (Path.unlink, 'Images of train that are gone'),
        (lambda path: path.write_bytes(b''), 'cannot be read'),
        (truncate, 'truncated'),
        (lambda path: Image.open(path).resize((50, 50)).save(path), 'the image is 50×50, and its labels are for 96×64'),
        (add_exif_rotation, 'EXIF'),
        (lambda path: shutil.copy('data/val/7.jpg', path), 'New images'),
    ],
)
def test_a_bad_image_is_found(capsys, spoil, finding):
    spoil(initialised('coco') / 'train/2.jpg')
    output = report(capsys, 1)
    assert finding in output
    assert 'train/2.jpg' in output


@pytest.mark.parametrize(
    'box, status, finding',
    [([5, 5, 0, 9], 0, 'no area'), ([200, 5, 9, 9], 1, 'wholly outside'), ([80, 5, 60, 9], 0, 'reach beyond')],
)
def test_a_bad_box_is_found(capsys, box, status, finding):
    edit_json(initialised('coco') / 'annotations/train.json', lambda labels: labels['annotations'][0].update(bbox=box))
    output = report(capsys, status)
    assert finding in output
    assert 'train/0.jpg' in output


def test_a_stray_mask_value_stops_check_and_training(capsys):
    put(initialised('masks') / 'train/masks/3.png', np.full((64, 96), 9, np.uint8))
    assert 'train/masks/3.png: 9' in report(capsys, 1)
    assert 'train/masks/3.png: 9' in refusal(capsys, 'train', 'my.py')


def test_a_class_that_only_validation_has_is_reported(capsys):
    folders.folders(Path('data'))
    shutil.rmtree('data/train/eel')
    assert plgvit('init', 'data', '--out', 'my.py') == 0
    assert re.search(r"Classes in val but not in train.*\n +'eel'", report(capsys, 0))


def test_a_head_of_another_size_is_found(capsys):
    initialised('voc')
    output = report(capsys, 1, '--cfg-options', 'model.bbox_head.num_classes=80')
    assert 'model.bbox_head.num_classes is 80, but the data has 3' in output


def write_stock_config(classes):
    """A config written by hand, with upstream's dataset and metric."""
    put(
        Path('my.py'),
        f"""
_base_ = 'plgvit_mm::faster_rcnn_plgvit_t_1x.py'
model = dict(roi_head=dict(bbox_head=dict(num_classes=3)))
common = dict(data_root='data', metainfo=dict(classes={classes!r}))
train_dataloader = dict(dataset=dict(common, ann_file='annotations/train.json', data_prefix=dict(img='train')))
val_dataloader = dict(dataset=dict(common, ann_file='annotations/val.json', data_prefix=dict(img='val')))
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(ann_file='data/annotations/val.json')
""",
    )


@pytest.mark.parametrize('stock', [False, True])
def test_a_misspelt_class_stops_training_and_both_sets_are_listed(capsys, stock):
    initialised('coco')
    if stock:
        write_stock_config(('cat', 'Dog', 'eel'))
    else:
        put(Path('my.py'), Path('my.py').read_text().replace("'dog'", "'Dog'"))
    message = refusal(capsys, 'train', 'my.py')
    assert "'cat', 'dog', 'eel'" in message
    assert "'cat', 'Dog', 'eel'" in message


@pytest.mark.parametrize('stock', [False, True])
def test_perfect_predictions_score_one_when_validation_has_other_category_ids(stock, as_in_a_run):
    def renumber(labels):
        for entry in labels['categories']:
            entry['id'] = 4 - entry['id']
        labels['categories'].reverse()
        for entry in labels['annotations']:
            entry['category_id'] = 4 - entry['category_id']
            if stock:  # CocoMetric, through pycocotools, never matches an annotation whose id is 0
                entry['id'] += 1

    edit_json(initialised('coco') / 'annotations/val.json', renumber)
    if stock:
        write_stock_config(CLASSES)
    assert folders.labels_of('my.py', 'val') == folders.truth('coco', 'val')
    dataset = folders.dataset_of('my.py', 'val')
    evaluator = Evaluator(load_config('my.py').val_evaluator)
    evaluator.dataset_meta = dataset.metainfo
    for index in range(len(dataset)):
        sample = dataset[index]['data_samples']
        objects = folders.objects(int(Path(sample.img_path).stem))
        labels = torch.tensor([label for label, _ in objects])
        boxes = torch.tensor([box for _, box in objects])
        sample.pred_instances = InstanceData(bboxes=boxes.float(), labels=labels, scores=torch.ones(2))
        evaluator.process([sample])
    assert evaluator.evaluate(len(dataset))['coco/bbox_mAP'] == pytest.approx(1)
