"""The steps between a detector's layers, written with tensors alone.

MMDetection's own code for these steps branches on sizes in Python, which a trace would freeze.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmengine.config import ConfigDict
from torch import Tensor
from torchvision.ops import nms


class Objects(NamedTuple):
    """The objects of all images in a batch. ``image_indices`` says which image each one belongs to."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    image_indices: Tensor

    def select(self, index: Tensor) -> 'Objects':
        """Return the objects that an index or a boolean mask selects."""
        return Objects(*[column[index] for column in self])


def concatenate(parts: Sequence[Objects]) -> Objects:
    """Return the objects of all parts together."""
    return Objects(*[torch.cat(columns) for columns in zip(*parts, strict=True)])


def top_k_of_each_image(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Select the ``k`` highest of each image's ``(images, N)`` scores, or all of them if ``k`` is not positive.

    Returns:
        Their indices into the flattened scores, and the index of each one's image.
    """
    if k <= 0:
        k = 2**31
    length: Any = scores.shape[1]  # The tracer makes this a tensor, and the current exporter a symbolic integer.
    count: Any = length.clamp(max=k) if torch.is_tensor(length) else torch.sym_min(length, k)
    indices = scores.topk(count, 1).indices
    image_indices = torch.ones_like(indices).cumsum(0) - 1
    return (indices + image_indices * length).flatten(), image_indices.flatten()


def expected_distances(logits: Tensor, distances: Tensor) -> Tensor:
    """Turn GFL's logits over ``distances``, for each of a box's four edges, into the ``(boxes, 4)`` mean distances."""
    probabilities = logits.reshape(-1, len(distances)).softmax(1)
    # With a vector in place of this column, ONNX Runtime would do one multiplication for each row.
    return (probabilities @ distances[:, None]).reshape(-1, 4)


def decode_boxes(coder: Any, priors: Tensor, deltas: Tensor, bounds: Tensor) -> Tensor:
    """Decode boxes with the model's box coder, and clip them to ``bounds``, which is width, height, width, height."""
    boxes = coder.decode(priors, deltas).reshape(-1, 4)
    return torch.minimum(boxes.clamp(min=0), bounds)


def batched_nms(objects: Objects, bounds: Tensor, batch_size: int, test_cfg: ConfigDict) -> Objects:
    """Run NMS within each label and image, and keep the best ``max_per_img`` objects of each image."""
    # Labels are moved apart sideways and images downwards, so that one NMS serves them all.
    grid_positions = torch.stack([objects.labels, objects.image_indices] * 2, 1).float()
    separated_boxes = objects.boxes + grid_positions * (bounds.max() + 1)
    kept = nms(separated_boxes, objects.scores, test_cfg.nms.iou_threshold)
    if not torch.jit.is_tracing():
        torch._check(kept.shape[0] < 2**31)  # without this, the exporter's bounds on later sizes overflow

    is_in_image = (objects.image_indices[kept][:, None] == torch.arange(batch_size)).long()
    rank_in_image = (is_in_image.cumsum(0) * is_in_image).sum(1)
    return objects.select(kept[rank_in_image <= test_cfg.max_per_img])


def _roi_align(
    feature_map: Tensor, boxes: Tensor, image_indices: Tensor, size: int, scale: float, sampling_ratio: int
) -> Tensor:
    rois = torch.cat([image_indices[:, None], boxes], 1)
    return torch.ops.torchvision.roi_align(feature_map, rois, scale, size, size, sampling_ratio, True)


class _TracedRoIAlign(torch.autograd.Function):
    """RoIAlign for the tracer. torchvision's own export wrongly warns that ONNX cannot sample adaptively."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        return _roi_align(*arguments)

    @staticmethod
    def symbolic(
        graph: Any, feature_map: Any, boxes: Any, image_indices: Any, size: int, scale: float, sampling_ratio: int
    ) -> Any:
        return graph.op(
            'RoiAlign',
            feature_map,
            boxes,
            image_indices,
            coordinate_transformation_mode_s='half_pixel',
            output_height_i=size,
            output_width_i=size,
            spatial_scale_f=scale,
            sampling_ratio_i=sampling_ratio,
        )


def roi_features(extractor: Any, feature_maps: Sequence[Tensor], boxes: Tensor, image_indices: Tensor) -> Tensor:
    """Do what MMDetection's ``SingleRoIExtractor`` does: pool each box from the pyramid level that suits its size."""
    roi_align = _TracedRoIAlign.apply if torch.jit.is_tracing() else _roi_align
    rois = F.pad(boxes, (1, 0))  # MMDetection expects a first column for the image
    box_levels = extractor.map_roi_levels(rois, extractor.num_inputs)
    features = []
    box_indices = []
    for level, layer in enumerate(extractor.roi_layers):
        indices = (box_levels == level).nonzero()[:, 0]
        settings = (layer.output_size[0], layer.spatial_scale, layer.sampling_ratio)
        features.append(roi_align(feature_maps[level], boxes[indices], image_indices[indices], *settings))
        box_indices.append(indices)
    original_order = torch.cat(box_indices).argsort()
    return torch.cat(features)[original_order]
