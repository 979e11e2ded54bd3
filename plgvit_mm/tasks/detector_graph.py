"""The detectors with their decoding and NMS, as one graph.

The layers, anchors and box coders are the model's own. MMDetection's code between them branches on
sizes in Python, which a trace would freeze, so it is restated here with tensors alone.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import nms

from ..errors import UserError
from .graphs import IMAGES, TOLERANCE, Graph

MATCHED = 0.95  # of the detections: rounding decides near ties in NMS and at the cut after the best ones
Found = tuple[Tensor, Tensor, Tensor, Tensor]  # boxes, scores, labels, and the place of each one's image in the batch
_PARTS = {
    *('FasterRCNN', 'MaskRCNN', 'RetinaNet', 'RPNHead', 'RetinaHead', 'StandardRoIHead', 'SingleRoIExtractor'),
    *('Shared2FCBBoxHead', 'Shared4Conv1FCBBoxHead', 'FCNMaskHead', 'GFL', 'GFLHead', 'NoneType'),
}


def same_objects(ours: Sequence[np.ndarray], theirs: Any) -> str:
    from mmdet.models.roi_heads.mask_heads.fcn_mask_head import _do_paste_mask

    boxes, scores, labels, *masks = map(torch.from_numpy, ours)
    total = max(len(boxes), len(theirs))
    alike = (labels[:, None] == theirs.labels) & ((scores[:, None] - theirs.scores).abs() <= TOLERANCE)
    alike &= (boxes[:, None] - theirs.bboxes).abs().amax(2) <= 0.1
    matched = 0
    for index, other in enumerate(alike.float().argmax(1).tolist() if len(theirs) else ()):
        same = bool(alike[index, other])
        if same and masks:
            pasted = _do_paste_mask(masks[0][index][None, None], boxes[index][None], *theirs.masks.shape[1:], False)[0]
            clear = (pasted[0] - 0.5).abs() > 0.01
            same = bool(((pasted[0] >= 0.5) == theirs.masks[other])[clear].all())
        matched += same
    if not total or matched < MATCHED * total:
        raise UserError(f"only {matched} of its {total} detections are PyTorch's")
    return f'{matched} of {total} detections equal'


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Of ``(images, N)`` scores, each image's best: their places among all scores, and their images."""
    length: Any = scores.shape[1]  # a tensor, to the tracer
    count = count if count > 0 else 2**31
    most: Any = length.clamp(max=count) if torch.is_tensor(length) else torch.sym_min(length, count)
    places = scores.topk(most, 1).indices
    images = torch.ones_like(places).cumsum(0) - 1
    return (places + images * length).flatten(), images.flatten()


def _suppress(found: Found, usable: Tensor, bounds: Tensor, batch: int, settings: Any) -> Found:
    """NMS within each label and image, for which labels are moved apart sideways, and images downwards."""
    boxes, scores, labels, images = (column[usable] for column in found)
    apart = boxes + torch.stack([labels, images, labels, images], 1).float() * (bounds.max() + 1)
    kept = nms(apart, scores, settings.nms.iou_threshold)
    if not torch.jit.is_tracing():
        torch._check(kept.shape[0] < 2**31)  # or the exporter's bounds on later sizes overflow
    own = (images[kept][:, None] == torch.arange(batch)).long()
    kept = kept[(own.cumsum(0) * own).sum(1) <= settings.max_per_img]
    return boxes[kept], scores[kept], labels[kept], images[kept]


def _decode(coder: Any, boxes: Tensor, deltas: Tensor, bounds: Tensor) -> Tensor:
    return torch.minimum(coder.decode(boxes, deltas).reshape(-1, 4).clamp(min=0), bounds)


def _roi_align(level: Tensor, boxes: Tensor, images: Tensor, size: int, scale: float, ratio: int) -> Tensor:
    return torch.ops.torchvision.roi_align(
        level, torch.cat([images[:, None], boxes], 1), scale, size, size, ratio, True
    )


