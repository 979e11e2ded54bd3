"""A random dataset is written in each format, among unrelated files, and must be read back unchanged."""

import json
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from mmengine.registry import DATASETS

import plgvit_mm
from plgvit_mm.data import writers
from plgvit_mm.data.formats import FORMATS
from plgvit_mm.data.formats.cvat import CVATDataset
from plgvit_mm.data.object_masks import CroppedMask, as_rle
from plgvit_mm.data.splits.holdout import held_out

from ..folders import dataset_of, masks, put
from .reading import boxes, files, items, pixels

NAMES = ('cat', 'dog é', '猫')
ROOT = Path('data')


def init(root=ROOT, **options):
    return plgvit_mm.init(root, 'my.py', scratch=True, **options)


def noise(rng):
    return rng.integers(0, 255, (48, 64, 3), np.uint8)


def plain_image(shade):
    return np.full((48, 64, 3), shade, np.uint8)


def add_unrelated_files(rng, written):
    put(ROOT / 'notes.txt', 'Taken in spring.\n')
    put(ROOT / 'tool/settings.json', '{"broken": ')
    put(ROOT / 'tool/layout.xml', '<window>')
    put(ROOT / 'tool/build.yaml', 'steps: [')
    put(ROOT / 'logo.png', rng.integers(0, 255, (9, 9, 3), np.uint8))
    for item in written:
        put(ROOT / f'previews/{item["img_path"].stem}.jpg', noise(rng))


def random_items(rng=None):
    """Write a few images, and return an item with random boxes for each."""
    rng = rng or np.random.default_rng(0)
    written = []
    for number in range(rng.integers(6, 14)):
        path = ROOT / f'images/p {number}.{rng.choice(["jpg", "png"])}'
        put(path, noise(rng))
        instances = []
        for top_left in rng.integers(1, 20, (rng.integers(1, 4), 2)):
            bottom_right = top_left + rng.integers(5, 25, 2)
            instances.append(dict(bbox=[*top_left.tolist(), *bottom_right.tolist()], bbox_label=int(rng.integers(3))))
        written.append(dict(img_path=path, height=48, width=64, instances=instances))
    return written


def write_saved(format_name, root, written, classes):
    """Write labels as ``infer --save`` does, after moving the images to where that format has them."""
    writer = writers.WRITERS[format_name]
    for item in written:
        new_path = root / writer.image_folder / item['img_path'].name
        new_path.parent.mkdir(exist_ok=True)
        item['img_path'] = item['img_path'].rename(new_path)
    writer.write(root, written, classes)


def write_cvat(root, written, classes):
    xml = '<annotations><version>1.1</version>'
    for item in written:
        xml += f'<image name="{item["img_path"].name}" width="64" height="48">'
        for instance in item['instances']:
            x1, y1, x2, y2 = instance['bbox']
            xml += f'<box label="{classes[instance["bbox_label"]]}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/>'
        xml += '</image>'
    put(root / 'annotations.xml', xml + '</annotations>')


def write_kitti(root, written, classes):
    for item in written:
        text = ''
        for instance in item['instances']:
            x1, y1, x2, y2 = instance['bbox']
            text += f'{classes[instance["bbox_label"]]} 0 0 0 {x1} {y1} {x2} {y2} 0 0 0 0 0 0 0\n'
        put(root / f'labels/{item["img_path"].stem}.txt', text)


WRITERS = dict(
    coco=partial(write_saved, 'coco'),
    voc=partial(write_saved, 'voc'),
    yolo=partial(write_saved, 'yolo'),
    labelme=partial(write_saved, 'labelme'),
    cvat=write_cvat,
    kitti=write_kitti,
)


@pytest.mark.parametrize('name', FORMATS)
def test_a_format_has_its_modules_name_and_a_registered_dataset(name):
    assert FORMATS[name].name == name
    assert DATASETS.get(FORMATS[name].dataset).__module__ == f'plgvit_mm.data.formats.{name}'


