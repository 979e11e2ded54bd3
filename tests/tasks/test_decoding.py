"""From a model's raw outputs to a result."""

import cv2
import numpy as np
import torch
from mmengine.structures import BaseDataElement, PixelData

from plgvit_mm.tasks import BY_NAME
from plgvit_mm.tasks.segmentation import resized_argmax


def test_labels_from_one_class_at_a_time_are_the_argmax():
    logits = np.random.default_rng(0).normal(size=(9, 11, 13)).astype(np.float32)
    logits -= np.arange(9, dtype=np.float32)[:, None, None]  # so that the last classes win nowhere
    expected = np.argmax([cv2.resize(class_logits, (100, 90)) for class_logits in logits], 0)
    assert np.array_equal(resized_argmax(logits, 90, 100), expected)


def test_a_panoptic_map_gives_an_object_for_each_segment():
    segment_map = np.array([[1, 1, 2, 2], [1000, 1000, 2, 2000]])  # 2 is unassigned, and class 0 has two objects
    sample = BaseDataElement(pred_panoptic_seg=PixelData(sem_seg=torch.from_numpy(segment_map)[None]))
    image = np.zeros((2, 4, 3), np.uint8)
    result = BY_NAME['instances'].result_from_sample(sample, image, dict(classes=['cat', 'sky']), 0.3)
    assert result.names == ['sky', 'cat', 'cat']
    assert result.boxes.tolist() == [[0, 0, 2, 1], [0, 1, 2, 2], [3, 1, 4, 2]]
    assert np.array_equal(result.masks, [segment_map == segment_id for segment_id in (1, 1000, 2000)])
    assert result.to_dict()['objects'][0]['score'] is None
