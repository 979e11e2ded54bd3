"""`init` reads a misleading folder correctly, or stops and names the flag that it needs."""

from pathlib import Path

import pytest

import plgvit_mm
from plgvit_mm.config.loading import load_config

from ..folders import dataset_of
from . import tricky
from .reading import boxes, files, items, pixels, stems

NUT = ('nut', 16, 12, 48, 36)

# The note that init prints for a case, unless a flag has removed the doubt. Any other case has no note on its labels.
NOTES = {
    'brush_masks_marked_crowd': '6 of the 12 objects are crowds',
    'rotation_attribute': '6 rotated boxes',
    'box_disagrees_with_outline': '6 boxes disagree',
    'most_images_have_no_label_file': '8 images have no label file, and are trained on as background',
    'swapped_corners': '2 boxes have their corners reversed',
}


def init(case=None, **options):
    """Write the folder of one case in tricky.py, if one is named, and run init."""
    if case:
        getattr(tricky, case)(Path('data'))
    return plgvit_mm.init('data', 'my.py', force=True, scratch=True, **options)


def error_of_init():
    """Return the message with which init stops on the folder that the test has written."""
    with pytest.raises(plgvit_mm.UserError) as caught:
        init()
    assert not Path('my.py').exists()
    return str(caught.value)


@pytest.mark.parametrize(
    'case, options, folder, unused',
    [
        ('overlays_beside_masks', {}, 'JPEGImages', 'SegmentationClassVisualization'),
        ('previews_beside_yolo', {}, 'images', 'preview'),
        ('masks_taken_for_coco_images', dict(format='coco'), 'images', 'masks'),
    ],
)
def test_the_right_pictures_are_used_and_the_others_counted(case, options, folder, unused):
    assert f'5 image files that no label refers to are left out, in: {unused}/' in str(init(case, **options))
    assert len(files('train')) == 4
    assert len(files('val')) == 1
    assert {Path(name).parent.name for name in files('train') + files('val')} == {folder}


def test_two_equally_good_image_folders_need_the_images_flag():
    tricky.overlays_beside_masks(Path('data'))
    Path('data/JPEGImages').rename('data/day')
    assert 'each of SegmentationClassVisualization, day. Choose with --images' in error_of_init()
    init(images=['day'])
    assert all(name.startswith('day/') for name in files('train'))


@pytest.mark.parametrize(
    'case, options, train, val',
    [
        ('two_yolo_exports', {}, {NUT: 3, ('bolt', *NUT[1:]): 3}, 4),
        ('brush_masks_marked_crowd', {}, {('nut', 2, 2, 14, 10): 4}, 2),
        ('brush_masks_marked_crowd', dict(use_crowds=True), {('nut', 2, 2, 14, 10): 4, NUT: 4}, 4),
        ('all_masks_marked_crowd', dict(use_crowds=True), {NUT: 4}, 2),
        ('rotation_attribute', {}, {('nut', 28, 4, 36, 44): 4}, 2),
        ('box_disagrees_with_outline', {}, {('nut', 10, 8, 40, 30): 4}, 2),
        ('score_and_track_columns', dict(columns='boxes'), {('nut', 24, 18, 40, 30): 4}, 2),
        ('most_images_have_no_label_file', {}, {NUT: 2}, 2),
        ('background_folder_dropped', {}, {NUT: 4}, 2),
        ('label_keeps_image_suffix', {}, {NUT: 4}, 1),
        ('swapped_corners', {}, {NUT: 4}, 1),
        ('names_with_a_blank_line', {}, {('cat', *NUT[1:]): 4, ('dog', 13, 10, 26, 19): 4}, 4),
    ],
)
def test_boxes(case, options, train, val):
    summary = str(init(case, **options))
    assert boxes('train') == train
    assert boxes('val').total() == val

    notes = [line.removeprefix('Note: ') for line in summary.splitlines() if line.startswith('Note: ')]
    label_notes = [note for note in notes if note[0].isdecimal()]  # those about labels start with a count
    if case in NOTES and not options:
        assert len(label_notes) == 1
        assert label_notes[0].startswith(NOTES[case])
    else:
        assert label_notes == []


def test_the_summary_names_each_file_that_gave_class_names():
    assert 'a/data.yaml, b/data.yaml' in str(init('two_yolo_exports'))


def test_a_background_folder_in_data_yaml_is_trained_on():
    init('background_folder_dropped')
    assert stems('train') == ['empty_0', 'empty_1', 'empty_2', 'train_0', 'train_1', 'train_2', 'train_3']


