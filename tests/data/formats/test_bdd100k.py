"""Reading both releases of BDD100K's labels."""

import json
from pathlib import Path

import pytest

from plgvit_mm.data.formats import BDD100KDetDataset
from plgvit_mm.data.formats.bdd100k import CLASSES, read_frames
from plgvit_mm.errors import UserError

BOX = dict(x1=10, y1=20, x2=29, y2=49)


def frames_file(content):
    Path('labels.json').write_text(json.dumps(content), encoding='utf-8-sig')
    return 'labels.json'


@pytest.mark.parametrize(
    'split, release, boxes', [('train', None, 13), ('train', 2020, 13), ('train', 2018, 7), ('val', None, 34)]
)
def test_both_releases_are_read(samples, split, release, boxes):
    dataset = BDD100KDetDataset(split, release, data_root=str(samples / 'bdd100k'))
    items = [dataset.get_data_info(index) for index in range(len(dataset))]
    assert sum(len(item['instances']) for item in items) == boxes
    assert all(Path(item['img_path']).is_file() for item in items)


def test_the_october_2020_variant_gives_the_same_classes(samples):
    [variant] = read_frames(samples / 'bdd100k/extra/unitest_val_bdd.json').values()
    [original] = read_frames(samples / 'bdd100k/labels/bdd100k_labels_images_val.json').values()
    assert sorted(box['bbox_label'] for box in variant) == sorted(box['bbox_label'] for box in original)


@pytest.mark.parametrize(
    'label, name, crowd',
    [
        (dict(category='person'), 'pedestrian', 0),
        (dict(category='motor', attributes=None), 'motorcycle', 0),
        (dict(category='bike'), 'bicycle', 0),
        (dict(category='van'), 'car', 0),
        (dict(category='caravan'), 'car', 0),
        (dict(category='other person'), 'pedestrian', 1),
        (dict(category='other vehicle'), 'car', 1),
        (dict(category='trailer'), 'truck', 1),
        (dict(category='bus', attributes=dict(crowd=True)), 'bus', 1),
    ],
)
def test_names_crowds_and_inclusive_edges(label, name, crowd):
    labels = [dict(category='lane', poly2d=[]), dict(category='drivable area', box2d=None), dict(label, box2d=BOX)]
    frames = [dict(name='a.jpg', labels=labels), dict(name='b.jpg', labels=None), dict(name='c.jpg')]
    box = dict(bbox=[10, 20, 30, 50], bbox_label=CLASSES.index(name), ignore_flag=crowd)
    assert read_frames(frames_file(dict(frames=frames))) == {'a.jpg': [box], 'b.jpg': [], 'c.jpg': []}


@pytest.mark.parametrize(
    'label, cause',
    [
        (dict(category='tram', box2d=BOX), "unknown category 'tram'"),
        (dict(box2d=BOX), 'unknown category None'),
        (dict(category='car', box2d=dict(x1=1)), "the field 'y1' is missing"),
        (dict(category='car', box2d={**BOX, 'x2': 'wide'}), "x2 is 'wide', not a number"),
        (dict(category='car', box2d={**BOX, 'y1': float('nan')}), 'y1 is nan'),
        (dict(category='car', box2d={**BOX, 'x2': 2}), 'ends before it starts'),
        (dict(category='car', box2d=[1, 2, 3, 4]), 'not in the expected form'),
        ('car', 'neither a category nor a box2d'),
    ],
)
def test_a_broken_label_names_the_file_the_record_and_the_cause(label, cause):
    frames = [dict(name='a.jpg'), dict(name='b.jpg', labels=[dict(category='car', box2d=BOX), label])]
    with pytest.raises(UserError, match=rf'labels.json: frame 1 \(b.jpg\), label 1: .*{cause}'):
        read_frames(frames_file(frames))


@pytest.mark.parametrize(
    'text, cause',
    [
        ('[{"name": "a', 'not valid JSON'),
        ('{"images": []}', 'not BDD100K labels'),
        ('[{}]', "frame 0: the field 'name'"),
    ],
)
def test_a_broken_file_is_named(text, cause):
    Path('labels.json').write_text(text)
    with pytest.raises(UserError, match=f'labels.json: {cause}'):
        read_frames('labels.json')
