"""The labels that people bring from other tools are read with the right values, or refused by name."""

import base64
import io
import json
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import plgvit_mm
from plgvit_mm.data.formats.table_numbers import decimal_mark_of, read_coordinate
from plgvit_mm.data.object_masks import CroppedMask, as_rle
from plgvit_mm.outputs import mark

from ..folders import dataset_of, put
from .reading import boxes, items, pixels

ROOT = Path('data')
NUT = ('nut', 16, 12, 48, 36)
NUT_IN_YOLO = '0 0.5 0.5 0.5 0.5\n'


def init(**options):
    return plgvit_mm.init(ROOT, 'my.py', force=True, scratch=True, **options)


def photos(folder, count=5, name='p{}.jpg'):
    """Write distinct photos that are 64 wide and 48 high, and return their names."""
    names = [name.format(number) for number in range(count)]
    for file_name in names:
        rng = np.random.default_rng(zlib.crc32(f'{folder}/{file_name}'.encode()))
        put(ROOT / folder / file_name, rng.integers(0, 256, (48, 64, 3), np.uint8))
    return names


def put_json(name, content):
    put(ROOT / name, json.dumps(content))


def all_boxes():
    return boxes('train') + boxes('val')


def all_items():
    return items('train') + items('val')


def classes_of(*splits):
    """Return the class name of each image of a classifier's splits, by the image's file name."""
    names = dataset_of('my.py', 'train').metainfo['classes']
    return {Path(item['img_path']).name: names[item['gt_label']] for split in splits for item in items(split)}


@pytest.mark.parametrize(
    'header, row',
    [
        ('filename,width,height,class,xmin,ymin,xmax,ymax\n', '{}.jpg,64,48,nut,16,12,48,36\n'),
        ('filename,width,height,class,xmin,ymin,xmax,ymax\n', '{}.jpg,32,24,nut,16,12,48,36\n'),
        ('', 'C:\\photos\\{}.jpg,16,12,48,36,nut\n'),
        ('ImageID,LabelName,XMin,XMax,YMin,YMax\n', '{},nut,0.25,0.75,0.25,0.75\n'),
        ('label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\n', 'nut,16,12,32,24,{}.jpg\n'),
        ('image_id,width,height,bbox,label\n', '{},64,48,"[16.0, 12.0, 32.0, 24.0]",nut\n'),
        ('image\tx_center\ty_center\tw\th\tclass\n', '{}.jpg\t32\t24\t32\t24\tnut\n'),
        ('\ufeffParts;;;;;\r\n\r\nFile Name;Class;X1;Y1;X2;Y2\r\n', '{}.jpg; nut ;16,0;12,0;48,0;36,0\r\n;;;;;\r\n'),
    ],
)
def test_boxes_in_a_csv_file(header, row):
    put(ROOT / 'boxes.csv', header + ''.join(row.format(name[:-4]) for name in photos('images')))
    assert init().found.format == 'csv_boxes'
    assert all_boxes() == {NUT: 5}
    assert {(item['height'], item['width']) for item in all_items()} == {(48, 64)}


@pytest.mark.parametrize('cells', [('1,048', '2.5'), ('1.048', '2,5'), ('1\u00a0048', '2,5'), ('1.048,0', '2,500')])
def test_other_numbers_of_the_file_tell_thousands_from_decimals(cells):
    assert [read_coordinate(cell, decimal_mark_of(cells)) for cell in cells] == [1048, 2.5]


def test_a_csv_column_gives_the_splits_and_an_empty_box_is_background():
    photos('images')
    put(
        ROOT / 'boxes.csv',
        'file,class,xmin,ymin,xmax,ymax,split\n'
        'p0.jpg,nut,16,12,48,36,train\np0.jpg,bolt,1,2,9,8,train\np1.jpg,,,,,,train\n'
        'p2.jpg,nut,16,12,48,36,valid\np3.jpg,nut,48,36,16,12,test\n',
    )
    assert init().found.images == dict(train=2, val=1, test=1)
    assert boxes('train') == {NUT: 1, ('bolt', 1, 2, 9, 8): 1}
    assert boxes('test') == {NUT: 1}


