import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.building import build_model

from .. import folders
from ..folders import CLASSES, SPLITS, WRITERS, initialised, labels_of, put, truth
from ..helpers import plgvit, refusal


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob('*') if path.is_file()}


def assert_reads(layout):
    assert load_config('my.py').metainfo.classes == CLASSES
    for split in SPLITS:
        assert labels_of('my.py', split) == truth(layout, split)


@pytest.mark.parametrize('layout', WRITERS)
def test_the_config_reads_the_labels_and_the_folder_is_untouched(layout):
    WRITERS[layout](root := Path('data'))
    before = snapshot(root)
    assert plgvit('init', root, '--out', 'my.py') == 0
    assert_reads(layout)
    assert plgvit('check', 'my.py') == 0
    assert snapshot(root) == before


@pytest.mark.parametrize('layout', WRITERS)
def test_files_as_people_save_them_give_the_same_labels(layout):
    WRITERS[layout](root := Path("l'été 2 {{ data }}"))
    for path in [path for path in root.rglob('*') if path.is_file()]:
        if path.suffix == '.jpg':
            mode = ('L', 'RGBA', 'P', 'RGB')[int(path.stem) % 4]
            Image.open(path).convert(mode).save(path.with_suffix('.JPG' if mode in ('L', 'RGB') else '.PNG'))
            path.unlink()
        elif path.suffix == '.png':
            image = Image.open(path)
            image.putpalette(np.random.default_rng(0).integers(0, 255, 768).tolist())
            image.save(path)
        else:
            path.write_bytes(b'\xef\xbb\xbf' + path.read_bytes().replace(b'\n', b'\r\n'))
        for stray in (f'._{path.name}', '.DS_Store', 'Thumbs.db', 'desktop.ini'):
            path.with_name(stray).write_bytes(b'\0\5\26\7')
    put(root / '__MACOSX/train/0.jpg', 'junk')
    assert plgvit('init', root, '--out', 'my.py') == 0
    assert_reads(layout)
    assert plgvit('check', 'my.py') == 0
    assert all(sample['inputs'].shape[0] == 3 for sample in folders.dataset_of('my.py', 'train'))


@pytest.mark.parametrize('layout', ['coco', 'voc', 'yolo'])
def test_class_names_stay_text(layout):
    names = ('a"\'\\\nopen("ran", "w")#', 'b {{ fileDirname }} {{_base_.model}} {{$HOME:x}}', 'ç 猫 $x$')
    initialised(layout, classes=names)
    assert load_config('my.py').metainfo.classes == names
    assert plgvit('check', 'my.py') == 0
    assert not Path('ran').exists()


def test_the_summary_says_where_the_data_is_and_what_was_chosen(capsys):
    initialised('voc', '--epochs', 2, '--image-size', 64)
    summary = capsys.readouterr().out
    assert 'Train        6 images in data/JPEGImages/, with their labels in data/Annotations/' in summary
    assert 'Model        gfl (--model)' in summary
    assert 'Epochs       2, which is 4 steps (--epochs)' in summary
    assert summary.endswith('Wrote my.py and my.index. Next, run: plgvit check my.py\n')


@pytest.mark.parametrize('task', ['detection', 'instances'])
def test_the_config_stores_its_task(task):
    initialised('coco', '--task', task, outlines=True)
    assert load_config('my.py').task == task


def test_spaces_around_a_name_make_no_new_class():
    folders.coco(Path('data'))
    put(Path('data/annotations/val.json'), json.dumps(folders.coco_labels(SPLITS['val'], (' cat', 'dog ', 'eel'))))
    assert plgvit('init', 'data', '--out', 'my.py') == 0
    assert_reads('coco')


def test_a_roboflow_export():
    for split, folder in dict(train='train', val='valid').items():
        labels = folders.coco_labels(SPLITS[split])
        labels['categories'] = [dict(id=0, name='pets', supercategory='none')] + [
            dict(entry, supercategory='pets') for entry in labels['categories']
        ]
        put(Path(f'data/{folder}/_annotations.coco.json'), json.dumps(labels))
        for n in SPLITS[split]:
            folders.photo(Path(f'data/{folder}/{n}.jpg'), n)
    put(Path('data/README.roboflow.txt'), 'Exported.\n')
    assert plgvit('init', 'data', '--out', 'my.py') == 0
    assert_reads('coco')


