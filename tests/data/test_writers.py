"""What ``infer --save`` writes keeps every pixel of a mask, and loads in ``plgvit init`` and in the labelling tools."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import plgvit_mm
from plgvit_mm.data.object_masks import CroppedMask, as_rle, encode
from plgvit_mm.data.writers.common import polygons_of
from plgvit_mm.inference.labels import LabelFolder
from plgvit_mm.tasks.detection import Detections

HEIGHT = 48
WIDTH = 64
CLASSES = ['washer', 'hex nut', '螺栓']
NAMES = ['a', 'day 2/b.c', 'classes', 'd', 'e', 'f', 'g', 'h']
STEMS = ['a', 'day 2_b.c', 'classes_2', 'd', 'e', 'f', 'g', 'h']
BOXES = [[13, 5, 52, 44], [2, 2, 12, 20], [54, 30, 62, 40]]  # of one object of each class, in each image


def three_masks():
    """Return a ring, a mask in two parts, and an empty mask."""
    masks = np.zeros((3, HEIGHT, WIDTH), np.uint8)
    cv2.circle(masks[0], (32, 24), 16, 1, 5)
    masks[1, 2:8, 2:12] = 1
    masks[1, 14:20, 4:10] = 1
    return masks


def saved(format_name, with_masks=False):
    root = Path(f'{format_name}_masks' if with_masks else format_name)
    folder = LabelFolder(format_name, root, CLASSES)
    runs = encode(three_masks()) if with_masks else None
    for seed, name in enumerate(NAMES):
        image = np.random.default_rng(seed).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
        folder.add(None, name, Detections(image, CLASSES, np.array(BOXES, float), np.ones(3), np.arange(3), runs))
    folder.close()
    return root


def rasterised(polygons):
    """Fill polygons with pycocotools."""
    cropped = CroppedMask.decode(as_rle([np.ravel(polygon).tolist() for polygon in polygons], HEIGHT, WIDTH))
    mask = np.zeros((HEIGHT, WIDTH), bool)
    x1, y1, x2, y2 = cropped.box
    mask[y1:y2, x1:x2] = cropped.pixels
    return mask


@pytest.mark.parametrize('seed', range(5))
def test_polygons_keep_the_holes_and_islands_of_a_mask(seed):
    noise = np.random.default_rng(seed).random((HEIGHT // 2, WIDTH // 2)) < 0.7
    mask = noise.repeat(2, axis=0).repeat(2, axis=1)
    [runs] = encode(mask[None])
    assert np.array_equal(rasterised(polygons_of(dict(mask=runs))), mask)


def test_a_yolo_line_keeps_the_whole_mask():
    lines = (saved('yolo', with_masks=True) / 'labels/a.txt').read_text().splitlines()
    expected = three_masks()
    expected[2, 30:40, 54:62] = 1  # An empty mask becomes its box.
    for line, mask in zip(lines, expected, strict=True):
        corners = np.array(line.split()[1:], float).reshape(-1, 2) * (WIDTH, HEIGHT)
        assert np.array_equal(rasterised([corners]), mask)


@pytest.mark.parametrize('format_name', ['coco', 'yolo', 'voc', 'labelme'])
def test_init_reads_a_saved_folder_and_holds_some_of_it_out(format_name):
    stats = plgvit_mm.init(saved(format_name), 'my.py', scratch=True).found
    assert stats.format == format_name
    assert sorted(stats.classes) == sorted(CLASSES)
    assert stats.images['train'] + stats.images['val'] == len(NAMES)
    assert 0 < stats.images['val'] < stats.images['train']


@pytest.mark.slow
def test_the_real_importers_read_what_is_saved():
    """The importers are put in a folder of their own, without the dependencies that conflict with ours."""
    here = Path(__file__).parent
    install = ['install', '--quiet', '--no-deps', '--no-compile', '--target', 'tools', '-r', here / 'importers.txt']
    subprocess.run([sys.executable, '-m', 'pip', *install], check=True)
    for format_name in ('coco', 'yolo', 'voc'):
        saved(format_name)
    saved('coco', with_masks=True)
    subprocess.run([sys.executable, here / 'run_importers.py', 'tools', 'imported.json'], check=True)
    imported = json.loads(Path('imported.json').read_text())

    for tool in ('datumaro coco', 'datumaro yolo', 'label studio coco', 'label studio yolo', 'labelimg yolo'):
        assert_objects(imported[tool], BOXES)
    # These two take VOC's corners as they stand, although VOC counts pixels from 1.
    for tool in ('datumaro voc', 'labelimg voc'):
        assert_objects(imported[tool], np.add(BOXES, [1, 1, 0, 0]))
    for tool in ('datumaro masks', 'label studio masks'):
        for name, mask in zip(CLASSES[:2], three_masks(), strict=False):
            polygons = [points for label, points in imported[tool]['a'] if label == name]
            assert np.array_equal(rasterised(polygons), mask), tool


def assert_objects(objects_by_image, boxes):
    assert sorted(objects_by_image) == sorted(STEMS)
    for objects in objects_by_image.values():
        assert sorted(name for name, _ in objects) == sorted(CLASSES)
        box_by_name = dict(objects)
        np.testing.assert_allclose([box_by_name[name] for name in CLASSES], boxes, atol=0.01)