@pytest.mark.parametrize(
    'header, row, cause',
    [
        ('file,class,xmin,ymin,xmax,ymax', 'nut,16,12,"1,048",36', "line 2: '1,048' may have decimals"),
        ('file,class,xmin,ymin,xmax,ymax', 'nut,16,12,1.048,36', "line 2: '1.048' may have decimals"),
        ('file,class,xmin,ymin,xmax,ymax', 'nut,16,12,,36', "line 2: a coordinate is ''"),
        ('file,class,xmin,ymin,xmax,ymax', 'nut,big,16,12,48,36', 'line 2: it has more cells'),
        ('file,class,x,y,w,h', 'nut,44,24,32,24', '5 of the 5 boxes reach beyond their images'),
        ('file,class,a,b', 'nut,1,2', 'too few'),
        ('file,a,b', '1.5,2.5', 'boxes.csv may hold labels.*xmin'),
    ],
)
def test_a_doubtful_csv_file_is_refused(header, row, cause):
    put(ROOT / 'boxes.csv', header + ''.join(f'\n{name},{row}' for name in photos('images')))
    with pytest.raises(plgvit_mm.UserError, match=cause):
        init()


def test_roboflows_columns_of_classes():
    for split, count in (('train', 6), ('valid', 2), ('test', 2)):
        names = photos(split, count, split + '{}.jpg')
        rows = [f'{name}, {number % 2}, {1 - number % 2}\n' for number, name in enumerate(names)]
        put(ROOT / split / '_classes.csv', ''.join(['filename, bolt, nut\n', *rows]))
    assert init(task='classification').found.images == dict(train=6, val=2, test=2)
    assert classes_of('val') == {'valid0.jpg': 'nut', 'valid1.jpg': 'bolt'}


def test_kaggles_classes_without_the_unlabelled_and_the_contradictory():
    wanted = {name: ('rain', 'sun')[number % 2] for number, name in enumerate(photos('train', 11))}
    rows = [f'{name},{label}\n' for name, label in wanted.items()]
    put(ROOT / 'Training_set.csv', ''.join(['filename,label\n', *rows, 'p0.jpg,sun\n']))
    put(ROOT / 'Testing_set.csv', '\n'.join(['filename', *photos('test', 4)]))
    put(ROOT / 'sample_submission.csv', 'filename,label\np0.jpg,sun\np1.jpg,sun\n')

    assert '1 images have more than one class, and are left out: p0.jpg' in str(init())
    del wanted['p0.jpg']
    assert classes_of('train', 'val') == wanted
    assert {Path(item['img_path']).parent.name for item in all_items()} == {'train'}


def test_a_table_that_contradicts_the_class_folders_needs_the_format():
    names = photos('cat', name='c{}.jpg') + photos('dog', name='d{}.jpg')
    labels = ['cat'] * 4 + ['dog'] * 6
    put(ROOT / 'table.csv', 'file,class\n' + ''.join(f'{n},{c}\n' for n, c in zip(names, labels, strict=True)))
    (ROOT / 'broken_link.json').symlink_to('nowhere')
    with pytest.raises(plgvit_mm.UserError, match="c4.jpg is in the folder cat, but line 6 .* 'dog'"):
        init(task='classification')
    for format_name, label in (('folders', 'cat'), ('csv_classes', 'dog')):
        init(format=format_name)
        assert classes_of('train', 'val')['c4.jpg'] == label


def test_several_classes_for_most_images_are_refused():
    put(ROOT / '_classes.csv', 'filename,a,b\n' + ''.join(f'{name},1,1\n' for name in photos('.')))
    with pytest.raises(plgvit_mm.UserError, match='have several classes'):
        init()