@pytest.mark.parametrize('seed', range(3))
@pytest.mark.parametrize('format_name', WRITERS)
def test_boxes_are_read_back(format_name, seed):
    rng = np.random.default_rng(seed)
    written = random_items(rng)
    names = ('Car', 'Van', 'Tram') if format_name == 'kitti' else NAMES
    WRITERS[format_name](ROOT, written, names)
    add_unrelated_files(rng, written)

    assert init().found.format == format_name
    read_paths = [item['img_path'] for item in items('train') + items('val')]
    assert sorted(read_paths) == sorted(str(item['img_path'].absolute()) for item in written)
    expected = Counter()
    for item in written:
        expected.update((names[instance['bbox_label']], *instance['bbox']) for instance in item['instances'])
    assert boxes('train') + boxes('val') == expected


@pytest.mark.parametrize('format_name', ['coco', 'yolo', 'labelme'])
def test_instance_masks_are_read_back(format_name):
    written = random_items()
    for item in written:
        for instance in item['instances']:
            x1, y1, x2, y2 = instance['bbox']
            instance['mask'] = CroppedMask(np.tri(y2 - y1, x2 - x1, 3, bool), x1, y1).encode(48, 64)
    write_saved(format_name, ROOT, written, NAMES)

    assert init().plan.task == 'instances'
    read = {Path(item['img_path']).name: item for item in items('train') + items('val')}
    for item in written:
        read_instances = read[item['img_path'].name]['instances']
        for read_instance, instance in zip(read_instances, item['instances'], strict=True):
            actual = CroppedMask.decode(as_rle(read_instance['mask'], 48, 64))
            expected = CroppedMask.decode(instance['mask'])
            assert actual.box == expected.box
            assert np.array_equal(actual.pixels, expected.pixels)


@pytest.mark.parametrize('seed', range(2))
@pytest.mark.parametrize(
    'table_file, heading, row',
    [
        (None, None, None),
        ('class_dict.csv', '', '{name}, {r}, {g}, {b}'),
        ('class_dict.csv', 'Our classes\nb;g;r;name\n', '{b}.0;{g}.0;{r}.0;{name}'),
        ('labelmap.txt', '', '{name}:{r},{g},{b}::'),
        ('label_colors.txt', '', '{r} {g} {b}\t{name}'),
    ],
)
def test_colour_masks_are_read_back(seed, table_file, heading, row):
    rng = np.random.default_rng(seed)
    colours = np.array([(0, 0, 0), (0, 128, 9), (200, 0, 0)], np.uint8)
    written = random_items(rng)
    pixel_counts = np.zeros(3, int)
    for item in written:
        labels = rng.integers(3, size=(6, 8)).repeat(8, 0).repeat(8, 1)
        put(ROOT / f'masks/{item["img_path"].stem}.png', colours[labels])
        pixel_counts += np.bincount(labels.ravel())
    add_unrelated_files(rng, written)
    if table_file:
        rows = [row.format(name=name, r=r, g=g, b=b) for name, (r, g, b) in zip(NAMES, colours, strict=True)]
        put(ROOT / table_file, heading + '\n'.join(rows))

    init()
    names = NAMES if table_file else ('#000000', '#008009', '#c80000')
    assert Counter(pixels('train')) + Counter(pixels('val')) == dict(zip(names, pixel_counts, strict=True))


def test_a_class_table_that_cannot_be_used_is_reported():
    masks(ROOT)
    put(ROOT / '_classes.csv', '0,cat\none,dog\n2,eel\n')
    assert '_classes.csv is not used' in str(init())


def test_class_names_that_look_alike_are_reported():
    write_saved('voc', ROOT, random_items(), ('red cat', 'Red\xa0cat', 'eel'))
    assert "'Red\\xa0cat' and 'red cat'" in str(init())


def test_masks_may_have_255_classes_and_an_ignored_value():
    every_value = np.arange(256, dtype=np.uint8).reshape(16, 16).repeat(3, 0).repeat(4, 1)
    for number in range(4):
        put(ROOT / f'images/{number}.jpg', plain_image(number * 50))
        put(ROOT / f'masks/{number}.png', every_value)
    stats = init().found
    assert stats.mask_values == list(range(255))
    assert stats.ignore_values == [255]


def test_xml_is_read_in_the_encoding_that_it_declares():
    write_saved('voc', ROOT, random_items(), ('猫', '狗', '鱼'))
    for path in ROOT.rglob('*.xml'):
        path.write_bytes(f'<?xml version="1.0" encoding="GBK"?>{path.read_text("utf-8")}'.encode('gbk'))
    assert set(init().found.classes) == {'猫', '狗', '鱼'}


