"""Reads mask files, whose pixels may be grey levels, palette indices or colours.

A *packed* colour is the single number 0xRRGGBB.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ..errors import UnreadableImage, UserError, abridged
from .images import image_size, open_image, read_image

MASK_SUFFIXES = frozenset(('.png', '.bmp', '.tif', '.tiff'))  # JPEG compression would change the values
IGNORED = 255  # the label of pixels that are neither learned nor scored
UNKNOWN = -1  # the label of a mask value that is neither a class nor ignored
BLACK = 0x000000
WHITE = 0xFFFFFF
_VALUE_COUNT = 2**16
_GREY_TO_PACKED = 0x010101


def packed(rgb: ArrayLike) -> np.ndarray:
    """Pack colours, whose last axis is red, green and blue, into numbers."""
    channels = np.asarray(rgb)[..., :3].astype(np.int32)
    return channels @ np.array([2**16, 2**8, 1], np.int32)


class StoredMask(NamedTuple):
    """A mask as its file stores it.

    Attributes:
        values: The value of each pixel, with the shape (H, W).
        palette: The packed colour of each value, if the file has a palette.
        in_colour: Whether the values are packed colours themselves.
    """

    values: np.ndarray
    palette: np.ndarray | None
    in_colour: bool

    def colours_of(self, values: np.ndarray) -> np.ndarray:
        """Return the packed colours in which some of this mask's values are displayed."""
        if self.in_colour:
            return values
        if self.palette is not None:
            return self.palette[values]
        return values.astype(np.int32) * _GREY_TO_PACKED


def read_stored_mask(path: str | Path) -> StoredMask:
    """Read a mask file. One whose colour channels are all equal counts as grey."""
    with open_image(path) as image:
        try:
            pixels = np.asarray(image)
            palette = image.getpalette() if image.mode == 'P' else None
            if image.mode == '1':  # Its value 1 is displayed as white, like the 255 of an 8-bit file.
                palette = [0, 0, 0, 255, 255, 255]
        except (OSError, SyntaxError, ValueError) as error:
            raise UnreadableImage(f'{path}: cannot read the mask: it is truncated or damaged.') from error

    if pixels.ndim == 3:
        has_rgb = pixels.shape[2] > 2
        if has_rgb and (pixels[..., :3] != pixels[..., :1]).any():
            return StoredMask(packed(pixels), palette=None, in_colour=True)
        pixels = pixels[..., 0]

    has_fractions = pixels.dtype.kind == 'f' and (pixels % 1 != 0).any()
    if has_fractions or pixels.min() < 0 or pixels.max() >= _VALUE_COUNT:
        raise UserError(f'{path}: the values of a mask must be whole numbers from 0 to {_VALUE_COUNT - 1}.')

    packed_palette = None
    if palette:
        padded = np.pad(palette, (0, 256 * 3 - len(palette)))
        packed_palette = packed(padded.reshape(256, 3))
    return StoredMask(pixels.astype(np.uint16), packed_palette, in_colour=False)


def read_values(path: str | Path) -> np.ndarray:
    """Return a mask's stored values: grey levels, palette indices or packed colours."""
    return read_stored_mask(path).values


def read_mask(path: str | Path, colours: Sequence[str] = (), cut: int | None = None) -> np.ndarray:
    """Read a semantic mask.

    Args:
        path: The mask file.
        colours: If given, a pixel's value is the index of its colour among these, which look like ``'#ff0000'``.
        cut: If given, a pixel's value is 1 if any of its channels is at least this bright, and otherwise 0.

    Returns:
        The values, as uint16 with the shape (H, W). By default they are the file's palette indices or grey levels.
    """
    mask = read_stored_mask(path)
    if cut is not None:
        return _threshold(mask.colours_of(mask.values), cut)
    if colours:
        return _colour_indices(path, mask.colours_of(mask.values), colours)
    if mask.in_colour:
        raise UserError(f'{path}: the mask is in colour, and the config names no mask_colours. Run plgvit init again.')
    return mask.values


def is_scaled_copy(mask_size: Sequence[int], photo_size: Sequence[int]) -> bool:
    """Return whether a mask has another height and width than its photo, but its proportions, up to rounding."""
    if tuple(mask_size) == tuple(photo_size) or not all(photo_size):
        return False
    lowest_scale = max((side - 1) / full for side, full in zip(mask_size, photo_size, strict=True))
    highest_scale = min((side + 1) / full for side, full in zip(mask_size, photo_size, strict=True))
    return lowest_scale < highest_scale


def fit_to_photo(mask: np.ndarray, photo_size: Sequence[int]) -> np.ndarray:
    """Resize a mask that is a scaled copy of its photo, without mixing values. Any other is returned as it is."""
    if not is_scaled_copy(mask.shape, photo_size):
        return mask
    height, width = photo_size
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def read_mask_of(item: Mapping[str, Any]) -> np.ndarray:
    """Read the semantic mask of a dataset's record, as that dataset's pipeline does."""
    mask = read_mask(item['seg_map_path'], item.get('mask_colours', ()), item.get('mask_cut'))
    if 'mask_values' not in item:  # The datasets of MMSegmentation do not scale masks.
        return mask
    return fit_to_photo(mask, item.get('ori_shape') or image_size(item['img_path']))


def _threshold(pixels: np.ndarray, cut: int) -> np.ndarray:
    red = pixels >> 16
    green = (pixels >> 8) & 255
    blue = pixels & 255
    brightness = np.maximum(np.maximum(red, green), blue)
    return (brightness >= cut).astype(np.uint16)


def _colour_indices(path: str | Path, pixels: np.ndarray, colours: Sequence[str]) -> np.ndarray:
    """Return the index of each pixel's packed colour in ``colours``. Raise if some colour is not there."""
    known = np.array([int(colour[1:], 16) for colour in colours])
    order = known.argsort()
    positions = np.searchsorted(known, pixels, sorter=order).clip(max=len(known) - 1)
    indices = order[positions]
    unknown = np.unique(pixels[known[indices] != pixels])
    if len(unknown):
        codes = [f'#{colour:06x}' for colour in unknown]
        raise UserError(f'{path}: the colours {abridged(codes)} are not in mask_colours.')
    return indices.astype(np.uint16)


def looks_like_mask(path: str | Path) -> bool:
    """Return whether an image looks like a mask: eight colours cover over 95% of it."""
    try:
        image = read_image(path)
    except UserError:
        return False
    pixels = image[::2, ::2].reshape(-1, 3)
    five_bit_channels = (pixels >> 3).astype(int)  # nearly equal colours count as one
    counts = np.bincount(five_bit_channels @ (2**10, 2**5, 1))
    most_common = np.sort(counts)[-8:]
    return bool(most_common.sum() > 0.95 * len(pixels))


def label_table(values: Sequence[int], ignored: Collection[int]) -> np.ndarray:
    """Build a lookup table from a mask value to its label.

    Args:
        values: The mask value of each class.
        ignored: The mask values that get the label ``IGNORED``. All remaining values get ``UNKNOWN``.
    """
    table = np.full(_VALUE_COUNT, UNKNOWN, np.int16)
    table[list(ignored)] = IGNORED
    table[list(values)] = range(len(values))
    return table
