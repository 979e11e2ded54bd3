"""Finds, reads and writes image files. Every command gets an image's size and its pixels from here.

This module imports neither PyTorch nor any OpenMMLab library.
"""

import io
import os
import stat
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

from ..errors import UnreadableImage, UserError
from ..files import atomic_write
from ..outputs import MARKER
from .orientation import UPRIGHT, is_on_its_side, orientation_in, png_exif_block, turn_upright
from .pixels import EXTRA_BAND_NOTE, UnknownScale, is_blank, to_bgr

ImageSource = str | Path | bytes  # the path of an image file, or the content of one

IMAGE_SUFFIXES = frozenset(('.jpg', '.jpeg', '.jfif', '.jpe', '.png', '.bmp', '.tif', '.tiff', '.webp'))
# Image types that cannot be read. They are listed so that the user can be told that they are left out.
UNREAD_SUFFIXES = frozenset(('.heic', '.heif', '.avif', '.gif', '.dcm'))
MAX_PIXELS = 150_000_000

# A note is a clause that reads well after a file's name, and after "Images in which".
PAGES_NOTE = 'only the first of several pages or frames is used'
CUT_SHORT_NOTE = 'the last bytes of the file are missing, so a little of the picture may be lost'
BLANK_NOTE = 'every pixel has the same colour'

_SYSTEM_FOLDERS = ('__MACOSX', '@eaDir', '$RECYCLE.BIN', 'System Volume Information')
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, TypeError, struct.error)
_JPEG_FORMATS = ('JPEG', 'MPO')  # An MPO file is a phone's JPEG, with a preview or a depth map after the photo.
_JPEG_END = b'\xff\xd9'
_PNG_END = b'IEND\xaeB`\x82'
_MAX_LOST_ROWS = 0.1  # the fraction of its rows that a truncated JPEG may lack
_PNG_BIT_DEPTH_OFFSET = 24
_TIFF_ORIENTATION = 274


def _is_system_file(name: str) -> bool:
    """Return whether a system or a tool left this file or folder, as with ``.DS_Store`` and ``._photo.jpg``."""
    return name.startswith('.') or name in _SYSTEM_FOLDERS


def files_below(folder: str | Path, suffixes: Collection[str] = IMAGE_SUFFIXES, flat: bool = False) -> list[Path]:
    """List the files in a folder and its subfolders, sorted.

    Hidden and system files are skipped. So are the subfolders that this package has written as output.

    Args:
        folder: Where to look. Symbolic links to folders are followed, except to a folder that was already listed.
        suffixes: The file suffixes to keep, in lower case. A file may have its suffix in any case.
        flat: Whether to leave out the subfolders.
    """
    paths = []
    visited = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        if MARKER in names and parent != os.fspath(folder):
            subfolders.clear()
            continue
        for name in names:
            suffix = os.path.splitext(name)[1].lower()
            if suffix in suffixes and not _is_system_file(name):
                paths.append(Path(parent, name))
        if flat:
            break
        visited.add(os.path.realpath(parent))
        to_enter = []
        for name in subfolders:
            if not _is_system_file(name) and os.path.realpath(os.path.join(parent, name)) not in visited:
                to_enter.append(name)
        subfolders[:] = to_enter  # os.walk enters only what remains in this list
    return sorted(paths, key=lambda path: path.parts)


class DecodedImage(NamedTuple):
    """An image as a model gets it.

    Attributes:
        pixels: A uint8 array with the shape (H, W, 3), in BGR order.
        notes: What the user should know, such as a part of the file that is not used.
    """

    pixels: np.ndarray
    notes: list[str]