@pytest.mark.parametrize(
    'folders', [('train', 'valid', 'test'), ('train/train', 'test/test'), ('seg_train', 'seg_test'), ('a', 'b', 'test')]
)
def test_splits_never_become_classes(folders):
    for folder in folders:
        photos(folder, 3)
    with pytest.raises(plgvit_mm.UserError, match='no labels'):
        init(task='classification')


def test_a_train_may_be_a_class():
    photos('train')
    photos('car')
    assert init().found.classes == ['car', 'train']


@pytest.mark.parametrize('version', ['1', '2', 'project'])
def test_via(version):
    shapes = [
        dict(name='polygon', all_points_x=[16, 48, 30], all_points_y=[12, 14, 36]),
        dict(name='ellipse', cx=30, cy=24, rx=10, ry=4, theta=np.pi / 2),
        dict(name='rect', x=1, y=2, width=8, height=6),
        dict(name='point', cx=1, cy=2),
    ]
    regions = [dict(shape_attributes=shape, region_attributes=dict(type='nut', blur={'yes': True})) for shape in shapes]
    if version == '1':
        regions = dict(enumerate(regions))
    content = {f'{name}1': dict(filename=name, regions=regions) for name in photos('.', 6)}
    content['p5.jpg1']['regions'] = []
    put_json('via.json', dict(_via_settings={}, _via_img_metadata=content) if version == 'project' else content)

    summary = str(init(task='detection'))
    assert all_boxes() == {NUT: 5, ('nut', 26, 14, 34, 34): 5, ('nut', 1, 2, 9, 8): 5}
    assert '5 shapes are points or lines' in summary
    assert '1 images have no label' in summary
    init(task='instances')
    assert items('val')[0]['instances'][0]['mask'] == [[16, 12, 48, 14, 30, 36]]


@pytest.mark.parametrize('one_file', [True, False])
def test_createml(one_file):
    box = dict(label='nut', coordinates=dict(x=32, y=24, width=32, height=24))
    entries = [dict(image=name, annotations=[box]) for name in photos('.')]
    if one_file:
        put_json('_annotations.createml.json', [dict(image='p0.jpg', annotations=[]), *entries])
    else:
        for entry in entries:
            put_json(entry['image'].replace('jpg', 'json'), [entry])
    assert ('listed more than once with different labels' in str(init())) == one_file
    assert all_boxes() == {NUT: 5}


def label_studio_task(address, *results, **fields):
    return dict(annotations=[dict(result=list(results), **fields)], data=dict(photo=address))


def test_label_studio():
    photos('images', 7, 'p {}.jpg')
    box = dict(x=25, y=25, width=50, height=50)
    nut = dict(type='rectanglelabels', value=dict(box, rectanglelabels=['nut']))
    turned = dict(
        type='rectanglelabels', value=dict(x=50, y=0, width=25, height=25, rotation=90, rectanglelabels=['a'])
    )
    polygon = dict(type='polygonlabels', value=dict(points=[[25, 25], [75, 25], [50, 75]], polygonlabels=['nut']))
    shape = dict(id='k', type='rectangle', value=box)
    its_label = dict(id='k', type='labels', value=dict(box, labels=['nut']))
    tasks = [
        label_studio_task('/data/upload/1/0a1b2c3d-p%200.jpg', nut),
        label_studio_task('/data/local-files/?d=mine/images/p%201.jpg', polygon),
        label_studio_task('s3://bucket/images/p 2.jpg', shape, its_label),
        label_studio_task('p 3.jpg', turned),
        label_studio_task('p 4.jpg'),
        label_studio_task('p 5.jpg', nut, was_cancelled=True),
        dict(annotations=[], predictions=[dict(result=[nut])], data=dict(photo='p 6.jpg')),
    ]
    put_json('project-1.json', tasks)
    assert '2 images have no label' in str(init(task='detection'))
    assert len(all_items()) == 5
    assert all_boxes() == {NUT: 3, ('a', 20, 0, 32, 16): 1}

    put_json('project-1.json', [label_studio_task('p 0.jpg', dict(type='brushlabels', value={})), *tasks[1:]])
    with pytest.raises(plgvit_mm.UserError, match='project-1.json: p 0.jpg: it has a painted mask'):
        init()


