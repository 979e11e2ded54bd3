"""Grad-CAM (Figure 6) on one of a backbone's output maps, for classifiers, segmenters and detectors."""

from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import UserError


def _class_scores(model: Any, maps: tuple[Tensor, ...], samples: list[Any]) -> tuple[Tensor, Tensor]:
    """Logits and probabilities, ``(N, classes)``: for the image, or for each pixel, RoI or anchor."""
    features = model.neck(maps) if getattr(model, 'neck', None) is not None else maps
    if hasattr(model, 'roi_head') and hasattr(model, 'rpn_head'):
        logits = model.roi_head.forward(features, model.rpn_head.predict(features, samples), samples)[0]
        logits = logits[-1] if isinstance(logits, list) else logits  # a cascade's last stage
        return logits[:, :-1], logits.softmax(1)[:, :-1]
    if hasattr(model, 'bbox_head') and not hasattr(model, 'positional_encoding'):
        levels, classes = model.bbox_head(features)[0], model.bbox_head.cls_out_channels
        logits = torch.cat([level.permute(0, 2, 3, 1).reshape(-1, classes) for level in levels])
        return logits, logits.sigmoid()
    if hasattr(model, 'decode_head'):
        logits = model.decode_head(features)[0].flatten(1).t()
    elif hasattr(model, 'head'):
        logits = model.head(features)
    else:
        raise UserError(f'Grad-CAM does not know the heads of a {type(model).__name__}.')
    return logits, logits.softmax(1)


def grad_cam(model: Any, batch: dict[str, Any], label: int | None = None, output: int = -1) -> tuple[np.ndarray, int]:
    """A heat map from 0 to 1, of the original image's shape, and the class that it explains.

    The explained quantity is the class's logit, summed over the places where its probability is at
    least half its highest. The default class is the best scored, or for a segmenter the largest.
    """
    data = model.data_preprocessor(batch, False)
    samples = data['data_samples']
    with torch.no_grad():
        maps = tuple(model.backbone(data['inputs']))
    if not -len(maps) <= output < len(maps) or maps[output].ndim != 4:
        raise UserError(f'The backbone has {len(maps)} output(s), and number {output} is not among its maps.')
    with torch.enable_grad():
        logits, chances = _class_scores(model, tuple(each.requires_grad_() for each in maps), samples)
        if label is None:
            label = int((chances.sum(0) if hasattr(model, 'decode_head') else chances.amax(0)).argmax())
        target = logits[chances[:, label] >= chances[:, label].max() / 2, label].sum()
        [gradient] = torch.autograd.grad(target, maps[output], allow_unused=True)
    if gradient is None:
        raise UserError(f"The heads do not read the backbone's output {output}. Choose another.")
    heat = (gradient.mean((2, 3), keepdim=True) * maps[output].detach()).sum(1, keepdim=True).relu()
    height, width = batch['inputs'][0].shape[-2:]  # before padding
    heat = F.interpolate(heat, data['inputs'].shape[-2:], mode='bilinear')[..., :height, :width]
    heat = F.interpolate(heat, tuple(samples[0].ori_shape), mode='bilinear')[0, 0]
    return (heat / heat.max().clamp(min=1e-30)).cpu().numpy(), label


def overlay(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    return cv2.addWeighted(image, 0.5, cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_JET), 0.5, 0)
