"""ONNX Runtime against the unchanged PyTorch model, run as training's validation runs it."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import onnxruntime
import torch
from mmengine.dataset import Compose, pseudo_collate

from ..engine.predict import Predictor
from ..errors import UserError

TOLERANCE = 1e-4  # as a share of the largest value, or of 1
MATCHED = 0.95  # of the detections: rounding decides near ties in NMS and at the cut after the best ones


def made_up_image(height: int, width: int) -> np.ndarray:
    """Blobs with grain. Flat areas would give detections with equal scores, in no defined order."""
    chance = np.random.default_rng(height * width)
    blobs = cv2.resize(chance.uniform(0, 255, (height // 24 + 2, width // 24 + 2, 3)), (width, height))
    return (blobs + chance.normal(0, 12, blobs.shape)).clip(0, 255).astype(np.uint8)


def _close(ours: Sequence[np.ndarray], theirs: Sequence[torch.Tensor]) -> str:
    if [found.shape for found in ours] != [tuple(wanted.shape) for wanted in theirs]:
        raise UserError(f"its outputs have the shapes {[found.shape for found in ours]}, which are not PyTorch's")
    pairs = zip(ours, (wanted.numpy() for wanted in theirs), strict=True)
    error = np.max([np.abs(found - wanted).max() / max(1, np.abs(wanted).max()) for found, wanted in pairs])
    if not error <= TOLERANCE:
        raise UserError(f"its outputs differ from PyTorch's by {error:.1e}, where {TOLERANCE:.0e} is allowed")
    return f'largest error {error:.1e}'


def _same_objects(ours: Sequence[np.ndarray], theirs: Any) -> str:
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


class Verifier:
    """Detectors are compared with no score threshold, so that a young model too has detections to compare."""

    def __init__(self, graph: bytes, predictor: Predictor, backbone_only: bool) -> None:
        self.predictor, self.kind = predictor, 'backbone' if backbone_only else predictor.task
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        if self.kind == 'detection':
            self._zero = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32))
            options.add_initializer('score_threshold', self._zero)
            limits = predictor.model.test_cfg
            limits.get('rcnn', limits).score_thr = 0.0
        self.session = onnxruntime.InferenceSession(graph, options, ['CPUExecutionProvider'])

    @torch.no_grad()
    def check(self, image: np.ndarray) -> str:
        """Compare on one BGR image at its own size. Return how close the two are, or raise."""
        model, size = self.predictor.model, image.shape[:2]
        x = np.ascontiguousarray(image[None, ..., ::-1].transpose(0, 3, 1, 2), np.float32)
        if self.kind == 'backbone':
            x = np.resize(x / 64 - 2, (2, self.session.get_inputs()[0].shape[1], *size))
            return _close(self.session.run(None, dict(input=x)), model.backbone(torch.from_numpy(x)))
        ours = self.session.run(None, dict(image=x))
        item = dict(img=image, img_shape=size, ori_shape=size, scale_factor=(1.0, 1.0), img_path=None, instances=[])
        [sample] = model.test_step(pseudo_collate([Compose(self.predictor.steps[-1:])(dict(item, img_id=0))]))
        if self.kind == 'detection':
            return _same_objects(ours, sample.pred_instances)
        return _close(
            ours[:1], [(sample.pred_score if self.kind == 'classification' else sample.seg_logits.data)[None]]
        )
