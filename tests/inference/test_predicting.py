"""Each object is counted once, whatever the classes, tiles, views, limits and threads."""

import json
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest

import plgvit_mm
from plgvit_mm.inference.backends.base import Backend
from plgvit_mm.inference.model import Model
from plgvit_mm.inference.predicting import predict_with_every_class
from plgvit_mm.inference.run import InferenceRun
from plgvit_mm.tasks import BY_NAME
from plgvit_mm.tasks.detection import Detections

STORED = Path(__file__).parents[1] / 'stored/files'
PHOTO = STORED / 'images/photo.png'


class BlobFinder(Backend):
    """Finds each bright blob. ``scores_for`` gives a blob's score for each class, from the image and the zoom."""

    def __init__(self, scores_for, test_cfg=None, **meta):
        super().__init__(BY_NAME['detection'], dict(meta, classes=['wheat', 'barley']), test_cfg)
        self.scores_for = scores_for
        self.images = []

    def predict(self, images, threshold, zoom=1.0):
        results = []
        for image in images:
            self.images.append(image)
            stats = cv2.connectedComponentsWithStats((image[..., 0] > 200).astype(np.uint8))[2][1:]
            boxes = np.concatenate([stats[:, :2], stats[:, :2] + stats[:, 2:4]], 1).astype(np.float32)
            scores = np.repeat(self.scores_for(image, zoom), len(boxes))
            result = Detections(image, self.classes, np.tile(boxes, (2, 1)), scores, np.repeat([0, 1], len(boxes)))
            kept_count = np.count_nonzero(scores >= threshold)
            results.append(result.select(np.argsort(-scores, kind='stable')[:kept_count]))
        return results


@pytest.fixture
def tray():
    """Twelve seeds."""
    image = np.zeros((150, 200, 3), np.uint8)
    for x in (20, 70, 110, 170):
        for y in (25, 70, 120):
            cv2.circle(image, (x, y), 7, (255, 255, 255), -1)
    return image


@pytest.mark.parametrize('options', [{}, dict(tile=96), dict(tta=True), dict(tile=96, tta=True)])
def test_an_object_with_two_likely_classes_is_counted_as_the_more_likely(tray, options):
    model = Model(BlobFinder(lambda image, zoom: [0.5, 0.6]))
    assert model.predict(tray, **options).counts() == dict(wheat=0, barley=12)


def test_classes_that_share_boxes_are_both_counted(tray):
    model = Model(BlobFinder(lambda image, zoom: [0.5, 0.6], dict(shared_boxes=[('wheat', 'barley')])))
    assert model.predict(tray).counts() == dict(wheat=12, barley=12)


def test_ap_still_gets_a_box_for_each_class(tray):
    [result] = predict_with_every_class(BlobFinder(lambda image, zoom: [0.5, 0.6]), [tray], 0.3, tile=96)
    assert result.counts() == dict(wheat=12, barley=12)


def test_a_large_object_whose_pieces_get_different_classes_is_one_object():
    image = np.zeros((96, 160, 3), np.uint8)
    image[30:60, 40:120] = 255
    image[0, 0, 1] = 1  # only the left tile has this mark
    backend = BlobFinder(lambda tile, zoom: [0.8, 0] if tile[0, 0, 1] else [0, 0.7], dict(overview=False))
    result = Model(backend).predict(image, tile=96)
    assert result.boxes.tolist() == [[40, 30, 120, 60]]
    assert len(backend.images) == 2


def test_lower_scores_at_other_scales_lose_no_object_under_tta(tray):
    model = Model(BlobFinder(lambda image, zoom: [0.6 if zoom == 1 else 0.35, 0], score_thr=0.55))
    assert model.predict(tray, tta=True).scores == pytest.approx([0.6] * 12)


def test_tta_drops_what_only_one_scale_shows(tray):
    model = Model(BlobFinder(lambda image, zoom: [0.9 if zoom == 1.2 else 0, 0]))
    assert len(model.predict(tray, tta=True)) == 0


def test_lower_scores_in_tiles_lose_no_object_of_a_model_that_was_validated_whole(tray):
    model = Model(BlobFinder(lambda image, zoom: [0.4 if len(image) == 96 else 0.6, 0], score_thr=0.55))
    assert model.predict(tray, tile=96).scores == pytest.approx([0.6] * 12)


