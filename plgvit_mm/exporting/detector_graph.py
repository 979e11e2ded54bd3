"""A detector as one graph, with its box decoding and NMS. The layers, anchors and box coders are the model's own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from mmengine.structures import BaseDataElement
from torch import Tensor

from ..errors import UserError
from .detector_ops import (
    Objects,
    batched_nms,
    concatenate,
    decode_boxes,
    expected_distances,
    roi_features,
    top_k_of_each_image,
)
from .graphs import IMAGE_AXES, TOLERANCE, WholeModelGraph

# Not all detections can be equal, because rounding decides near ties in NMS and at the limit on their number.
MIN_EQUAL_FRACTION = 0.95
_BOX_TOLERANCE = 0.1  # pixels

_SUPPORTED_CLASSES = {
    'FasterRCNN',
    'MaskRCNN',
    'RetinaNet',
    'GFL',
    'RPNHead',
    'RetinaHead',
    'GFLHead',
    'StandardRoIHead',
    'SingleRoIExtractor',
    'Shared2FCBBoxHead',
    'Shared4Conv1FCBBoxHead',
    'FCNMaskHead',
}


def _check_is_supported(model: BaseModel, test_cfg: ConfigDict) -> None:
    roi_head = getattr(model, 'roi_head', None)
    parts = [model, roi_head, getattr(roi_head, 'bbox_roi_extractor', None)]
    for name in ('rpn_head', 'bbox_head', 'mask_head'):
        parts.append(getattr(model, name, None))
        parts.append(getattr(roi_head, name, None))
    class_names = {type(part).__name__ for part in parts if part is not None}
    unsupported = sorted(class_names - _SUPPORTED_CLASSES)
    if not unsupported and test_cfg.nms.type != 'nms':
        unsupported = [test_cfg.nms.type]
    if unsupported:
        raise UserError(
            f'Export covers Faster R-CNN, Mask R-CNN, RetinaNet and GFL, not {unsupported[0]}. Try --backbone.'
        )


def _is_same_mask(probabilities: Tensor, box: Tensor, reference: Tensor) -> bool:
    """Paste a mask head's output as MMDetection does, and compare it wherever rounding cannot decide a pixel."""
    from mmdet.models.roi_heads.mask_heads.fcn_mask_head import _do_paste_mask

    height, width = reference.shape
    pasted_masks, _ = _do_paste_mask(probabilities[None, None], box[None], height, width, skip_empty=False)
    pasted = pasted_masks[0]
    is_clear = (pasted - 0.5).abs() > 0.01
    is_equal = (pasted >= 0.5) == reference
    return bool(is_equal[is_clear].all())


