"""Makes mmcv's loader read images with the decoder that checking and predicting use.

mmcv's own decoder reads transparent drawings as black, darkens an image by its fourth band, and fails on a damaged
file without naming it.
"""

from functools import partial
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import LoadImageFromFile

from ..data.images import read_image
from ..errors import UnreadableImage
from .table import Change

_upstream_init = LoadImageFromFile.__init__
_upstream_transform = LoadImageFromFile.transform


def _reads_local_colour_image(loader: LoadImageFromFile, path: object) -> bool:
    """Return whether the config asks for nothing that only mmcv offers, such as grey pixels or remote storage."""
    is_local = not loader.backend_args and not loader.file_client_args and '://' not in str(path)
    return is_local and loader.color_type == 'color' and loader.imdecode_backend == 'cv2' and not loader.ignore_empty


def transform(self: LoadImageFromFile, results: dict[str, Any]) -> dict[str, Any] | None:
    """Load the image, or raise an error that names it."""
    path = results['img_path']
    if not _reads_local_colour_image(self, path):
        try:
            return _upstream_transform(self, results)
        except (cv2.error, AssertionError, OSError) as error:
            cause = getattr(error, 'strerror', None) or 'it is empty or damaged'
            raise UnreadableImage(f'{path}: cannot read the image: {cause}.') from error

    image = read_image(path)
    if self.to_float32:
        image = image.astype(np.float32)
    results.update(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
    return results


def initialise(self: LoadImageFromFile, *args: Any, **kwargs: Any) -> None:
    """Bind the loader to our decoder, so that it keeps it in a spawned worker, where no patch is active."""
    _upstream_init(self, *args, **kwargs)
    if type(self) is LoadImageFromFile:
        self.transform = partial(transform, self)


def list_changes() -> list[Change]:
    """Replace the methods that create a loader and that load an image."""
    return [(LoadImageFromFile, '__init__', initialise), (LoadImageFromFile, 'transform', transform)]