@dataclass
class _ImageFile:
    """An open image file, of which only the header has been read."""

    image: Image.Image
    stream: BinaryIO
    name: str

    @property
    def tiff_tags(self) -> dict[int, object]:
        """The tags of a TIFF file. Any other file has none."""
        return getattr(self.image, 'tag_v2', {})

    def orientation(self) -> int:
        """Return the EXIF orientation that is still to be applied. The decoders turn a TIFF file themselves."""
        if self.image.format == 'TIFF':
            return UPRIGHT
        if self.image.format == 'PNG' and 'exif' not in self.image.info:
            return orientation_in(png_exif_block(self.stream))
        return orientation_in(self.image.info.get('exif'))

    def has_16_bit_colours(self) -> bool:
        """Return whether the file has several bands of 16 bits, of which Pillow keeps only the high bytes."""
        if self.image.mode not in ('RGB', 'RGBA'):
            return False
        if self.image.format == 'PNG':
            self.stream.seek(_PNG_BIT_DEPTH_OFFSET)
            return self.stream.read(1) == bytes([16])
        bits_of_bands = self.tiff_tags.get(TiffImagePlugin.BITSPERSAMPLE, 8)
        return 16 in np.array(bits_of_bands, ndmin=1)

    def content(self) -> bytes:
        """Return the whole file."""
        self.stream.seek(0)
        return self.stream.read()


def _name_of(source: ImageSource, name: str | None) -> str:
    if name:
        return name
    return 'the image' if isinstance(source, bytes) else str(source)


def _unreadable(name: str, cause: str) -> UnreadableImage:
    return UnreadableImage(f'{name}: cannot read the image: {cause}.')


def _too_large_error(name: str) -> UserError:
    return UserError(f'{name}: the image is over the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles.')


@cache
def _pillow_formats() -> list[str]:
    """List what a file may hold, whatever its suffix. Pillow knows more formats, and runs a program for some."""
    Image.init()
    wanted = ('JPEG', 'PNG', 'BMP', 'TIFF', 'WEBP', 'GIF', 'AVIF', 'PPM', 'JPEG2000')
    return [name for name in wanted if name in Image.OPEN]


def _open_stream(source: ImageSource, name: str) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    try:
        if not stat.S_ISREG(os.stat(source).st_mode):  # Opening a named pipe would wait forever.
            raise _unreadable(name, 'it is not a file')
        return open(source, 'rb')
    except OSError as error:
        raise _unreadable(name, str(error.strerror)) from error


def _why_not_opened(stream: BinaryIO) -> str:
    """Say why Pillow refuses a file. A TIFF file may be sound, but have bands that are not colours."""
    with suppress(*_PILLOW_ERRORS):
        stream.seek(0)
        header = stream.read(8)
        if header[2:3] == b'+':  # BigTIFF
            header += stream.read(8)
        tags = TiffImagePlugin.ImageFileDirectory_v2(header)
        stream.seek(tags.next)
        tags.load(stream)
        bands = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
        bits = tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))[0]
        if bands > 1 or bits > 32:
            return (
                f'it has {bands} band(s) of {bits} bits. Save one band of up to 32 bits, or three as RGB of up to 16, '
                'as `gdal_translate -b 1 -b 2 -b 3 -ot UInt16 -co PHOTOMETRIC=RGB IN OUT` does'
            )
    return 'damaged, or not an image'


@contextmanager
def _open_file(source: ImageSource, name: str | None = None) -> Iterator[_ImageFile]:
    name = _name_of(source, name)
    with _open_stream(source, name) as stream:
        try:
            image = Image.open(stream, formats=_pillow_formats())
        except Image.DecompressionBombError:
            raise _too_large_error(name) from None
        except _PILLOW_ERRORS as error:
            raise _unreadable(name, _why_not_opened(stream)) from error
        if image.width * image.height > MAX_PIXELS:
            raise _too_large_error(name)
        image.info.pop('xmp', None)  # Pillow would turn a TIFF file by it, but only once the pixels are read.
        yield _ImageFile(image, stream, name)


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """Open an image file with Pillow and check its size, reading only its header."""
    with _open_file(path) as file:
        yield file.image


def exif_orientation(path: str | Path) -> int:
    """Return an image's EXIF orientation, from 1 to 8. 1 is upright, and from 5 on the image is stored on its side."""
    with _open_file(path) as file:
        tiff_orientation = file.tiff_tags.get(_TIFF_ORIENTATION)
        if isinstance(tiff_orientation, int) and 1 <= tiff_orientation <= 8:
            return tiff_orientation
        return file.orientation()


def image_size(source: ImageSource, name: str | None = None) -> tuple[int, int]:
    """Return the height and width that :func:`read_image` would give, without decoding the pixels."""
    with _open_file(source, name) as file:
        if is_on_its_side(file.orientation()):
            return file.image.width, file.image.height
        return file.image.height, file.image.width