def write_yolo_keypoints(points):
    for item in random_items():
        put(ROOT / f'labels/{item["img_path"].stem}.txt', f'0 0.75 0.75 0.25 0.5 {points}\n')


@pytest.mark.parametrize('points', ['0.45 0.45 2 0.6 0.5 1', '0.7 0.6 0.8 0.8'])
def test_yolo_lines_that_may_hold_keypoints_need_the_columns_option(points):
    write_yolo_keypoints(points)
    with pytest.raises(plgvit_mm.UserError, match='a box and keypoints'):
        init()
    init(columns='boxes')
    assert set(boxes('train')) == {('0', 40, 24, 56, 48)}


def test_yolo_keypoints_that_data_yaml_describes_are_skipped():
    write_yolo_keypoints('0.45 0.45 0.6 0.5')
    put(ROOT / 'data.yaml', 'names: [a]\nkpt_shape: [2, 2]\n')
    init()
    assert set(boxes('train')) == {('a', 40, 24, 56, 48)}


def test_each_kind_of_labelme_shape():
    shapes = [
        dict(label='a', shape_type='circle', points=[[20, 20], [26, 28]]),
        dict(label='b', shape_type='polygon', group_id=1, points=[[1, 1], [9, 1], [5, 9]]),
        dict(label='b', shape_type='polygon', group_id=1, points=[[31, 31], [39, 31], [35, 39]]),
        dict(label='a', shape_type='point', points=[[5, 5]]),
    ]
    for number, item in enumerate(random_items()):
        content = dict(shapes=shapes, imagePath=f'..\\images\\{item["img_path"].name}')
        put(ROOT / f'json/{number}.json', json.dumps(content))
    assert 'shapes are points, lines' in str(init())
    assert set(boxes('train')) == {('a', 10, 10, 30, 30), ('b', 1, 1, 39, 39)}


def test_each_kind_of_cvat_shape():
    put(ROOT / 'images/a.jpg', plain_image(0))
    put(
        ROOT / 'labels.xml',
        """<annotations><image name="a.jpg" width="64" height="48">
        <tag label="day"/>
        <points label="dot" points="1,1"/>
        <box label="turned" xtl="10" ytl="20" xbr="30" ybr="24" rotation="90"/>
        <ellipse label="oval" cx="20" cy="20" rx="9" ry="4"/>
        <polygon label="triangle" points="1,1;9,1;5,9"/>
        <mask label="painted" rle="1,5" left="4" top="5" width="3" height="2"/>
        </image></annotations>""",
    )
    dataset = CVATDataset(
        data_root=str(ROOT),
        ann_file='labels.xml',
        data_prefix=dict(img='images'),
        metainfo=dict(classes=()),
        lazy_init=True,
    )
    [item] = dataset.read()
    assert {instance['category']: instance['bbox'] for instance in item['instances']} == dict(
        turned=[18, 12, 22, 32], oval=[11, 16, 29, 24], triangle=[1, 1, 9, 9], painted=[4, 5, 7, 7]
    )
    painted = CroppedMask.decode(item['instances'][-1]['mask'])
    assert painted.pixels.tolist() == [[False, True, True], [True, True, True]]
    assert len(item['remarks']) == 1


def video_of(item):
    return int(Path(item['img_path']).parts[-3].removeprefix('v'))


def test_frames_numbered_alike_pair_within_their_sequence_and_stay_together():
    for video in range(10):
        for frame in range(3):
            put(ROOT / f'v{video}/images/{frame}.png', plain_image(3 * video + frame))
            put(ROOT / f'v{video}/labels/{frame}.txt', f'0 0.5 0.5 {(video + 10) / 32} 0.5\n')
    init()
    train_videos = {video_of(item) for item in items('train')}
    val_videos = {video_of(item) for item in items('val')}
    assert len(val_videos) == 2
    assert train_videos == set(range(10)) - val_videos
    for item in items('train'):
        assert item['instances'][0]['bbox'][0] == 22 - video_of(item)


