"""Mask R-CNN pastes every predicted mask into an array of the image's size: 2.4 GB for 100 masks at 24 megapixels.

With this patch, it pastes a few masks at a time and keeps only their run-length encodings.
"""

from typing import Any

from mmdet.models import FCNMaskHead
from torch import Tensor

from ..data.object_masks import RLE, encode
from .table import Change

MAX_PIXELS_PER_CHUNK = 2**25
_upstream_paste_masks = FCNMaskHead._predict_by_feat_single


def paste_masks_in_chunks(
    self: FCNMaskHead, mask_preds: Tensor, bboxes: Tensor, labels: Tensor, img_meta: dict[str, Any], **options: Any
) -> list[RLE]:
    """Return the run-length encoding of each predicted mask, at the size of the image."""
    height, width = img_meta['ori_shape'][:2]
    chunk_size = max(1, MAX_PIXELS_PER_CHUNK // (height * width))
    encoded_masks = []
    for start in range(0, len(mask_preds), chunk_size):
        rows = slice(start, start + chunk_size)
        # MMDetection also rescales the boxes here, in place, so it must get a view of them and not a copy.
        masks = _upstream_paste_masks(self, mask_preds[rows], bboxes[rows], labels[rows], img_meta, **options)
        encoded_masks += encode(masks.cpu().numpy())
    return encoded_masks


def list_changes() -> list[Change]:
    """Replace the method that pastes the masks of one image."""
    return [(FCNMaskHead, '_predict_by_feat_single', paste_masks_in_chunks)]


CHANGES = list_changes()
