"""A deterministic RoIAlign for the GPU, which :mod:`.roi_align` uses.

With deterministic algorithms switched on, torchvision's RoIAlign falls back to Python, which is many times slower. But
its forward kernel is already deterministic. Pooling is linear along each axis, so the backward pass is two matrix
multiplications.
"""

from typing import Any

import torch
from torch import Tensor

_MAX_TEMPORARY_ELEMENTS = 2**26


def _pooling_weights(
    start: Tensor, end: Tensor, num_bins: int, num_pixels: int, sampling_ratio: int, aligned: bool
) -> Tensor:
    """Compute how much each pixel along one axis adds to each bin of each RoI.

    Args:
        start: Where each RoI starts on this axis, in pixels of the feature map.
        end: Where each RoI ends.
        num_bins: The size of the output along this axis.
        num_pixels: The size of the feature map along this axis.
        sampling_ratio: The number of samples in a bin. With 0, it depends on the size of the bin.
        aligned: If false, an RoI is at least one pixel long.

    Returns:
        The weights, of shape ``(num_rois, num_bins, num_pixels)``.
    """
    roi_size = end - start
    if not aligned:
        roi_size = roi_size.clamp(min=1)
    bin_size = roi_size[:, None, None] / num_bins

    num_samples = bin_size.ceil().clamp(min=0)
    if sampling_ratio > 0:
        num_samples = torch.full_like(bin_size, sampling_ratio)
    divisor = num_samples.clamp(min=1)

    bin_index = torch.arange(num_bins, device=start.device)
    sample_index = torch.arange(int(num_samples.max()), device=start.device)
    pixel_index = torch.arange(num_pixels, device=start.device)

    # These have the shape (num_rois, num_bins, the largest number of samples).
    position_in_bins = bin_index[:, None] + (sample_index + 0.5) / divisor
    position = start[:, None, None] + bin_size * position_in_bins
    is_used = (sample_index < num_samples) & (position >= -1) & (position <= num_pixels)

    distance = (position.clamp(0, num_pixels - 1)[..., None] - pixel_index).abs()
    interpolation_weight = (1 - distance).clamp(min=0)
    sample_weight = is_used / divisor
    return (interpolation_weight * sample_weight[..., None]).sum(dim=2)


class DeterministicRoIAlign(torch.autograd.Function):
    """Joins torchvision's forward kernel to a deterministic backward pass."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        rois: Tensor,
        output_size: tuple[int, int],
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool,
    ) -> Tensor:
        ctx.save_for_backward(rois)
        ctx.features_shape = features.shape
        ctx.spatial_scale = spatial_scale
        ctx.sampling_ratio = sampling_ratio
        ctx.aligned = aligned
        return torch.ops.torchvision.roi_align(features, rois, spatial_scale, *output_size, sampling_ratio, aligned)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        (rois,) = ctx.saved_tensors
        batch_size, channels, height, width = ctx.features_shape
        output_height, output_width = grad_output.shape[2:]
        offset = 0.5 if ctx.aligned else 0.0
        chunk_size = max(1, _MAX_TEMPORARY_ELEMENTS // (channels * output_height * width))

        grad_features = grad_output.new_zeros(ctx.features_shape)
        for image_index in range(batch_size):
            roi_indices = (rois[:, 0] == image_index).nonzero()[:, 0]
            for start in range(0, len(roi_indices), chunk_size):
                chunk = roi_indices[start : start + chunk_size]
                boxes = rois[chunk, 1:] * ctx.spatial_scale - offset
                x1, y1, x2, y2 = boxes.unbind(dim=1)
                row_weights = _pooling_weights(y1, y2, output_height, height, ctx.sampling_ratio, ctx.aligned)
                column_weights = _pooling_weights(x1, x2, output_width, width, ctx.sampling_ratio, ctx.aligned)
                # r is the RoI, c the channel, (i, j) the bin and (h, w) the pixel.
                grad_rows = torch.einsum('rcij,rjw->rciw', grad_output[chunk], column_weights)
                grad_features[image_index] += torch.einsum('rih,rciw->chw', row_weights, grad_rows)
        return grad_features, None, None, None, None, None