def may_be_cut_short(path: str | Path) -> bool:
    """Return whether a JPEG or PNG file lacks its end marker, or any file is empty. Only a few bytes are read.

    Such a file may still be usable. :func:`decode_image` decides that.
    """
    with _open_stream(path, str(path)) as stream:
        start = stream.read(4)
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - 64, 0))
        end = stream.read()
    if start.startswith(b'\xff\xd8'):
        return _JPEG_END not in end
    if start == b'\x89PNG':
        return _PNG_END not in end
    return size == 0


def _pillow_pixels(image: Image.Image) -> np.ndarray:
    """Return an image's pixels as grey, RGB or RGBA."""
    if image.mode.startswith(('I', 'F')):  # more than 8 bits, which converting to RGB would clip
        return np.asarray(image)
    mode = 'RGB'
    if image.mode in ('RGBA', 'RGBa', 'LA', 'PA') or 'transparency' in image.info:
        mode = 'RGBA'
    elif image.mode in ('L', '1'):
        mode = 'L'
    if image.mode != mode:
        image = image.convert(mode)
    return np.asarray(image)


def _truncated_jpeg_pixels(file: _ImageFile) -> np.ndarray:
    """Decode a JPEG file that ends too early, unless it has lost much of its picture."""
    # At an end marker, the decoder fills the rest of the picture with the middle grey.
    pixels = _pillow_pixels(Image.open(io.BytesIO(file.content() + _JPEG_END), formats=['JPEG']))
    rows = pixels.reshape(len(pixels), -1)
    is_grey = (rows.min(axis=1) >= 127) & (rows.max(axis=1) <= 129)
    lost_rows = np.logical_and.accumulate(is_grey[::-1]).mean()
    if lost_rows > _MAX_LOST_ROWS:
        raise _unreadable(file.name, f'it is truncated, and {lost_rows:.0%} of the picture is lost')
    return pixels