def test_labelmes_painted_masks():
    triangle = np.tri(16, dtype=bool)
    png = io.BytesIO()
    Image.fromarray(triangle).save(png, 'PNG')
    shape = dict(label='nut', shape_type='mask', points=[[24, 10], [39, 25]])
    shape['mask'] = base64.b64encode(png.getvalue()).decode()
    for name in photos('.'):
        put_json(name.replace('jpg', 'json'), dict(shapes=[shape], imagePath=name))
    init()
    assert all_boxes() == {('nut', 24, 10, 40, 26): 5}
    [instance] = items('val')[0]['instances']
    assert np.array_equal(CroppedMask.decode(as_rle(instance['mask'], 48, 64)).pixels, triangle)


@pytest.mark.parametrize(
    'label_file, content, message',
    [
        ('ann/{}.jpg.json', '{"objects": [{"classTitle": "nut"}]}', "ann/p0.jpg.json is in Supervisely's format"),
        ('labelTxt/{}.txt', 'gsd:0.3\n16 20 40 12 48 28 24 36 ship 0\n', "labelTxt/p0.txt is in DOTA's format"),
        ('labelTxt/{}.txt', '16 20 40 12 48 28 24 36 ship 0\n', "labelTxt/p0.txt is in DOTA's format"),
        ('ann/{}.json', '{"things": []}', 'ann/p0.json may hold labels.*COCO JSON'),
        ('labels.xlsx', '', 'labels.xlsx may hold labels.*Save it as CSV'),
    ],
)
def test_labels_that_are_not_read_are_named(label_file, content, message):
    for name in photos('img'):
        put(ROOT / label_file.format(name[:-4]), content)
    for task in (None, 'detection'):
        with pytest.raises(plgvit_mm.UserError, match=message):
            init(task=task)


def test_a_folder_with_only_an_archive_names_it():
    put(ROOT / 'export.zip', '')
    with pytest.raises(plgvit_mm.UserError, match='To have export.zip unpacked, give that file'):
        init()


def put_masks(make_mask):
    """Write photos with masks, in which the class crack covers a quarter."""
    put(ROOT / 'classes.txt', 'background\ncrack\n')
    for number, name in enumerate(photos('images', 6)):
        path = ROOT / 'masks' / name.replace('jpg', 'png')
        path.parent.mkdir(exist_ok=True)
        make_mask(Image.fromarray(np.pad(np.full((24, 32), 255, np.uint8), ((12, 12), (16, 16)))), number).save(path)


@pytest.mark.parametrize(
    'make_mask, note',
    [
        (lambda mask, number: mask.convert('1' if number % 2 else 'L'), 'All white is one class'),
        (lambda mask, number: mask.convert('1'), ''),
        (lambda mask, number: mask.resize((48, 36), Image.Resampling.NEAREST), '6 masks are smaller or larger'),
    ],
)
def test_masks_of_mixed_depths_or_of_another_scale(make_mask, note):
    put_masks(make_mask)
    assert note in str(init())
    assert Counter(pixels('train')) + Counter(pixels('val')) == dict(background=6 * 2304, crack=6 * 768)
    assert not plgvit_mm.check('my.py').errors


def test_masks_of_ones_and_masks_of_255_need_a_flag():
    put_masks(lambda mask, number: mask.point(lambda value: min(value, 1)) if number % 2 else mask)
    with pytest.raises(plgvit_mm.UserError, match='--mask-cut 1'):
        init()
    init(mask_cut=1)
    assert pixels('train')['crack'] + pixels('val')['crack'] == 6 * 768


