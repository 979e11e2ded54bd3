"""To make its mask targets, MMDetection copies a whole mask as floats for every RoI, up to 128 times for an image.

RoIAlign can select the mask of each RoI by its index, so one copy of each mask gives the same values.
"""

import numpy as np
import torch
from mmdet.structures.mask import structures
from mmdet.structures.mask.structures import BitmapMasks
from torch import Tensor

from .table import Change

_upstream_crop_and_resize = BitmapMasks.crop_and_resize


def crop_and_resize(
    self: BitmapMasks,
    bboxes: np.ndarray | Tensor,
    out_shape: tuple[int, int],
    inds: np.ndarray | Tensor,
    device: str | torch.device = 'cpu',
    interpolation: str = 'bilinear',
    binarize: bool = True,
) -> BitmapMasks:
    """Crop the mask ``inds[i]`` to the box ``bboxes[i]``, and resize it to ``out_shape``."""
    if len(self.masks) == 0 or len(bboxes) == 0 or not isinstance(inds, np.ndarray):
        return _upstream_crop_and_resize(self, bboxes, out_shape, inds, device, interpolation, binarize)

    used_masks, mask_of_roi = np.unique(inds, return_inverse=True)
    boxes = torch.as_tensor(bboxes, device=device)
    batch_indices = torch.from_numpy(mask_of_roi).to(boxes)
    rois = torch.cat([batch_indices[:, None], boxes], dim=1)
    masks = torch.from_numpy(self.masks[used_masks]).to(device).to(rois.dtype)

    targets = structures.roi_align(masks[:, None], rois, out_shape, 1.0, 0, 'avg', True)[:, 0]
    if binarize:
        targets = targets >= 0.5
    return BitmapMasks(targets.cpu().numpy(), *out_shape)


def list_changes() -> list[Change]:
    """Replace the method that makes the mask targets."""
    return [(BitmapMasks, 'crop_and_resize', crop_and_resize)]
