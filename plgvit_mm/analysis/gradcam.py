"""Computes Grad-CAM (the paper's Figure 6) on a backbone's feature map, for classifiers, segmenters and detectors."""

from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import UserError


def _class_scores(model: Any, feature_maps: tuple[Tensor, ...], samples: list[Any]) -> tuple[Tensor, Tensor]:
    """Return logits and probabilities of shape ``(N, classes)``. A row is the image, a pixel, an RoI or an anchor."""
    features = feature_maps
    if getattr(model, 'neck', None) is not None:
        features = model.neck(feature_maps)

    if hasattr(model, 'roi_head') and hasattr(model, 'rpn_head'):
        proposals = model.rpn_head.predict(features, samples)
        logits = model.roi_head.forward(features, proposals, samples)[0]
        if isinstance(logits, list):
            logits = logits[-1]  # a cascade's last stage
        return logits[:, :-1], logits.softmax(1)[:, :-1]  # the last column is the background

    is_detr = hasattr(model, 'positional_encoding')
    if hasattr(model, 'bbox_head') and not is_detr:
        levels = model.bbox_head(features)[0]
        classes = model.bbox_head.cls_out_channels
        logits = torch.cat([level.permute(0, 2, 3, 1).reshape(-1, classes) for level in levels])
        return logits, logits.sigmoid()

    if hasattr(model, 'decode_head'):
        logits = model.decode_head(features)[0].flatten(1).t()
    elif hasattr(model, 'head'):
        logits = model.head(features)
    else:
        raise UserError(f'Grad-CAM does not know the heads of a {type(model).__name__}.')
    return logits, logits.softmax(1)


def _predicted_class(model: Any, probabilities: Tensor) -> int:
    """Return the class with the highest score, or for a segmenter the class with the largest area."""
    if hasattr(model, 'decode_head'):
        return int(probabilities.sum(0).argmax())
    return int(probabilities.amax(0).argmax())


def grad_cam(model: Any, batch: dict[str, Any], label: int | None = None, output: int = -1) -> tuple[np.ndarray, int]:
    """Compute a heat map of the evidence for one class.

    It explains the class's logit, summed over the positions where its probability is at least half of its highest.

    Args:
        model: A classifier, segmenter or detector.
        batch: One image, as the test pipeline gives it.
        label: The index of the class. By default, the predicted class.
        output: The index of the backbone's feature map.

    Returns:
        The heat map, from 0 to 1 and of the original image's height and width, and the index of the class.
    """
    data = model.data_preprocessor(batch, False)
    samples = data['data_samples']
    with torch.no_grad():
        feature_maps = tuple(model.backbone(data['inputs']))
    count = len(feature_maps)
    if not -count <= output < count or feature_maps[output].ndim != 4:
        raise UserError(f'The backbone has {count} output(s), and number {output} is not one of its feature maps.')

    with torch.enable_grad():
        for feature_map in feature_maps:
            feature_map.requires_grad_()
        logits, probabilities = _class_scores(model, feature_maps, samples)
        if label is None:
            label = _predicted_class(model, probabilities)
        confident = probabilities[:, label] >= probabilities[:, label].max() / 2
        target = logits[confident, label].sum()
        [gradient] = torch.autograd.grad(target, feature_maps[output], allow_unused=True)
    if gradient is None:
        raise UserError(f"The heads do not read the backbone's output {output}. Choose another.")

    channel_weights = gradient.mean((2, 3), keepdim=True)
    heat = (channel_weights * feature_maps[output].detach()).sum(1, keepdim=True).relu()
    # Scale to the padded input, cut off the padding, and scale to the original image.
    heat = F.interpolate(heat, data['inputs'].shape[-2:], mode='bilinear')
    height, width = batch['inputs'][0].shape[-2:]
    heat = heat[..., :height, :width]
    heat = F.interpolate(heat, tuple(samples[0].ori_shape), mode='bilinear')[0, 0]
    heat = heat / heat.max().clamp(min=1e-30)
    return heat.cpu().numpy(), label


def overlay(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Blend a BGR image with the colours of a heat map."""
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_JET)
    return cv2.addWeighted(image, 0.5, colours, 0.5, 0)