def put_yolo(folder='.', line=NUT_IN_YOLO):
    put(ROOT / folder / 'classes.txt', 'nut\n')
    for name in photos(f'{folder}/images'):
        put(ROOT / folder / 'labels' / name.replace('jpg', 'txt'), line)


@pytest.mark.parametrize('label_format', ['coco', 'lists'])
def test_a_stray_image_does_not_hide_the_file_of_its_name(label_format):
    names_of_split = dict(train=['p0.jpg', 'p1.jpg'], val=['p2.jpg'], test=['p3.jpg', 'p4.jpg'])
    photos('images')
    for split, names in names_of_split.items():
        photos('.', 1, f'{split}.jpg')
        if label_format == 'lists':
            put_yolo()
            put(ROOT / f'{split}.txt', ''.join(f'images/{name}\n' for name in names))
            continue
        images = [dict(id=name, file_name=name) for name in names]
        annotations = [dict(image_id=name, category_id=1, bbox=[16, 12, 32, 24]) for name in names]
        put_json(f'{split}.json', dict(images=images, annotations=annotations, categories=[dict(id=1, name='nut')]))
    assert init().found.images == dict(train=2, val=1, test=2)


def test_nested_aliases_in_a_manifest_are_refused():
    put_yolo()
    levels = [f'a{level}: &a{level} [{", ".join([f"*a{level - 1}"] * 10)}]\n' for level in range(1, 6)]
    for key in ('train', 'path', 'names'):
        put(ROOT / 'data.yaml', ''.join(['nc: 1\na0: &a0 [x]\n', *levels, f'{key}: *a5\n']))
        with pytest.raises(plgvit_mm.UserError, match=f'data.yaml: {key} must be'):
            init()


def test_a_manifest_may_say_validation():
    put_yolo('day')
    put_yolo('night')
    put(ROOT / 'data.yaml', 'names: [nut]\ntrain: day/images\nvalidation: night/images\n')
    assert init().found.images == dict(train=5, val=5)


@pytest.mark.parametrize('last_point, is_noted', [('0.25 0.75', True), ('0.1 0.9', False)])
def test_rotated_boxes_in_yolo_are_noted(last_point, is_noted):
    put_yolo(line=f'0 0.25 0.25 0.75 0.25 0.75 0.75 {last_point}\n')
    assert ('rotated boxes (OBB)' in str(init())) == is_noted


def test_kittis_dont_care_regions_are_ignored_for_every_class():
    lines = [f'{name} 0 0 0 {left} 2 30 20 0 0 0 0 0 0 0\n' for left, name in enumerate(['Car', 'Van', 'DontCare'])]
    for name in photos('image_2'):
        put(ROOT / 'label_2' / name.replace('jpg', 'txt'), ''.join(lines))
    assert init().found.classes == ['Car', 'Van']
    instances = items('val')[0]['instances']
    ignored = [(instance['bbox_label'], instance['bbox']) for instance in instances if instance['ignore_flag']]
    assert ignored == [(0, [2, 2, 30, 20]), (1, [2, 2, 30, 20])]


@pytest.mark.parametrize('left, box', [('17', [16, 11, 48, 36]), ('16.5', [16.5, 12, 48, 36])])
def test_only_whole_voc_corners_count_from_one(left, box):
    corners = f'<xmin>{left}</xmin><ymin>12</ymin><xmax>48</xmax><ymax>36</ymax>'
    for name in photos('.'):
        content = f'<annotation><object><name>nut</name><bndbox>{corners}</bndbox></object></annotation>'
        put(ROOT / name.replace('jpg', 'xml'), content)
    init()
    assert items('val')[0]['instances'][0]['bbox'] == box


def test_our_own_output_is_data_only_when_named():
    put_yolo('mine')
    put_yolo('predictions/labelled')
    mark(ROOT / 'predictions')
    init()
    assert {Path(item['img_path']).parts[-3] for item in all_items()} == {'mine'}
    init(labels=['predictions/labelled'])
    assert {Path(item['img_path']).parts[-3] for item in all_items()} == {'labelled'}