def test_other_tiles_than_the_trained_ones_get_a_warning(tray):
    model = Model(BlobFinder(lambda image, zoom: [0.6, 0], score_thr=0.5, tile_size=128))
    with pytest.warns(UserWarning, match='tiles of 128 pixels'):
        model.predict(tray, tile=96)


def test_tta_does_not_mirror_for_a_model_whose_classes_a_mirror_changes(tray):
    backend = BlobFinder(lambda image, zoom: [0.6, 0], dict(mirror=False))
    assert len(Model(backend).predict(tray, tta=True)) == 12
    assert all(np.array_equal(image, tray) for image in backend.images)


def test_reaching_the_limit_on_objects_gives_a_warning(tray):
    with pytest.warns(UserWarning, match='limit of 12 objects'):
        Model(BlobFinder(lambda image, zoom: [0.6, 0], dict(max_per_img=12))).predict(tray)
    with warnings.catch_warnings():
        warnings.simplefilter('error')
        Model(BlobFinder(lambda image, zoom: [0.6, 0], dict(max_per_img=13))).predict(tray)


@pytest.mark.parametrize('tile, tta', [(None, False), (None, True), (2000, False)])
def test_infer_names_each_file_that_reaches_the_limit(tray, tile, tta, capsys):
    cv2.imwrite('full.png', tray)
    cv2.imwrite('empty.png', tray // 2)  # too dark for any blob
    model = Model(BlobFinder(lambda image, zoom: [0.6, 0], dict(max_per_img=12)))
    inputs = {Path(name): Path(name) for name in ('empty.png', 'full.png')}
    with pytest.warns(UserWarning, match='limit of 12 objects'):
        InferenceRun(model, None, pictures=False, tile=tile, tta=tta).run(inputs, Path())

    empty, full = map(json.loads, Path('predictions.jsonl').read_text().splitlines())
    assert 'notes' not in empty
    assert 'limit of 12 objects' in full['notes'][0]
    assert capsys.readouterr().err.startswith("full.png: it reached the model's limit")


@pytest.fixture(scope='module')
def detector():
    """A stored detector, with MMDetection's usual limit of 100 objects, and a larger input."""
    options = {'model.test_cfg.max_per_img': 100, 'test_dataloader.dataset.pipeline.1.scale': (320, 320)}
    return plgvit_mm.load(STORED / 'detection/epoch_11.pth', options=options)


def test_a_stored_checkpoint_finds_more_than_100_objects(detector):
    crowd = np.tile(cv2.imread(str(PHOTO)), (5, 5, 1))
    assert len(detector.predict(crowd, threshold=0.02)) > 100


def test_threads_with_different_thresholds_get_their_own_results(detector):
    image = cv2.imread(str(PHOTO))[:16]
    thresholds = [0.02, 0.9] * 6

    def count(threshold):
        return len(detector.predict(image, threshold=threshold))

    alone = [count(0.02), count(0.9)]
    assert alone[0] > alone[1]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(count, thresholds)) == alone * 6
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize('task', ['detection', 'instances', 'segmentation', 'classification'])
def test_a_very_thin_image_gets_a_result(task):
    model = plgvit_mm.load(STORED / task / 'epoch_11.pth')
    for height, width in ((1, 300), (300, 1)):
        result = model.predict(np.full((height, width, 3), 100, np.uint8), threshold=0.0).to_dict()
        assert (result['height'], result['width']) == (height, width)


def test_a_stored_onnx_file_follows_a_threshold_below_its_own():
    pytest.importorskip('onnxruntime')
    model = plgvit_mm.load(STORED / 'detection/epoch_11.onnx')
    assert model.backend.detector.min_score == 0.02
    black = np.zeros((64, 64, 3), np.uint8)
    assert model.predict(black, threshold=0.001).scores.min() < 0.02


def test_a_stored_onnx_file_warns_at_its_limit():
    pytest.importorskip('onnxruntime')
    model = plgvit_mm.load(STORED / 'detection/epoch_11.onnx')
    model.backend.meta['score_thr'] = 0.1
    with pytest.warns(UserWarning, match='limit of 4 objects'):
        model.predict(PHOTO, threshold=0.1)