@pytest.mark.parametrize('numbers, are_frames', [(range(0, 25, 5), True), ((3, 17, 120, 400, 971), False)])
def test_named_folders_stay_whole_only_if_their_files_are_frames(numbers, are_frames):
    for folder_index, name in enumerate(('crack', 'dent', 'fray', 'hole', 'stain')):
        for index, number in enumerate(numbers):
            put(ROOT / f'{name}/images/{name}{number}.png', plain_image(5 * folder_index + index))
            put(ROOT / f'{name}/labels/{name}{number}.txt', '0 0.5 0.5 0.5 0.5\n')
    assert ('held out whole' in str(init())) == are_frames
    train_folders = {name.split('/')[0] for name in files('train')}
    val_folders = {name.split('/')[0] for name in files('val')}
    assert len(files('val')) == 5
    assert train_folders.isdisjoint(val_folders) == are_frames


@pytest.mark.parametrize('seed', range(20))
def test_an_automatic_split_has_every_class_on_both_sides(seed):
    images_per_class = [60, 25, 8, 3, 2, 1]
    labels = np.random.default_rng(seed).permutation(np.repeat(range(6), images_per_class)).tolist()
    paths = [f'/nowhere/{seed}_{number}.jpg' for number in range(len(labels))]
    val_indices = held_out(paths, [[label] for label in labels], 0.2, '/nowhere')
    assert len(val_indices) == 20
    assert {labels[index] for index in val_indices} == set(range(5))  # The last class has only one image.
    assert {label for index, label in enumerate(labels) if index not in val_indices} == set(range(6))


def test_folders_beside_a_table_of_labels_are_not_classes():
    for number in range(8):
        folder = 'north' if number % 2 else 'south'
        put(ROOT / f'{folder}/{number}.jpg', noise(np.random.default_rng(number)))
    put(ROOT / 'table.csv', ''.join(f'{number}.jpg,1,2,cat\n' for number in range(8)))
    with pytest.raises(plgvit_mm.UserError, match='table.csv may hold labels.*--format folders'):
        init()
    assert init(format='folders').found.classes == ['north', 'south']


@pytest.mark.parametrize('name, class_count', [('agar', 5), ('bdd100k', 10)])
def test_the_papers_datasets_are_recognised(samples, name, class_count):
    stats = init(samples / name).found
    assert stats.format == name
    assert len(stats.classes) == class_count
    assert len(dataset_of('my.py', 'val')) == stats.images['val']
    assert not plgvit_mm.check('my.py').errors


def test_agar_plates_without_lists_have_every_class_in_both_splits():
    classes = ('S.aureus', 'B.subtilis', 'P.aeruginosa', 'E.coli', 'C.albicans')
    for plate in range(25):
        colony = {'class': classes[plate % 5], 'x': 4, 'y': 4, 'width': 20, 'height': 20}
        put(ROOT / f'{plate}.png', noise(np.random.default_rng(plate)))
        put(ROOT / f'{plate}.json', json.dumps(dict(colonies_number=1, labels=[colony])))
    assert init().found.images == dict(train=20, val=5)
    plates = dataset_of('my.py', 'val')
    labels = [plates.get_data_info(index)['instances'][0]['bbox_label'] for index in range(len(plates))]
    assert sorted(labels) == [0, 1, 2, 3, 4]


def test_masks_beside_their_photos_in_class_folders_are_not_photos():
    for number in range(8):
        folder = 'kindB' if number % 2 else 'kindA'
        put(ROOT / f'{folder}/{number}.jpg', noise(np.random.default_rng(number)))
        put(ROOT / f'{folder}/{number}.png', np.tri(48, 64, number, np.uint8) * 255)
    stats = init().found
    assert stats.format == 'masks'
    assert stats.mask_values == [0, 255]
    assert stats.images.total() == 8


def test_a_folder_of_augmented_images_is_not_pooled_with_what_is_held_out():
    written = random_items()
    write_saved('voc', ROOT, written, NAMES)
    for name in ('JPEGImages', 'Annotations'):
        shutil.copytree(ROOT / name, ROOT / 'aug' / name)
    result = init()
    assert 'aug/JPEGImages: left out' in str(result)
    assert result.found.images.total() == len(written)
