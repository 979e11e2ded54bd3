"""Converts pixels of any depth, with or without a fourth band, to the three bands of 8 bits that a model takes."""

from collections.abc import Sequence

import cv2
import numpy as np

# A note is a clause that reads well after a file's name, and after "Images in which".
TRANSPARENT_NOTE = 'transparent parts are filled with a plain colour'
EXTRA_BAND_NOTE = 'a band beyond the colours, such as infrared, is left out'

_MAX_16_BIT = 2**16 - 1
_DARK_BELOW = 2**14  # A 16-bit image below this value would use at most a quarter of the 8-bit range.
_NEARLY_WHITE = 230
_CONVERT_OR_TRAIN = 'Save it with 8 bits, or train on such images: plgvit init then measures their value_range'


class UnknownScale(ValueError):
    """Pixels have more than 8 bits, and nothing says which of their values are black and white."""


def to_8_bits(pixels: np.ndarray, value_range: Sequence[float] | None) -> np.ndarray:
    """Scale pixels to uint8.

    Args:
        pixels: An array of any numeric type. One of uint8 is returned as it is.
        value_range: The values that become black and white. Without it, only an image that uses the whole range of
            16 bits can be scaled.

    Raises:
        UnknownScale: If the result would be a guess.
    """
    if pixels.dtype == np.uint8:
        return pixels
    if value_range:
        low, high = value_range
        scaled = (pixels.astype(np.float32) - low) * (255 / (high - low))
        return np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)

    highest = pixels.max()
    if pixels.dtype.kind == 'f' or pixels.min() < 0 or highest > _MAX_16_BIT:
        raise UnknownScale(
            f'its pixels are {pixels.dtype.name}, but the model is for 8-bit images. {_CONVERT_OR_TRAIN}'
        )
    if 0 < highest < _DARK_BELOW:
        raise UnknownScale(
            f'it has 16 bits and its values reach only {highest:,}, so a model for 8-bit images would see it '
            f'nearly black. {_CONVERT_OR_TRAIN}'
        )
    return (pixels >> 8).astype(np.uint8)


def to_bgr(
    pixels: np.ndarray, rgb: bool, value_range: Sequence[float] | None, notes: list[str], is_tiff: bool = False
) -> np.ndarray:
    """Convert grey or colour pixels to a contiguous uint8 array with the shape (H, W, 3), in BGR order.

    Args:
        pixels: An array with one, three or four bands.
        rgb: Whether the colours are in RGB order, and not BGR.
        value_range: See :func:`to_8_bits`.
        notes: Receives a note if a fourth band changes the picture or is left out.
        is_tiff: Whether the pixels come from a TIFF file, whose fourth band is often no transparency.
    """
    pixels = np.atleast_3d(pixels)
    colours = to_8_bits(pixels[..., :3], value_range)
    if colours.shape[2] == 1:
        return cv2.cvtColor(colours, cv2.COLOR_GRAY2BGR)
    if pixels.shape[2] == 4:
        colours = _apply_fourth_band(colours, pixels[..., 3], notes, is_tiff)
    if rgb:
        return cv2.cvtColor(colours, cv2.COLOR_RGB2BGR)
    return np.ascontiguousarray(colours)


def _apply_fourth_band(colours: np.ndarray, band: np.ndarray, notes: list[str], is_tiff: bool) -> np.ndarray:
    """Lay the colours on a plain background if the band is their transparency. Otherwise leave the band out.

    Files tag an infrared band as alpha too, so the values decide: real transparency is mostly all or nothing.
    """
    opaque = 255 if band.dtype == np.uint8 else _MAX_16_BIT
    if band.min() == opaque:
        return colours
    if not band.any() and colours.any():  # Some programs leave an unused band at 0.
        return colours
    all_or_nothing = np.mean((band == 0) | (band == opaque))
    if all_or_nothing < (0.95 if is_tiff else 0.5):
        notes.append(EXTRA_BAND_NOTE)
        return colours

    notes.append(TRANSPARENT_NOTE)
    visible = colours[band > 0]
    background = 255
    if visible.size and visible.mean() > _NEARLY_WHITE:  # White ink would vanish on white.
        background = 0
    weight = band.astype(np.float32) / opaque
    return cv2.blendLinear(colours, np.full_like(colours, background), weight, 1 - weight)


def is_blank(image: np.ndarray) -> bool:
    """Return whether every pixel of an image has the same colour."""
    first = image[0, 0]
    # A few pixels settle it for nearly every image.
    return bool((image[::16, ::16] == first).all() and (image == first).all())