class _RoIAlign(torch.autograd.Function):
    """For the tracer, where torchvision's own export warns that ONNX cannot sample adaptively, which it can."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        return _roi_align(*arguments)

    @staticmethod
    def symbolic(graph: Any, level: Any, boxes: Any, first: Any, size: int, scale: float, ratio: int) -> Any:
        sizes = dict(output_height_i=size, output_width_i=size, spatial_scale_f=scale, sampling_ratio_i=ratio)
        return graph.op('RoiAlign', level, boxes, first, coordinate_transformation_mode_s='half_pixel', **sizes)


def _roi_features(extractor: Any, levels: Sequence[Tensor], boxes: Tensor, images: Tensor) -> Tensor:
    level_of = extractor.map_roi_levels(F.pad(boxes, (1, 0)), extractor.num_inputs)
    members = [(level_of == index).nonzero()[:, 0] for index in range(extractor.num_inputs)]
    align = _RoIAlign.apply if torch.jit.is_tracing() else _roi_align
    features = [
        align(level, boxes[own], images[own], layer.output_size[0], layer.spatial_scale, layer.sampling_ratio)
        for layer, level, own in zip(extractor.roi_layers, levels, members, strict=False)
    ]
    return torch.cat(features)[torch.cat(members).argsort()]


class DetectorGraph(Graph):
    """Takes one image, or if ``batched`` any number, and then also gives the image of each object.

    ``score_threshold`` is a named constant, so that the check can lower it.
    """

    score_threshold: Tensor

    def __init__(self, model: Any, batched: bool = False) -> None:
        rois = getattr(model, 'roi_head', None)
        self.settings = settings = model.test_cfg.get('rcnn', model.test_cfg)
        heads = [
            getattr(owner, name, None) for owner in (model, rois) for name in ('rpn_head', 'bbox_head', 'mask_head')
        ]
        parts = {type(part).__name__ for part in (model, rois, getattr(rois, 'bbox_roi_extractor', None), *heads)}
        if other := sorted(parts - _PARTS) or ([settings.nms.type] if settings.nms.type != 'nms' else []):
            raise UserError(
                f'Export covers Faster R-CNN, Mask R-CNN, RetinaNet and GFL, not {other[0]}. Try --backbone.'
            )
        super().__init__(model)
        self.register_buffer('score_threshold', torch.tensor([settings.score_thr]))
        outputs = [
            'boxes',
            'scores',
            'labels',
            *(['masks'] if model.with_mask else []),
            *(['images'] if batched else []),
        ]
        self.axes = dict(image=IMAGES if batched else {2: 'height', 3: 'width'}) | {
            name: {0: 'objects'} for name in outputs
        }

    def _dense(self, head: Any, levels: Sequence[Tensor], bounds: Tensor, settings: Any, proposing: bool) -> Found:
        logits, deltas = head(levels)
        anchors = head.prior_generator.grid_priors([level.shape[2:] for level in logits], device='cpu')
        classes, parts = head.cls_out_channels, []
        for index, (logit, delta, anchor) in enumerate(zip(logits, deltas, anchors, strict=True)):
            flat = logit.permute(0, 2, 3, 1).flatten(1)
            best, images = _best(flat, settings.nms_pre)
            place = best // classes
            prior = anchor[place - images * anchor.shape[0]]
            offsets = delta.permute(0, 2, 3, 1).reshape(-1, int(delta.shape[1]) // head.num_base_priors)[place]
            if hasattr(head, 'integral'):  # GFL: a distribution over the distance to each edge, in cells
                stride = head.prior_generator.strides[index][0]
                prior, offsets = head.anchor_center(prior), head.integral(offsets) * stride
            boxes = _decode(head.bbox_coder, prior, offsets, bounds)
            labels = best * 0 + index if proposing else best - place * classes
            parts.append((boxes, flat.flatten()[best].sigmoid(), labels, images))
        boxes, scores, labels, images = map(torch.cat, zip(*parts, strict=True))
        usable = (boxes[:, 2:] - boxes[:, :2]).min(1).values > settings.get('min_bbox_size', -1)
        usable = usable if proposing else usable & (scores > self.score_threshold)
        return _suppress((boxes, scores, labels, images), usable, bounds, levels[0].shape[0], settings)

    def _refine(self, levels: Sequence[Tensor], proposals: Tensor, images: Tensor, bounds: Tensor) -> Found:
        rois, head = self.model.roi_head, self.model.roi_head.bbox_head
        logits, deltas = head(_roi_features(rois.bbox_roi_extractor, levels, proposals, images))
        scores = logits.softmax(1)[:, :-1]
        deltas = deltas.repeat(1, head.num_classes) if head.reg_class_agnostic else deltas
        labels = torch.arange(head.num_classes).expand_as(scores).reshape(-1)
        found = (
            _decode(head.bbox_coder, proposals, deltas, bounds),
            scores.reshape(-1),
            labels,
            images[:, None].expand_as(scores).reshape(-1),
        )
        return _suppress(found, found[1] > self.score_threshold, bounds, levels[0].shape[0], self.settings)

    def _masks(self, levels: Sequence[Tensor], boxes: Tensor, labels: Tensor, images: Tensor) -> Tensor:
        rois = self.model.roi_head
        # One box more, since runtimes differ on layers that get an empty batch.
        boxes, labels = torch.cat([boxes, torch.tensor([[0.0, 0, 8, 8]])]), F.pad(labels, (0, 1))
        logits = rois.mask_head(
            _roi_features(rois.mask_roi_extractor or rois.bbox_roi_extractor, levels, boxes, F.pad(images, (0, 1)))
        )
        own = (labels * int(not rois.mask_head.class_agnostic))[:, None, None, None].expand_as(logits[:, :1])
        return logits.gather(1, own)[:, 0].sigmoid()[:-1]

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        model, (height, width) = self.model, image.shape[2:]
        step = model.data_preprocessor.pad_size_divisor
        padding = 0, (width + step - 1) // step * step - width, 0, (height + step - 1) // step * step - height
        levels = model.extract_feat(F.pad(self.normalised(image), padding, value=model.data_preprocessor.pad_value))
        bounds = torch.stack([torch.ones(side).sum() for side in (width, height)] * 2)
        if hasattr(model, 'roi_head'):
            boxes, _, _, images = self._dense(model.rpn_head, levels, bounds, model.test_cfg.rpn, proposing=True)
            boxes, scores, labels, images = self._refine(levels, boxes, images, bounds)
        else:
            boxes, scores, labels, images = self._dense(model.bbox_head, levels, bounds, self.settings, proposing=False)
        masks = [self._masks(levels, boxes, labels, images)] if model.with_mask else []
        return boxes, scores, labels, *masks, *([images] if 'images' in self.axes else [])
