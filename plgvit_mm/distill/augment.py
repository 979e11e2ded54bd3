"""Random crops and colour changes on tensors, for cached views and for images in memory.

Images are batches of RGB values from 0 to 255. Positions are in the coordinates of ``grid_sample``, in which an image
spans -1 to 1.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_MID_GREY = 115  # A change of contrast keeps this value.
_MIN_CROP_AREA = 0.2  # This is a fraction of the largest crop that fits.
_VIEWS_PER_MOSAIC = 4
_VIEWS_PER_BLEND = 8


def crop_and_resize(images: Tensor, sizes: Tensor, centres: Tensor, side: int) -> Tensor:
    """Cut one rectangle from each image or feature map, and resize it to a square.

    Args:
        images: The batch, ``(B, C, H, W)``.
        sizes: Each rectangle's width and height as fractions of the image's, ``(B, 2)``. A negative width mirrors it.
        centres: Each rectangle's centre as x and y, ``(B, 2)``.
        side: The side of the result, in pixels.
    """
    pixel_centres = (torch.arange(side, device=images.device) + 0.5) * (2 / side) - 1
    x, y = (sizes[..., None] * pixel_centres + centres[..., None]).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), 3)
    return F.grid_sample(images.float(), grid, padding_mode='border', align_corners=False)


def change_colours(images: Tensor, saturation: Tensor, contrast: Tensor, gain: Tensor, tint: Tensor | float) -> Tensor:
    """Apply all colour changes at once, as one 3x3 matrix and one offset for each image.

    Args:
        images: The batch, ``(B, 3, H, W)``.
        saturation: A factor for each image, ``(B, 1, 1)``.
        contrast: A factor for each image, ``(B, 1, 1)``.
        gain: A brightness factor for each image, ``(B, 1, 1)``, or for each of its channels, ``(B, 3, 1)``.
        tint: A term that is added to the matrix, ``(B, 3, 3)``, to shift the hue.
    """
    mixing = saturation * torch.eye(3, device=images.device) + (1 - saturation) / 3 + tint
    offset = gain * (1 - contrast) * _MID_GREY
    pixels = torch.baddbmm(offset, gain * contrast * mixing, images.flatten(2))
    return pixels.view_as(images).clamp_(0, 255)


def _uniform(batch: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Draw uniform random numbers of the given shape for each item of a batch."""
    return batch.new_empty(len(batch), *shape).uniform_(low, high)


def random_crops(squares: Tensor, aspect_ratios: Tensor, side: int) -> Tensor:
    """Crop images that were resized to squares, and mirror half of the crops.

    Each crop shows its content within 25% of the true proportions, which ``aspect_ratios`` gives as width over height.
    """
    ratios = aspect_ratios * _uniform(aspect_ratios, 0.8, 1.25)
    largest_sizes = torch.stack([1 / ratios, ratios], 1).clamp(max=1)
    sizes = largest_sizes * _uniform(ratios, _MIN_CROP_AREA, 1, 1).sqrt()
    centres = (1 - sizes) * _uniform(ratios, -1, 1, 2)
    mirrored = torch.rand_like(ratios) < 0.5
    sizes[:, 0] *= torch.where(mirrored, -1, 1)
    return crop_and_resize(squares, sizes, centres, side)


def random_colours(images: Tensor) -> Tensor:
    """Change the saturation, hue, contrast and brightness of each image at random."""
    saturation, contrast, brightness = _uniform(images, 0.6, 1.3, 3, 1, 1).unbind(1)
    tint = _uniform(images, -0.15, 0.15, 3, 3)
    tint_strength = _uniform(images, 0, 1, 1, 1).square()
    return change_colours(images, saturation, contrast, brightness, tint * tint_strength)


def random_views(squares: Tensor, aspect_ratios: Tensor, side: int) -> Tensor:
    """Make as many augmented views as there are images.

    A quarter of the views are mosaics of four crops, which show small, sharp objects. An eighth are blends of two
    crops, which make new scenes. The others are single crops.
    """
    squares = squares.float()
    num_mosaics = len(squares) // _VIEWS_PER_MOSAIC
    num_blends = len(squares) // _VIEWS_PER_BLEND
    views = random_crops(squares[num_mosaics:], aspect_ratios[num_mosaics:], side)
    if num_blends:
        weights = _uniform(views[:num_blends], 0, 0.5, 1, 1, 1)
        views[:num_blends].lerp_(views[-num_blends:], weights)
    if num_mosaics:
        num_tiles = 4 * num_mosaics
        tiles = random_crops(squares[:num_tiles], aspect_ratios[:num_tiles], side // 2)
        tiles = tiles.unflatten(0, (num_mosaics, 2, 2))  # (mosaic, row, column, channel, y, x)
        mosaics = tiles.permute(0, 3, 1, 4, 2, 5).reshape(num_mosaics, 3, side, side)
        views = torch.cat([views, mosaics])
    return random_colours(views)
