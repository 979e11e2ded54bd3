"""Converts a detector's raw predictions, from PyTorch or from an exported model, to arrays and encoded masks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from ...data.object_masks import RLE, CroppedMask, encode

if TYPE_CHECKING:
    from mmengine.structures import InstanceData, PixelData

_INSTANCE_OFFSET = 1000  # A pixel of a panoptic map holds its label, plus this times the number of its object.


class DecodedObjects(NamedTuple):
    """The objects of one image, in the fields that :class:`Detections` has."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    masks: list[RLE] | None


def decode_instances(instances: 'InstanceData', threshold: float, with_masks: bool = True) -> DecodedObjects:
    """Return MMDetection's predicted objects that reach the threshold, with the highest score first."""
    boxes = instances.bboxes.float().cpu().numpy()
    scores = instances.scores.float().cpu().numpy()
    labels = instances.labels.cpu().numpy()
    kept_count = np.count_nonzero(scores >= threshold)
    kept = np.argsort(-scores, kind='stable')[:kept_count]

    masks = instances.get('masks') if with_masks else None
    if isinstance(masks, list):  # they are encoded already
        masks = [masks[index] for index in kept]
    elif masks is not None:
        masks = [encode(masks[index : index + 1].cpu().numpy())[0] for index in kept]
    return DecodedObjects(boxes[kept], scores[kept], labels[kept], masks)


def decode_panoptic(panoptic: 'PixelData', class_count: int) -> DecodedObjects:
    """Return the segments of a panoptic map, both things and stuff. They have no scores."""
    segment_map = panoptic.sem_seg[0].cpu().numpy()
    height, width = segment_map.shape
    segment_ids = np.unique(segment_map)
    segment_ids = segment_ids[segment_ids % _INSTANCE_OFFSET < class_count]  # the next label marks unassigned pixels
    masks = [CroppedMask.of(segment_map == segment_id) for segment_id in segment_ids]
    return DecodedObjects(
        boxes=np.array([mask.box for mask in masks], np.float32).reshape(-1, 4),
        scores=np.full(len(masks), np.nan),
        labels=segment_ids % _INSTANCE_OFFSET,
        masks=[mask.encode(height, width) for mask in masks],
    )


def _paste_mask(probabilities: np.ndarray, box: np.ndarray) -> CroppedMask:
    """Stretch a mask head's small map of probabilities over its box, and cut it at 0.5."""
    top_left = np.floor(box[:2]).astype(int)
    bottom_right = np.ceil(box[2:]).astype(int) + 1
    box_size = np.maximum(box[2:] - box[:2], 1e-3)

    # The matrix maps the centre of each pixel around the box to its position in the small map.
    scale = probabilities.shape[::-1] / box_size
    offset = (top_left + 0.5 - box[:2]) * scale - 0.5
    matrix = np.column_stack([np.diag(scale), offset])
    size = (bottom_right - top_left).tolist()
    stretched = cv2.warpAffine(probabilities, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    left, top = top_left.tolist()
    return CroppedMask.of(stretched >= 0.5, left, top)


def decode_outputs(
    outputs: Mapping[str, np.ndarray], input_size: tuple[int, int], image_size: tuple[int, int], threshold: float
) -> DecodedObjects:
    """Return an exported detector's objects that reach the threshold, in the pixels of the original image.

    Args:
        outputs: The model's outputs by name.
        input_size: The height and width of the model's input.
        image_size: The height and width of the original image.
        threshold: The lowest score of an object that is kept.
    """
    is_kept = outputs['scores'] >= threshold
    scale_y, scale_x = np.divide(image_size, input_size, dtype=np.float32)
    boxes = outputs['boxes'][is_kept] * np.array([scale_x, scale_y, scale_x, scale_y])

    masks = None
    if 'masks' in outputs:
        masks = []
        for probabilities, box in zip(outputs['masks'][is_kept], boxes, strict=True):
            masks.append(_paste_mask(probabilities, box).encode(*image_size))
    return DecodedObjects(boxes, outputs['scores'][is_kept], outputs['labels'][is_kept], masks)
