"""An image keeps its split whatever happens to the folder, and every change is reported."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from mmengine.registry import DATASETS
from PIL import Image

import plgvit_mm
from plgvit_mm.config.loading import load_config
from plgvit_mm.data.checks.changes import check_changes
from plgvit_mm.data.checks.findings import Findings, Level
from plgvit_mm.data.formats import LoadIndexMask
from plgvit_mm.data.index import images as index_images
from plgvit_mm.data.index.new_folder import read_new_folder

from .. import folders
from ..folders import put
from ..helpers import ROOT, plgvit
from .project import (
    add_to_class_folders,
    add_to_yolo,
    class_of,
    classes_by_number,
    datasets,
    init,
    numbers,
    photo,
    records,
    update,
)


def findings(dataset, level):
    found = Findings()
    check_changes([dataset], found)
    return '\n'.join(found.describe(level))


def test_renamed_images_keep_their_split_and_new_ones_wait_for_an_update():
    add_to_class_folders(range(20))
    init()
    build = datasets()
    held_out = numbers(build('val'))
    assert len(held_out) == 4

    for path in list(Path('data').glob('*/*')):
        path.rename(path.with_name(f'IMG_{path.name[::-1][4:]}.png'))
    add_to_class_folders(range(20, 30))
    assert numbers(build('val')) == held_out
    assert numbers(build('train')) == set(range(20)) - held_out
    assert 'New images. They are not used until you run `plgvit init --update' in findings(build('val'), Level.WARNING)

    assert update().added == dict(train=8, val=2)
    assert numbers(build('val')) & set(range(20)) == held_out
    assert findings(build('val'), Level.WARNING) == ''


def test_a_new_class_waits_for_an_update_too():
    add_to_class_folders(range(10))
    init()
    photo('data/bird/a.png', 50)
    photo('data/bird/b.png', 51)
    assert [Path(path).name for path in datasets()('val').changes.appeared] == ['a.png', 'b.png']
    assert update().new_classes == ['bird']
    dataset = datasets()('val')
    assert dataset.metainfo['classes'] == ('cat', 'dog', 'bird')
    assert [name for number, name in classes_by_number(dataset).items() if number >= 50] == ['bird']


def test_a_config_inside_its_data_folder_never_reads_our_outputs(monkeypatch):
    add_to_class_folders(range(10))
    monkeypatch.chdir('data')
    init('.')
    assert plgvit_mm.check('my.py').samples.is_file()
    assert findings(datasets()('val'), Level.WARNING) == ''
    assert init('.', force=True).found.classes == ['cat', 'dog']


def test_a_deleted_image_comes_back_on_its_own_side():
    add_to_yolo(range(6), subfolder='train')
    add_to_yolo(range(6, 9), subfolder='val')
    init()
    Path('data/images/train/p0.png').unlink()
    Path('data/labels/train/p0.txt').unlink()
    assert update().gone == ['images/train/p0.png']

    add_to_yolo([0], subfolder='val', stem='again{}')
    assert '1 images stay in the split that they had before' in str(update())
    assert numbers(datasets()('val')) == {6, 7, 8}


def test_frames_of_a_video_stay_together_as_clips_are_added():
    def add_clip(clip, frames):
        add_to_yolo([10 * clip + frame for frame in frames], stem=f'clip{clip}_frame_{{}}')

    for clip in range(5):
        add_clip(clip, range(3))
    init()
    build = datasets()
    [first_clip] = {number // 10 for number in numbers(build('val'))}
    for clip in range(10):
        add_clip(clip, range(3, 6))
    update()
    held_clips = {number // 10 for number in numbers(build('val'))}
    assert first_clip in held_clips
    assert not held_clips & {number // 10 for number in numbers(build('train'))}


def test_a_roboflow_export_with_new_bytes_and_another_split_moves_nothing():
    add_to_yolo(range(10))
    init()
    held_out = numbers(datasets()('val'))
    shutil.rmtree('data')
    add_to_yolo(range(5), 'export', 'train', stem='p{}_png.rf.0a1b')
    add_to_yolo(range(5, 10), 'export', 'val', stem='p{}_png.rf.0a1b')
    for path in Path('export').rglob('*.png'):
        Image.open(path).save(path, compress_level=0)
    update('export')
    assert numbers(datasets()('val')) == held_out


def test_yolo_labels_in_another_class_order_keep_their_names():
    add_to_yolo(range(10))
    init()
    add_to_yolo(range(10), names=('dog', 'bird', 'cat'))
    dataset = datasets()('train')
    assert classes_by_number(dataset) == {number: class_of(number) for number in numbers(dataset)}
    assert dataset.changes.relabelled == []


def test_masks_in_another_class_order_keep_their_names():
    folders.masks(Path('data'))
    init()
    put(Path('data/classes.txt'), 'eel\ndog\ncat\n')
    for path in Path('data').glob('*/masks/*.png'):
        mask = np.asarray(Image.open(path))
        put(path, np.where(mask == 255, 255, 2 - mask).astype(np.uint8))
    item = records(datasets()('val'))[0]
    assert LoadIndexMask()(dict(item, ori_shape=(64, 96)))['gt_seg_map'].tolist() == folders.mask(6).tolist()


def test_numbered_classes_can_be_named_in_the_config():
    add_to_yolo(range(10))
    Path('data/classes.txt').unlink()
    init()
    put(Path('my.py'), Path('my.py').read_text().replace("('0', '1')", "('cat', 'dog')"))
    for _ in range(2):
        dataset = datasets()('val')
        assert classes_by_number(dataset) == {number: class_of(number) for number in numbers(dataset)}
        assert update().new_classes == []


def test_a_copied_project_uses_its_own_data():
    add_to_yolo(range(10), 'v1/data')
    plgvit_mm.init('v1/data', 'v1/my.py', scratch=True)
    copy = Path('it\'s "v2"').absolute()
    shutil.copytree('v1', copy)
    assert all(Path(item['img_path']).is_relative_to(copy) for item in records(datasets(copy / 'my.py')('train')))
    assert str(Path.cwd()) not in Path('v1/my.py').read_text() + Path('v1/my.index').read_text()


def test_data_root_keeps_the_split_of_a_copy_and_scores_all_of_other_images():
    add_to_yolo(range(10))
    init()
    held_out = numbers(datasets()('val'))
    Path('data').rename('moved')
    add_to_yolo(range(100, 120), 'new')
    assert numbers(datasets(data_root='moved')('test')) == held_out
    assert numbers(datasets(data_root='new')('test')) == set(range(100, 120))
    with pytest.raises(plgvit_mm.UserError, match='none of the images'):
        datasets(data_root='new')('train')


@pytest.mark.parametrize('lost, level', [(1, Level.ERROR), (9, Level.FATAL)])
@pytest.mark.parametrize('pattern', ['images/train/p{}.png', 'labels/train/p{}.txt'])
def test_lost_images_and_label_files_are_reported_and_left_out(pattern, lost, level):
    add_to_yolo(range(10), subfolder='train')
    add_to_yolo(range(10, 12), subfolder='val')
    init()
    for number in range(lost):
        Path('data', pattern.format(number)).unlink()
    dataset = datasets()('train')
    assert numbers(dataset) == set(range(lost, 10))
    assert 'train/p0.png' in findings(dataset, level)


def test_an_update_does_not_teach_an_image_without_its_label_file_as_background():
    add_to_yolo(range(6), subfolder='train')
    add_to_yolo(range(6, 8), subfolder='val')
    init()
    Path('data/labels/train/p0.txt').unlink()
    for _ in range(2):
        assert '1 images have lost their label file' in str(update())
        assert numbers(datasets()('train')) == {1, 2, 3, 4, 5}


def test_changed_labels_and_files_are_used_and_reported():
    add_to_yolo(range(6), subfolder='train')
    add_to_yolo(range(6, 8), subfolder='val')
    init()
    put(Path('data/labels/train/p0.txt'), '1 0.5 0.5 0.5 0.5\n')
    photo('data/images/train/p1.png', 99)
    photo('data/more/a.png', 100)
    dataset = datasets()('train')
    assert classes_by_number(dataset)[0] == 'dog'
    assert [Path(path).name for path in dataset.changes.relabelled + dataset.changes.edited] == ['p0.png', 'p1.png']
    assert 'data/more' in findings(dataset, Level.WARNING)


def test_only_changed_files_are_hashed_again(monkeypatch):
    add_to_class_folders(range(10))
    init()
    photo('data/cat/p0.png', 50)
    hashed = []
    monkeypatch.setattr(index_images, 'file_hash', lambda path: hashed.append(Path(path).name) or 'new')
    datasets()('train')
    assert hashed == ['p0.png']


def test_an_image_in_two_splits_is_dropped_from_training():
    add_to_yolo(range(6), subfolder='train')
    add_to_yolo([5, 6], subfolder='val', stem='other{}')
    assert '1 images are in both training and another split' in str(init())
    build = datasets()
    assert (numbers(build('train')), numbers(build('val'))) == ({0, 1, 2, 3, 4}, {5, 6})


def test_a_validation_split_that_lacks_a_class_or_any_object_is_reported():
    add_to_yolo(range(6), subfolder='train')
    add_to_yolo([6], subfolder='val')
    assert "in no validation image, so the score will say nothing about them: 'dog'" in str(init())
    assert "'dog'" in plgvit_mm.check('my.py').warnings[0]
    put(Path('data/labels/val/p6.txt'), '')
    assert 'The validation images hold no object' in str(update())
    assert plgvit_mm.check('my.py').errors[0].startswith('Nothing to score')


def test_an_update_adds_a_folder_in_another_format_and_keeps_the_edits():
    add_to_yolo(range(100, 110))
    init()
    edited = Path('my.py').read_text() + '# my café\ntotal_batch_size = 3\n'
    put(Path('my.py'), edited)
    folders.voc(Path('more'))
    assert plgvit('init', '--update', 'my.py', 'more') == 0
    assert Path('my.py').read_text() == edited.replace("('cat', 'dog')", "('cat', 'dog', 'eel')")
    labels = {Path(item['img_path']).name: item['instances'] for item in records(datasets()('val'))}
    assert [box['bbox_label'] for box in labels['8.jpg']] == [2, 0]
    assert len(labels) == 2 + 3


def test_corrected_labels_in_a_later_folder_replace_the_earlier_ones():
    add_to_yolo(range(10))
    add_to_yolo(range(10), 'corrected')
    put(Path('corrected/labels/p0.txt'), '1 0.5 0.5 0.5 0.5\n')
    assert init(['data', 'corrected']).found.images == dict(train=8, val=2)
    build = datasets()
    assert (classes_by_number(build('train')) | classes_by_number(build('val')))[0] == 'dog'


def test_folders_for_different_tasks_and_flags_without_effect_are_refused():
    add_to_yolo(range(6))
    add_to_class_folders(range(6), 'sorted')
    with pytest.raises(plgvit_mm.UserError, match='One model learns one task'):
        init(['data', 'sorted'])
    init()
    with pytest.raises(plgvit_mm.UserError, match='--epochs cannot be given with --update'):
        update(epochs=3)
    for plate in range(4):
        photo(f'agar/{plate}.png', plate)
        put(Path(f'agar/{plate}.json'), json.dumps(dict(colonies_number=0, labels=[])))
    with pytest.raises(plgvit_mm.UserError, match='--val-fraction is not for AGAR'):
        init('agar', force=True, val_fraction=0.5)


@pytest.mark.parametrize('content', ['', '[]', '{"version": 1}'])
def test_a_damaged_index_is_named(content):
    put(Path('my.index'), content)
    with pytest.raises(plgvit_mm.UserError, match='my.index'):
        DATASETS.build(dict(type='IndexedDataset', index='my.index', split='val', metainfo=dict(classes=('a',))))


@pytest.mark.parametrize('name', ['coco', 'voc', 'yolo', 'masks', 'folders'])
def test_a_stored_config_gets_an_index_with_the_split_that_it_had(name):
    stored = ROOT / 'tests/stored/files'
    shutil.copytree(stored / 'images' / name, 'data')
    source = (stored / f'init_540002f/{name}.py').read_text()
    put(Path('my.py'), source.replace(f'/tmp/project/images/{name}', str(Path('data').absolute())))

    def labelled_images():
        build = datasets()
        keys = ('img_path', 'instances', 'gt_label', 'seg_map_path', 'mask_values', 'ignore_values')
        splits = [records(build(split)) for split in ('train', 'val', 'test')]
        return [sorted(repr([item.get(key) for key in keys]) for item in items) for items in splits]

    before = labelled_images()
    assert update().added == {}
    assert labelled_images() == before
    assert 'data_root' not in Path('my.py').read_text()
    assert load_config('my.py').data_index == str(Path('my.index').absolute())


def test_a_new_folder_is_read_whole_in_the_class_order_of_the_model():
    folders.coco(Path('new'))
    new = read_new_folder('new', 'detection', ['dog', 'fox', 'cat'])
    assert new.missing_classes == ['eel']
    items = {Path(item['img_path']).stem: item for item in records(DATASETS.build(new.dataset))}
    assert len(items) == 9
    assert [box['bbox_label'] for box in items['0']['instances']] == [2, 0]
    assert [box['bbox_label'] for box in items['1']['instances']] == [0]