def _16_bit_colours(file: _ImageFile) -> np.ndarray:
    """Return the pixels of a file with several bands of 16 bits, as RGB or RGBA."""
    pixels = cv2.imdecode(np.frombuffer(file.content(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.shape[:2] != (file.image.height, file.image.width) or pixels.ndim != 3:
        raise _unreadable(file.name, 'it is truncated or damaged')
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def _stored_pixels(file: _ImageFile, notes: list[str]) -> np.ndarray:
    """Decode a file to upright grey, RGB or RGBA pixels of its own depth."""
    orientation = file.orientation()
    is_jpeg = file.image.format in _JPEG_FORMATS
    try:
        if not is_jpeg and getattr(file.image, 'is_animated', False):
            notes.append(PAGES_NOTE)
        if file.has_16_bit_colours():
            return turn_upright(_16_bit_colours(file), orientation)
        if file.tiff_tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 0) not in range(len(file.image.getbands()) + 1):
            notes.append(EXTRA_BAND_NOTE)
        try:
            pixels = _pillow_pixels(file.image)
        except OSError:
            if not is_jpeg:
                raise
            pixels = _truncated_jpeg_pixels(file)
            notes.append(CUT_SHORT_NOTE)
    except UserError:
        raise
    except (*_PILLOW_ERRORS, cv2.error) as error:
        raise _unreadable(file.name, 'it is truncated or damaged') from error
    return turn_upright(pixels, orientation)


def decode_image(
    source: ImageSource, value_range: Sequence[float] | None = None, name: str | None = None
) -> DecodedImage:
    """Decode an image, turn it upright, and convert it to three bands of 8 bits.

    Args:
        source: The path of an image file, or the content of one.
        value_range: The values of a 16-bit or floating-point image that become black and white.
        name: What messages call the image. The default is its path.

    Returns:
        The pixels, with notes for the user.

    Raises:
        UserError: If the image is too large, is damaged, or has more than 8 bits and cannot be scaled.
    """
    notes: list[str] = []
    with _open_file(source, name) as file:
        stored = _stored_pixels(file, notes)
    try:
        pixels = to_bgr(stored, True, value_range, notes, is_tiff=file.image.format == 'TIFF')
    except UnknownScale as error:
        raise _unreadable(file.name, str(error)) from None
    if is_blank(pixels):
        notes.append(BLANK_NOTE)
    return DecodedImage(pixels, notes)


def read_image(source: ImageSource, value_range: Sequence[float] | None = None, name: str | None = None) -> np.ndarray:
    """Return the pixels of :func:`decode_image`: a uint8 array with the shape (H, W, 3), in BGR order."""
    return decode_image(source, value_range, name).pixels


def read_high_bit_depth(path: str | Path) -> np.ndarray | None:
    """Return the unscaled colours of a 16-bit or floating-point image, or ``None`` for any other or damaged file."""
    with suppress(UnreadableImage), _open_file(path) as file:
        if file.has_16_bit_colours():
            return _stored_pixels(file, notes=[])[..., 2::-1]
        if file.image.mode.startswith(('I', 'F')):
            return _stored_pixels(file, notes=[])
    return None


def as_bgr(
    image: np.ndarray | Image.Image, rgb: bool = False, value_range: Sequence[float] | None = None
) -> np.ndarray:
    """Convert an image in memory to what :func:`read_image` would give for its file.

    Args:
        image: A PIL image, or an array with the shape (H, W), (H, W, 1), (H, W, 3) or (H, W, 4).
        rgb: Whether an array's channels are in RGB order, and not BGR.
        value_range: The values that become black and white. It is required unless the pixels are uint8.

    Returns:
        A contiguous uint8 array with the shape (H, W, 3), in BGR order.
    """
    is_tiff = getattr(image, 'format', None) == 'TIFF'
    if isinstance(image, Image.Image):
        image = _pil_to_array(image, value_range)
        rgb = True
    if not isinstance(image, np.ndarray):
        raise UserError(f'An image must be a path, a PIL image or a NumPy array, not a {type(image).__name__}.')
    has_valid_shape = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))
    if not image.size or not has_valid_shape:
        raise UserError(f'An image must have the shape (H, W), (H, W, 3) or (H, W, 4), not {image.shape}.')
    if image.dtype != np.uint8:
        if not value_range:
            raise UserError(f'The model was trained on 8-bit images, so an array must be uint8, not {image.dtype}.')
        low, high = value_range
        if image.dtype.kind == 'f' and high > 16 and 0 < image.max() <= 1:
            raise UserError(f'The array holds values up to 1, but the model takes values from {low:g} to {high:g}.')
    return to_bgr(image, rgb, value_range, [], is_tiff)


def _pil_to_array(image: Image.Image, value_range: Sequence[float] | None) -> np.ndarray:
    """Return the upright pixels of a PIL image, unless Pillow has dropped bits that the model needs."""
    try:
        pixels = _pillow_pixels(image)
    except _PILLOW_ERRORS as error:
        raise _unreadable('the PIL image', 'it is truncated or damaged') from error
    path = getattr(image, 'filename', '')
    if image.format in ('PNG', 'TIFF') and os.path.isfile(path):
        with _open_file(path) as file:
            if file.has_16_bit_colours() and (value_range or pixels[..., :3].max() < 64):
                raise UserError(f'{path}: Pillow keeps only 8 of its 16 bits. Give the path, not the PIL image.')
    if image.format == 'TIFF':
        return pixels
    return turn_upright(pixels, orientation_in(image.info.get('exif')))


def square(image: np.ndarray, left: int, top: int, side: int, fill: int = 114) -> np.ndarray:
    """Cut a square tile from an image or a mask.

    Where the image ends, the tile is padded with ``fill``, so that resizing gives every tile the same scale.
    """
    tile = image[top : top + side, left : left + side]
    padding = [(0, side - tile.shape[0]), (0, side - tile.shape[1])]
    if tile.ndim == 3:
        padding.append((0, 0))
    return np.pad(tile, padding, constant_values=fill)


def write_image(path: str | Path, image: np.ndarray) -> None:
    """Save a BGR or grey image atomically, in the format that the path's suffix names."""
    with atomic_write(path) as stream:
        _, encoded = cv2.imencode(Path(path).suffix, image)
        stream.write(encoded.tobytes())
