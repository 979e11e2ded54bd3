"""Predicting on a video from Python, and handing results over to the supervision library."""

import re

import numpy as np
import pytest

import plgvit_mm
from plgvit_mm.inference.backends.base import Backend
from plgvit_mm.tasks import BY_NAME

from ..helpers import ROOT
from .square_video import write_video

sv = pytest.importorskip('supervision')

STORED = ROOT / 'tests/stored/files'
PHOTO = STORED / 'images/photo.png'


def test_detections_keep_their_boxes_masks_scores_and_names():
    model = plgvit_mm.load(STORED / 'instances/epoch_11.pth')
    result = model.predict(PHOTO, threshold=0.01)
    converted = result.to_supervision()
    assert len(converted) == len(result) > 0
    np.testing.assert_allclose(converted.xyxy, result.boxes)
    np.testing.assert_allclose(converted.confidence, result.scores)
    np.testing.assert_array_equal(converted.class_id, result.labels)
    np.testing.assert_array_equal(converted.mask, result.masks)
    assert converted['class_name'].tolist() == result.names

    nothing = model.predict(PHOTO, threshold=1).to_supervision()
    assert nothing.xyxy.shape == (0, 4)


def test_a_segmentation_gives_a_mask_for_each_class_in_the_image():
    labels = np.zeros((4, 6), np.uint8)
    labels[1:3, 2:5] = 2
    result = plgvit_mm.Segmentation(np.zeros((4, 6, 3), np.uint8), ['soil', 'weed', 'crop'], labels, [0, 1, 2])
    converted = result.to_supervision()
    assert converted['class_name'].tolist() == ['soil', 'crop']
    assert converted.class_id.tolist() == [0, 2]
    assert converted.area.tolist() == [18, 6]


def test_a_classification_keeps_its_scores():
    result = plgvit_mm.Classification(np.zeros((4, 6, 3), np.uint8), ['a', 'b', 'c'], np.array([0.2, 0.7, 0.1]))
    labels, scores = result.to_supervision().get_top_k(2)
    assert (labels.tolist(), scores.tolist()) == ([1, 0], [0.7, 0.2])


class BrightSpotFinder(Backend):
    """A detector that needs no training: it finds the bright pixels in each half of an image."""

    def __init__(self):
        super().__init__(BY_NAME['detection'], dict(classes=['spot']))

    def predict(self, images, *args, **kwargs):
        return [self._find(image) for image in images]

    def _find(self, image):
        boxes = []
        for top in (0, 120):
            rows, columns = np.nonzero(image[top : top + 120, :, 0] > 128)
            boxes.append([columns.min(), top + rows.min(), columns.max(), top + rows.max()])
        return plgvit_mm.Detections(image, self.classes, np.float32(boxes), np.full(2, 0.5), np.zeros(2, int))


def test_a_videos_results_have_their_frames_numbers_and_times():
    write_video('clip.mp4')
    results = list(plgvit_mm.Model(BrightSpotFinder()).predict_video('clip.mp4', every=5))
    assert [result.frame for result in results] == [0, 5, 10, 15]
    assert [result.time for result in results] == pytest.approx([0, 0.5, 1, 1.5])
    assert [result.boxes[0, 0] for result in results] == pytest.approx([60, 100, 140, 180], abs=1)


@pytest.mark.parametrize(
    'options, message', [(dict(every=0), 'every must be a positive'), (dict(threshold=2), 'from 0 to 1')]
)
def test_a_bad_option_for_a_video_is_refused_at_the_call(options, message):
    with pytest.raises(plgvit_mm.UserError, match=message):
        plgvit_mm.Model(BrightSpotFinder()).predict_video('gone.mp4', **options)


def test_the_manuals_recipe_counts_the_object_that_crosses_the_line():
    pytest.importorskip('trackers')
    write_video('clip.mp4')
    examples = re.findall(r'```python\n(.*?)```', (ROOT / 'docs/python.md').read_text(), re.DOTALL)
    [recipe] = [code for code in examples if 'to_supervision' in code]
    names = dict(model=plgvit_mm.Model(BrightSpotFinder()))
    exec(recipe, names)
    assert (names['line'].in_count, names['line'].out_count) == (1, 0)
    assert names['zone'].current_count == 1