@pytest.mark.parametrize(
    'case, cause',
    [
        ('all_masks_marked_crowd', r'all 6 objects are crowds \(iscrowd 1\).*--use-crowds'),
        ('palettes_differ', 'index . has different colours.*--mask-by colour'),
        ('soft_edged_binary_masks', 'not index masks.*--mask-cut 128'),
        ('score_and_track_columns', '6 numbers.*--columns boxes'),
        ('jpeg_masks', 'Masks must be PNG, BMP or TIFF files'),
        ('masks_number_the_objects', 'objects or classes.*--task instances'),
    ],
)
def test_an_ambiguous_folder_stops_init_and_the_remedy_is_named(case, cause):
    with pytest.raises(plgvit_mm.UserError, match=cause):
        init(case)


@pytest.mark.parametrize(
    'case, options, wanted',
    [
        ('palettes_differ', dict(mask_by='colour'), {'#000000': 9216, '#ffffff': 3072}),
        ('soft_edged_binary_masks', dict(mask_cut=128), dict(background=9216 - 30, foreground=3072 + 30)),
        ('street_scene_layout', {}, dict(road=6912, sidewalk=2304)),
        ('names_in_classes_csv', {}, dict(background=9216, floor=1536, wall=1536)),
    ],
)
def test_masks(case, options, wanted):
    init(case, **options)
    assert pixels('train') == wanted
    assert not plgvit_mm.check('my.py').errors


@pytest.mark.parametrize(
    'case, name, wanted',
    [
        ('lists_inside_train_folder', 'p_{}', dict(train=range(5), val=range(5, 8), test=range(8, 10))),
        ('two_column_lists', 'p{}', dict(train=range(6), val=range(6, 10))),
        ('lists_without_train', 'p{}', dict(train=range(6), val=range(6, 8), test=range(8, 10))),
    ],
)
def test_lists_decide(case, name, wanted):
    init(case)
    for split, numbers in wanted.items():
        assert stems(split) == [name.format(number) for number in numbers]


def test_a_list_that_cannot_be_used_stops_init_and_stray_files_do_not():
    tricky.two_column_lists(Path('data'))
    Path('data/settings.json').write_text('{"theme": ')
    Path('data/ci.yaml').write_text('a: [')
    Path('data/valid.txt').write_text('gone.jpg\n')
    assert 'valid.txt lists 1 images, of which 1 are missing' in error_of_init()
    assert init(lists=[]).found.images == dict(train=8, val=2)


def test_another_machines_paths_are_followed():
    init('yaml_paths_of_another_machine')
    assert stems('train') == [f'day_{n}' for n in range(6)]
    assert stems('val') == [f'night_{n}' for n in range(4)]


def test_copies_stay_on_one_side():
    init('augmented_copies_held_out')
    train_photos = [stem.partition('_')[0] for stem in stems('train')]
    val_photos = [stem.partition('_')[0] for stem in stems('val')]
    assert len(train_photos) == 24
    assert len(val_photos) == 6
    assert set(train_photos).isdisjoint(val_photos)


@pytest.mark.parametrize('case', ['twelve_bit_images', 'float_tiffs'])
def test_16_bit_and_float_images_are_stretched(case):
    init(case)
    load_image = dataset_of('my.py', 'val').pipeline.transforms[0]
    image = load_image(items('val')[0])['img']
    assert image.shape == (48, 64, 3)
    assert image.min() < 3
    assert image.max() > 252
    assert 120 < image.mean() < 135
    checked = plgvit_mm.check('my.py')
    assert not checked.errors
    assert not checked.warnings


def test_numbered_objects_become_instances():
    assert init('masks_number_the_objects', task='instances').plan.model == 'mask_rcnn'
    all_boxes = boxes('train') + boxes('val')
    assert all_boxes == {('object', 2 + 12 * k, 8, 10 + 12 * k, 40): 5 - k for k in range(5)}


def test_jfif_is_jpeg():
    assert init('jfif_photos').found.images.total() == 16
    assert load_config('my.py').metainfo.classes == ('bird', 'cat')


@pytest.mark.parametrize('case, finding', [('box_disagrees_with_outline', 'disagree'), ('swapped_corners', 'reversed')])
def test_check_repeats_the_notes_on_doubtful_boxes(case, finding):
    init(case)
    assert finding in ''.join(plgvit_mm.check('my.py').warnings)
