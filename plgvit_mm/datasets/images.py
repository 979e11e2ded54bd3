"""Finding and reading image files, with the result that the training pipeline gets."""

import os
from collections.abc import Collection
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..errors import UserError
from ..files import replacing

IMAGE_SUFFIXES = frozenset(('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp'))
UNREAD_SUFFIXES = frozenset(('.heic', '.heif', '.avif', '.gif', '.dcm'))  # images too, so their absence is reported
MAX_PIXELS = 150_000_000
_ORIENTATION = 0x0112


def is_stray(name: str) -> bool:
    """What systems and tools leave in folders: ``.DS_Store``, ``._photo.jpg``, ``__MACOSX`` and the like."""
    return name.startswith('.') or name in ('__MACOSX', '@eaDir', '$RECYCLE.BIN', 'System Volume Information')


def files_below(folder: str | Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The files at any depth that have one of the suffixes, in any case. Linked folders are followed, once."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [n for n in folders if not is_stray(n) and os.path.realpath(os.path.join(parent, n)) not in seen]
        found += [Path(parent, n) for n in names if not is_stray(n) and os.path.splitext(n)[1].lower() in suffixes]
    return sorted(found)


def open_image(path: str | Path) -> Image.Image:
    """Open a file, reading no more than its header."""
    try:
        image = Image.open(path)
    except Image.DecompressionBombError:
        image = None
    except OSError as error:
        raise UserError(f'{path}: cannot read the image: {error.strerror or "damaged, or not an image"}.') from error
    if image is None or image.width * image.height > MAX_PIXELS:
        raise UserError(f'{path}: the image is over the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles.')
    return image


def _orientation(image: Image.Image) -> int:
    # Pillow decodes a whole PNG to look for an EXIF block that the header did not hold.
    tag = image.getexif().get(_ORIENTATION) if 'exif' in image.info else 1
    return tag if isinstance(tag, int) and 1 <= tag <= 8 else 1


def orientation(path: str | Path) -> int:
    """The EXIF tag: 1 is upright, and from 5 on the picture is stored on its side."""
    with open_image(path) as image:
        return _orientation(image)


def image_size(path: str | Path) -> tuple[int, int]:
    """Height and width as :func:`read_image` gives them, which is after any EXIF rotation."""
    with open_image(path) as image:
        return (image.width, image.height) if _orientation(image) > 4 else (image.height, image.width)


def read_image(path: str | Path) -> np.ndarray:
    """Three channels of bytes, in BGR order, as ``LoadImageFromFile`` gives them."""
    damaged = UserError(f'{path}: cannot read the image: it is truncated or damaged.')
    with open_image(path) as header:
        if header.draft(None, (1, 1)):  # a JPEG, decoded at an eighth: OpenCV 4 fills a truncated one with grey
            try:
                header.load()
            except OSError as error:
                raise damaged from error
    if (image := cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)) is None:
        raise damaged
    return image


def write_image(path: str | Path, image: np.ndarray) -> None:
    with replacing(path) as stream:
        stream.write(cv2.imencode(Path(path).suffix, image)[1].tobytes())
