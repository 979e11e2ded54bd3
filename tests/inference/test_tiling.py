"""Tiles and test-time augmentation, with a detector that finds each bright blob exactly."""

import cv2
import numpy as np
import pytest

from plgvit_mm.data.object_masks import CroppedMask, as_rle, encode
from plgvit_mm.data.transforms import RandomTile
from plgvit_mm.inference.tiling import detect_by_tiles, segment_by_tiles
from plgvit_mm.inference.tta import predict_with_tta
from plgvit_mm.tasks.detection import Detections
from plgvit_mm.tasks.segmentation import Segmentation


def blobs(images, threshold, zoom=1):
    results = []
    for image in images:
        count, ids, stats, _ = cv2.connectedComponentsWithStats((image[..., 0] > 200).astype(np.uint8))
        boxes = np.concatenate([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]], 1).astype(np.float32)
        runs = encode(ids == np.arange(1, count)[:, None, None])
        results.append(Detections(image, ['blob'], boxes, np.full(count - 1, 0.9), np.zeros(count - 1, int), runs))
    return results


def plate(seed):
    rng = np.random.default_rng(seed)
    image = np.zeros((*rng.integers(330, 500, 2), 3), np.uint8)
    placed = []
    for radius in [90, 35, 24, *rng.integers(3, 16, 80)]:  # the first is larger than a tile
        centre = rng.integers(radius, np.array(image.shape[1::-1]) - radius)
        if all(np.abs(centre - other).max() > radius + reach + 3 for other, reach in placed):
            placed.append((centre, radius))
            cv2.circle(image, centre.tolist(), int(radius), (255, 255, 255), -1)
    return image


def assert_same_objects(result, expected):
    assert sorted(result.boxes.round().tolist()) == sorted(expected.boxes.tolist())
    assert np.array_equal(result.masks.sum(0), expected.masks.sum(0))


@pytest.mark.parametrize('seed', range(12))
def test_tiles_give_each_object_once_and_whole(seed):
    image = plate(seed)
    [expected] = blobs([image], 0)
    assert_same_objects(detect_by_tiles(blobs, image, 128, 0.3), expected)


@pytest.mark.parametrize('seed', range(12))
def test_mirrored_views_give_each_object_once_and_where_it_is(seed):
    image = plate(seed)
    [expected] = blobs([image], 0)
    [result] = predict_with_tta(blobs, [image], 0.3)
    assert_same_objects(result, expected)


def test_a_segmenters_tiles_fit_together():
    def predict(tiles, threshold):
        return [Segmentation(tile, 'abc', tile[..., 0] % 3, range(3)) for tile in tiles]

    image = np.random.default_rng(0).integers(0, 255, (301, 97, 3), np.uint8)
    result = segment_by_tiles(predict, image, 128)
    assert np.array_equal(result.labels, image[..., 0] % 3)


@pytest.mark.parametrize('seed', range(5))
def test_a_training_tile_keeps_its_labels_on_its_pixels(seed):
    np.random.seed(seed)
    image = plate(seed)
    [objects] = blobs([image], 0)
    tile = RandomTile(128)(dict(img=image, instances=objects.instances()))
    assert tile['img'].shape == (128, 128, 3)
    assert tile['instances']
    for box in tile['instances']:
        patch = CroppedMask.decode(as_rle(box['mask'], 128, 128))
        x1, y1, x2, y2 = patch.box
        assert (tile['img'][y1:y2, x1:x2][patch.pixels] == 255).all()
        assert (np.subtract(patch.box, box['bbox']) * (1, 1, -1, -1) >= 0).all()
