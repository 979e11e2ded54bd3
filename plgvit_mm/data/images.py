"""Finds, reads and writes image files. Reading gives the same pixels as the training pipeline gets."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..errors import UnreadableImage, UserError
from ..files import atomic_write

IMAGE_SUFFIXES = frozenset(('.jpg', '.jpeg', '.jfif', '.jpe', '.png', '.bmp', '.tif', '.tiff', '.webp'))
# Image types that cannot be read. They are listed so that the user can be told that they are left out.
UNREAD_SUFFIXES = frozenset(('.heic', '.heif', '.avif', '.gif', '.dcm'))
MAX_PIXELS = 150_000_000

_SYSTEM_FOLDERS = ('__MACOSX', '@eaDir', '$RECYCLE.BIN', 'System Volume Information')
_EXIF_ORIENTATION = 0x0112
_PNG_BIT_DEPTH_OFFSET = 24


def _is_system_file(name: str) -> bool:
    """Return whether a system or a tool left this file or folder, as with ``.DS_Store`` and ``._photo.jpg``."""
    return name.startswith('.') or name in _SYSTEM_FOLDERS


def files_below(folder: str | Path, suffixes: Collection[str] = IMAGE_SUFFIXES, flat: bool = False) -> list[Path]:
    """List the files in a folder and its subfolders, sorted. Hidden and system files are skipped.

    Args:
        folder: Where to look. Symbolic links to folders are followed, except to a folder that was already listed.
        suffixes: The file suffixes to keep, in lower case. A file may have its suffix in any case.
        flat: Whether to leave out the subfolders.
    """
    paths = []
    visited = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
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


def open_image(path: str | Path) -> Image.Image:
    """Open an image file and check its size, reading only its header."""
    try:
        image = Image.open(path)
    except Image.DecompressionBombError:
        raise _too_large_error(path) from None
    except OSError as error:
        cause = error.strerror or 'damaged, or not an image'
        raise UnreadableImage(f'{path}: cannot read the image: {cause}.') from error
    if image.width * image.height > MAX_PIXELS:
        raise _too_large_error(path)
    return image


def _too_large_error(path: str | Path) -> UserError:
    return UserError(f'{path}: the image is over the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles.')


def _damaged_error(path: str | Path) -> UnreadableImage:
    return UnreadableImage(f'{path}: cannot read the image: it is truncated or damaged.')


def _orientation_of(image: Image.Image) -> int:
    # Pillow would decode a whole PNG to look for an EXIF block that is not in the header.
    if 'exif' not in image.info:
        return 1
    orientation = image.getexif().get(_EXIF_ORIENTATION)
    if isinstance(orientation, int) and 1 <= orientation <= 8:
        return orientation
    return 1


def exif_orientation(path: str | Path) -> int:
    """Return an image's EXIF orientation, from 1 to 8. 1 is upright, and from 5 on the image is stored on its side."""
    with open_image(path) as image:
        return _orientation_of(image)


def image_size(path: str | Path) -> tuple[int, int]:
    """Return the height and width that :func:`read_image` would give, after any EXIF rotation."""
    with open_image(path) as image:
        if _orientation_of(image) > 4:
            return image.width, image.height
        return image.height, image.width


def read_high_bit_depth(path: str | Path) -> np.ndarray | None:
    """Return the unscaled pixels of a 16-bit or floating-point image, or ``None`` for any other file."""
    with open(path, 'rb') as stream:
        header = stream.read(_PNG_BIT_DEPTH_OFFSET + 1)
    is_tiff = header.startswith((b'II', b'MM'))
    is_16_bit_png = header.startswith(b'\x89PNG') and header[_PNG_BIT_DEPTH_OFFSET:] == bytes([16])
    if not is_tiff and not is_16_bit_png:
        return None
    with open_image(path):  # refuses an image that is too large
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None or image.dtype == np.uint8:
        return None
    if image.ndim == 3:
        return image[..., :3]  # without alpha
    return image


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
    if isinstance(image, Image.Image):
        image = _pil_to_array(image)
        rgb = True
    if not isinstance(image, np.ndarray):
        raise UserError(f'An image must be a path, a PIL image or a NumPy array, not a {type(image).__name__}.')
    has_valid_shape = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))
    if not image.size or not has_valid_shape:
        raise UserError(f'An image must have the shape (H, W), (H, W, 3) or (H, W, 4), not {image.shape}.')
    if image.dtype != np.uint8:
        if not value_range:
            raise UserError(f'The model was trained on 8-bit images, so an array must be uint8, not {image.dtype}.')
        image = _stretch_to_uint8(image, value_range)

    image = np.atleast_3d(image)
    if image.shape[2] == 1:
        bgr = image.repeat(3, axis=2)
    elif rgb:
        bgr = image[..., 2::-1]
    else:
        bgr = image[..., :3]
    return np.ascontiguousarray(bgr)


def _pil_to_array(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(('I', 'F')):  # more than 8 bits, which converting to RGB would clip
        return np.asarray(image)
    return np.asarray(image.convert('RGB'))


def _stretch_to_uint8(image: np.ndarray, value_range: Sequence[float]) -> np.ndarray:
    low, high = value_range
    scaled = (image.astype(np.float32) - low) * (255 / (high - low))
    return np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)


def read_image(path: str | Path, value_range: Sequence[float] | None = None) -> np.ndarray:
    """Read an image as MMCV's ``LoadImageFromFile`` does, but refuse a damaged file.

    Args:
        path: The image file.
        value_range: The values of a 16-bit or floating-point image that become black and white.

    Returns:
        A uint8 array with the shape (H, W, 3), in BGR order.
    """
    with open_image(path) as header:
        # OpenCV 4 silently fills a truncated JPEG with grey. Pillow notices it, and is quick at an eighth of the size.
        is_jpeg = header.draft(None, (1, 1))
        if is_jpeg:
            try:
                header.load()
            except OSError as error:
                raise _damaged_error(path) from error

    if value_range:
        pixels = read_high_bit_depth(path)
        if pixels is not None:
            return as_bgr(pixels, value_range=value_range)
    if header.mode in ('F', 'I') and header.format == 'TIFF':
        raise UnreadableImage(
            f'{path}: a 32-bit or floating-point image needs a value_range, which plgvit init writes.'
        )
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise _damaged_error(path)
    return image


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