@pytest.mark.parametrize(
    'labels_at, images_at, name',
    [
        ('annotations/instances_default.json', 'images/default', '{}.jpg'),  # CVAT
        ('result.json', 'images', 'images\\{}.jpg'),  # Label Studio, on Windows
        ('result.json', 'images', '/label-studio/data/upload/3/{}.jpg'),
    ],
)
def test_an_export_with_no_split_holds_some_images_out(labels_at, images_at, name):
    labels = folders.coco_labels(range(10))
    for image in labels['images']:
        image['file_name'] = name.format(image['id'])
        folders.photo(Path(f'data/{images_at}/{image["id"]}.jpg'), image['id'])
    put(Path('data', labels_at), json.dumps(labels))
    assert plgvit('init', 'data', '--out', 'my.py') == 0
    train, val = labels_of('my.py', 'train'), labels_of('my.py', 'val')
    assert (len(train), len(val)) == (8, 2)
    assert train | val == {n: folders.objects(n) for n in range(10)}


@pytest.mark.parametrize(
    'layout, flags, heads',
    [
        ('voc', ['--model', 'retinanet', '--size', 'small'], 1),
        ('coco', ['--task', 'instances'], 2),
        ('voc', [], 1),
        ('masks', [], 1),
        ('masks', ['--model', 'upernet'], 2),
        ('folders', [], 1),
    ],
)
def test_every_head_gets_the_classes(layout, flags, heads):
    initialised(layout, *flags, **(dict(outlines=True) if layout == 'coco' else {}))
    model = build_model(load_config('my.py'))
    parts = dict(model.named_modules())
    sizes = [parts[name].num_classes for name in parts.keys() - {'rpn_head', 'roi_head'} if name.endswith('head')]
    assert sizes == [3] * heads
    assert model.backbone.design.embed_dims == (96 if 'small' in flags else 48)


def test_an_unclear_mask_value_is_asked_for(capsys):
    folders.masks(root := Path('data'))
    (root / 'classes.txt').unlink()
    for path in root.rglob('*.png'):
        put(path, np.minimum(np.asarray(Image.open(path)), 3))
    assert '--ignore-value 3' in refusal(capsys, 'init', root, '--out', 'my.py')
    assert not Path('my.py').exists()
    assert plgvit('init', root, '--out', 'my.py', '--ignore-value', 3, '--classes', *CLASSES) == 0
    assert_reads('masks')


def test_two_kinds_of_labels_are_asked_about(capsys):
    folders.voc(root := Path('data'))
    put(root / 'all.json', json.dumps(folders.coco_labels(range(9))))
    assert '--format coco or --format voc' in refusal(capsys, 'init', root, '--out', 'my.py')
    assert plgvit('init', root, '--out', 'my.py', '--format', 'voc') == 0
    assert_reads('voc')


def test_nothing_is_overwritten_unasked(capsys):
    folders.voc(Path('data'))
    put(Path('my.py'), 'mine')
    assert '--force' in refusal(capsys, 'init', 'data', '--out', 'my.py')
    assert Path('my.py').read_text() == 'mine'
    assert plgvit('init', 'data', '--out', 'my.py', '--force') == 0
    assert_reads('voc')


@pytest.mark.parametrize(
    'layout, file, content, cause',
    [
        ('coco', 'annotations/train.json', '{"images": [', 'JSON'),
        ('coco', 'annotations/train.json', json.dumps(folders.coco_labels(range(6), ('a', None, 'b'))), 'no name'),
        ('voc', 'Annotations/1.xml', '<annotation><object>', 'XML'),
        ('voc', 'Annotations/1.xml', '<annotation><object><name>cat</name></object></annotation>', 'xmin'),
        ('yolo', 'labels/train/1.txt', '0 40 20 10 10\n', 'fraction'),
        ('yolo', 'labels/train/1.txt', '7 .5 .5 .1 .1\n', 'the class is 7'),
        ('masks', 'train/masks/1.png', 'not a picture', 'cannot read'),
    ],
)
def test_a_bad_label_file_is_named(capsys, layout, file, content, cause):
    WRITERS[layout](Path('data'))
    put(Path('data', file), content)
    message = refusal(capsys, 'init', 'data', '--out', 'my.py')
    assert file in message
    assert cause in message


def test_images_with_no_labels_are_refused(capsys):
    folders.voc(Path('data'))
    shutil.rmtree('data/Annotations')
    assert '9 images, but no labels' in refusal(capsys, 'init', 'data')
