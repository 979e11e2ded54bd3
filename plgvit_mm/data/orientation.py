"""Reads the EXIF tag that says how a stored image must be turned, and turns pixels accordingly.

Only EXIF counts. An orientation in XMP metadata is ignored, as browsers and OpenCV ignore it.
"""

import os
import struct
from typing import BinaryIO

import numpy as np
from PIL import Image

UPRIGHT = 1
_ORIENTATION_TAG = 0x0112
_PNG_SIGNATURE_BYTES = 8
_PNG_CHUNK_HEADER = struct.Struct('>I4s')  # the length of the chunk's data, and its type
_PNG_CHECKSUM_BYTES = 4


def orientation_in(exif_block: bytes | None) -> int:
    """Return the orientation in an EXIF block, from 1 to 8. A missing or damaged block means upright."""
    if not exif_block:
        return UPRIGHT
    exif = Image.Exif()
    try:
        exif.load(exif_block)
        orientation = exif.get(_ORIENTATION_TAG)
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return UPRIGHT
    if isinstance(orientation, int) and 1 <= orientation <= 8:
        return orientation
    return UPRIGHT


def png_exif_block(stream: BinaryIO) -> bytes | None:
    """Return the EXIF block of a PNG file. It may follow the pixels, where Pillow finds it only by decoding them."""
    stream.seek(_PNG_SIGNATURE_BYTES)
    while True:
        header = stream.read(_PNG_CHUNK_HEADER.size)
        if len(header) < _PNG_CHUNK_HEADER.size:
            return None
        length, chunk_type = _PNG_CHUNK_HEADER.unpack(header)
        if chunk_type == b'eXIf':
            return stream.read(min(length, 2**16))
        if chunk_type == b'IEND' or not chunk_type.isalpha():
            return None
        stream.seek(length + _PNG_CHECKSUM_BYTES, os.SEEK_CUR)


def is_on_its_side(orientation: int) -> bool:
    """Return whether turning an image upright exchanges its height and its width."""
    return orientation > 4


def turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of stored pixels as they are meant to be seen."""
    if is_on_its_side(orientation):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
