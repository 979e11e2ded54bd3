"""What `init` chooses from the labels: the tiles' scale, mirroring, shared boxes and a classifier's view."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope

from plgvit_mm.data.discovery.stats import DatasetStats, measure_objects
from plgvit_mm.data.tile_loading import LoadRandomTile
from plgvit_mm.scaffold.mirroring import choose_mirroring
from plgvit_mm.scaffold.plan import choose_plan
from plgvit_mm.scaffold.start import choose_start
from plgvit_mm.tasks import BY_NAME


def stats_of(items, classes=('a', 'b'), size=(64, 64)):
    items = [dict(item, height=size[0], width=size[1]) for item in items]
    stats = DatasetStats(Path('data'), 'yolo', [], classes=list(classes), size=size, labelled_items=items)
    stats.images = Counter(train=len(items))
    measure_objects(stats, items)
    return stats


def labelled(label, x, y, side):
    return dict(bbox=[x, y, x + side, y + side], bbox_label=label, ignore_flag=0)


def plan_for(stats, model='gfl', **choices):
    return choose_plan(stats, model, choose_start('nano'), mirror='yes', **choices)


def plates(object_side):
    instances = [labelled(index % 2, 200 * index, 100, object_side) for index in range(12)]
    return stats_of([dict(img_path='a.jpg', instances=instances)] * 8, size=(3000, 4000))


@pytest.mark.parametrize('object_side, tile, input_side', [(10, 320, 320), (40, 800, 320), (64, 1280, 320)])
def test_tiles_shrink_until_the_objects_are_16_pixels_wide(object_side, tile, input_side):
    plan = plan_for(plates(object_side))
    assert (plan.tile, plan.image_size) == (tile, input_side)


def test_a_class_of_small_objects_sets_the_scale_among_many_large_ones():
    instances = [labelled(0, 10 * index, 100, 200) for index in range(50)] + [labelled(1, 0, 0, 40)] * 10
    plan = plan_for(stats_of([dict(img_path='a.jpg', instances=instances)] * 8, size=(3000, 4000)))
    assert (plan.tile, plan.image_size) == (800, 320)


def test_large_objects_need_no_tiles():
    assert plan_for(plates(150)).tile is None


def test_the_users_tiles_get_the_scale_that_suits_the_objects():
    assert plan_for(plates(40), tile=1200).image_size == 480


def test_a_shrunk_training_tile_keeps_its_box_on_its_object():
    image = np.zeros((900, 1200, 3), np.uint8)
    image[400:480, 600:680] = 255
    cv2.imwrite('plate.png', image)
    load = LoadRandomTile(400, 100)
    item = dict(img_path='plate.png', instances=[labelled(1, 600, 400, 80)])
    np.random.seed(0)
    tiles = [load(item)]
    Path('plate.png').unlink()  # it is decoded only once
    tiles += [load(item) for _ in range(20)]

    assert all(80 <= len(tile['img']) <= 125 for tile in tiles)
    with_object = [tile for tile in tiles if tile['instances']]
    assert len(with_object) > 10
    for tile in with_object:
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(tile['img'][..., 0]))
        assert tile['instances'][0]['bbox'] == [x, y, x + width, y + height]


@pytest.mark.parametrize('shared_count, expected', [(1, None), (10, [('a', 'b')])])
def test_only_labels_that_often_share_a_box_are_counted_twice(shared_count, expected):
    instances = [labelled(index % 2, 20 * index, 0, 10) for index in range(60)]
    instances += [labelled(1, 40 * index, 0, 10) for index in range(shared_count)]
    stats = stats_of([dict(img_path='a.jpg', instances=instances)], size=(100, 1200))
    model = BY_NAME['detection'].heads(stats, plan_for(stats), 64)['model']
    assert model.get('test_cfg', {}).get('shared_boxes') == expected


@pytest.mark.parametrize('step, nms', [(20, dict(iou_threshold=0.4)), (4, dict(iou_threshold=0.5)), (3, None)])
def test_nms_is_as_strict_as_the_labelled_objects_allow(step, nms):
    instances = [labelled(0, step * index, 0, 10) for index in range(50)]
    stats = stats_of([dict(img_path='a.jpg', instances=instances)] * 4, size=(100, 1200))
    model = BY_NAME['detection'].heads(stats, plan_for(stats), 64)['model']
    assert model.get('test_cfg', {}).get('nms') == nms


@pytest.mark.parametrize(
    'classes, mirror',
    [
        (['turn_left', 'stop', 'turn_right'], False),
        (['LeftLung', 'RightLung'], False),
        (['左转', '右转'], False),
        (['right whale', 'leftovers'], True),
    ],
)
def test_names_can_forbid_mirroring(classes, mirror):
    assert choose_mirroring(stats_of([], classes), None)[0] is mirror


def arrows(directions):
    """Images whose class is the direction of a triangle, as a step in x and y."""
    rng = np.random.default_rng(0)
    items = []
    for index in range(24):
        image = rng.integers(90, 130, (64, 64, 3), np.uint8)
        step_x, step_y = 20 * np.array(directions[index % 2])
        corners = [(step_x, step_y), (-step_x + step_y, -step_y + step_x), (-step_x - step_y, -step_y - step_x)]
        cv2.fillPoly(image, [np.array(corners, np.int32) + rng.integers(28, 37, 2, np.int32)], (255, 255, 255))
        cv2.imwrite(f'{index}.png', image)
        items.append(dict(img_path=f'{index}.png', gt_label=index % 2))
    return stats_of(items)


def test_classes_that_look_like_each_other_in_a_mirror_are_not_mirrored():
    stats = arrows([(-1, 0), (1, 0)])
    plan = choose_plan(stats, 'classifier', choose_start('nano'))
    assert plan.mirroring == "no, because a mirror would turn 'a' into 'b'"
    assert 'RandomFlip' not in str(BY_NAME['classification'].pipelines(stats, plan))
    assert 'RandomFlip' in str(BY_NAME['classification'].pipelines(stats, plan_for(stats, 'classifier')))


def test_up_and_down_can_be_mirrored():
    assert choose_mirroring(arrows([(0, -1), (0, 1)]), None)[0]


def test_objects_that_differ_only_in_their_side_are_not_mirrored():
    rng = np.random.default_rng(0)
    cv2.imwrite('face.png', np.zeros((64, 64, 3), np.uint8))
    items = []
    for shift in rng.uniform(-4, 4, 10):
        items.append(
            dict(img_path='face.png', instances=[labelled(0, 14 + shift, 9, 8), labelled(1, 42 + shift, 9, 8)])
        )
    assert not choose_mirroring(stats_of(items), None)[0]


def test_a_classifier_sees_both_ends_of_a_wide_image():
    stats = stats_of([dict(img_path='a.png', gt_label=0)] * 4, size=(72, 128))
    pipelines = BY_NAME['classification'].pipelines(stats, plan_for(stats, 'classifier'))
    image = np.zeros((72, 128, 3), np.uint8)
    image[:, :4] = 100
    image[:, -4:] = 200
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        model_input = Compose(pipelines['test_pipeline'])(dict(img=image))['inputs']
    assert model_input[0, 0, [0, -1]].tolist() == [100, 200]