class DetectorGraph(WholeModelGraph):
    """A detector. It returns boxes, scores and labels, and masks if the model has a mask head.

    Args:
        model: The detector.
        batched: Whether it takes any number of images, and not just one. It then also returns each object's image.

    Attributes:
        score_threshold: The lowest score of an object. It is a named constant, so that the check can lower it.
    """

    score_threshold: Tensor

    def __init__(self, model: BaseModel, batched: bool = False) -> None:
        test_cfg = model.test_cfg.get('rcnn', model.test_cfg)
        _check_is_supported(model, test_cfg)
        super().__init__(model)
        self.test_cfg = test_cfg
        self.batched = batched
        self.register_buffer('score_threshold', torch.tensor([test_cfg.score_thr]))

        output_names = ['boxes', 'scores', 'labels']
        if model.with_mask:
            output_names.append('masks')
        if batched:
            output_names.append('images')
        self.axes = dict(image=IMAGE_AXES if batched else {2: 'height', 3: 'width'})
        for name in output_names:
            self.axes[name] = {0: 'objects'}

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        height, width = image.shape[2:]
        feature_maps = model.extract_feat(self._pad(self.normalise(image)))
        # A sum of ones turns a size into a tensor in a way that neither exporter freezes.
        bounds = torch.stack([torch.ones(width).sum(), torch.ones(height).sum()] * 2)

        if hasattr(model, 'roi_head'):
            proposals = self._run_dense_head(model.rpn_head, feature_maps, bounds, model.test_cfg.rpn, is_rpn=True)
            objects = self._run_box_head(feature_maps, proposals, bounds)
        else:
            objects = self._run_dense_head(model.bbox_head, feature_maps, bounds, self.test_cfg, is_rpn=False)

        outputs = [objects.boxes, objects.scores, objects.labels]
        if model.with_mask:
            outputs.append(self._run_mask_head(feature_maps, objects))
        if self.batched:
            outputs.append(objects.image_indices)
        return tuple(outputs)

    def _pad(self, image: Tensor) -> Tensor:
        """Pad the right and the bottom, as the model's data preprocessor does."""
        preprocessor = self.model.data_preprocessor
        divisor = preprocessor.pad_size_divisor
        height, width = image.shape[2:]
        padded_width = (width + divisor - 1) // divisor * divisor
        padded_height = (height + divisor - 1) // divisor * divisor
        return F.pad(image, (0, padded_width - width, 0, padded_height - height), value=preprocessor.pad_value)

    def _run_dense_head(
        self, head: Any, feature_maps: Sequence[Tensor], bounds: Tensor, test_cfg: ConfigDict, is_rpn: bool
    ) -> Objects:
        """Run a head that predicts at every anchor: that of RetinaNet or GFL, or a region proposal network."""
        logits_by_level, deltas_by_level = head(feature_maps)
        map_sizes = [logits.shape[2:] for logits in logits_by_level]
        anchors_by_level = head.prior_generator.grid_priors(map_sizes, device='cpu')
        class_count = head.cls_out_channels

        objects_by_level = []
        for level, anchors in enumerate(anchors_by_level):
            # The logits are flattened in the order image, anchor, class.
            logits = logits_by_level[level].permute(0, 2, 3, 1).flatten(1)
            logit_indices, image_indices = top_k_of_each_image(logits, test_cfg.nms_pre)
            anchor_indices = logit_indices // class_count
            priors = anchors[anchor_indices - image_indices * anchors.shape[0]]

            deltas = deltas_by_level[level]
            values_per_anchor = int(deltas.shape[1]) // head.num_base_priors
            deltas = deltas.permute(0, 2, 3, 1).reshape(-1, values_per_anchor)[anchor_indices]
            if hasattr(head, 'integral'):  # GFL predicts a distribution over the distance to each edge, in cells
                stride = head.prior_generator.strides[level][0]
                priors = head.anchor_center(priors)
                deltas = expected_distances(deltas, head.integral.project) * stride

            boxes = decode_boxes(head.bbox_coder, priors, deltas, bounds)
            scores = logits.flatten()[logit_indices].sigmoid()
            # Proposals have no class, and their NMS works within each level. So the level serves as their label.
            labels = logit_indices * 0 + level if is_rpn else logit_indices - anchor_indices * class_count
            objects_by_level.append(Objects(boxes, scores, labels, image_indices))

        objects = concatenate(objects_by_level)
        short_sides = (objects.boxes[:, 2:] - objects.boxes[:, :2]).min(1).values
        is_kept = short_sides > test_cfg.get('min_bbox_size', -1)
        if not is_rpn:
            is_kept = is_kept & (objects.scores > self.score_threshold)
        return batched_nms(objects.select(is_kept), bounds, feature_maps[0].shape[0], test_cfg)

    def _run_box_head(self, feature_maps: Sequence[Tensor], proposals: Objects, bounds: Tensor) -> Objects:
        """Run the second stage of an R-CNN, which gives each proposal a score and a box for each class."""
        extractor = self.model.roi_head.bbox_roi_extractor
        head = self.model.roi_head.bbox_head
        logits, deltas = head(roi_features(extractor, feature_maps, proposals.boxes, proposals.image_indices))
        scores = logits.softmax(1)[:, :-1]  # the last class is the background
        if head.reg_class_agnostic:
            deltas = deltas.repeat(1, head.num_classes)
        objects = Objects(
            boxes=decode_boxes(head.bbox_coder, proposals.boxes, deltas, bounds),
            scores=scores.reshape(-1),
            labels=torch.arange(head.num_classes).expand_as(scores).reshape(-1),
            image_indices=proposals.image_indices[:, None].expand_as(scores).reshape(-1),
        )
        objects = objects.select(objects.scores > self.score_threshold)
        return batched_nms(objects, bounds, feature_maps[0].shape[0], self.test_cfg)

    def _run_mask_head(self, feature_maps: Sequence[Tensor], objects: Objects) -> Tensor:
        """Return each object's small map of mask probabilities."""
        roi_head = self.model.roi_head
        # Runtimes differ on layers that get an empty batch. So one more box is added here, and dropped at the end.
        boxes = torch.cat([objects.boxes, torch.tensor([[0.0, 0, 8, 8]])])
        labels = F.pad(objects.labels, (0, 1))
        image_indices = F.pad(objects.image_indices, (0, 1))

        extractor = roi_head.mask_roi_extractor or roi_head.bbox_roi_extractor
        logits = roi_head.mask_head(roi_features(extractor, feature_maps, boxes, image_indices))
        if roi_head.mask_head.class_agnostic:
            labels = labels * 0
        channels = labels[:, None, None, None].expand_as(logits[:, :1])
        probabilities = logits.gather(1, channels)[:, 0].sigmoid()
        return probabilities[:-1]

    def compare(self, outputs: Sequence[np.ndarray], sample: BaseDataElement) -> str:
        boxes, scores, labels = (torch.from_numpy(output) for output in outputs[:3])
        reference = sample.pred_instances

        # These have a row for each of the graph's detections, and a column for each of PyTorch's.
        same_label = labels[:, None] == reference.labels
        same_score = (scores[:, None] - reference.scores).abs() <= TOLERANCE
        same_box = (boxes[:, None] - reference.bboxes).abs().amax(2) <= _BOX_TOLERANCE

        equal_count = 0
        for index, is_match in enumerate(same_label & same_score & same_box):
            if not is_match.any():
                continue
            if self.model.with_mask:
                probabilities = torch.from_numpy(outputs[3][index])
                if not _is_same_mask(probabilities, boxes[index], reference.masks[is_match][0]):
                    continue
            equal_count += 1

        total = max(len(boxes), len(reference))
        if not total or equal_count < MIN_EQUAL_FRACTION * total:
            raise UserError(f"only {equal_count} of its {total} detections are equal to PyTorch's")
        return f'{equal_count} of {total} detections equal'
