"""Loads the training tiles of a detector quickly, from shrunk copies of the images that stay in memory."""

from collections.abc import Sequence

import cv2
import numpy as np
from mmengine.registry import TRANSFORMS

from .datasets.folder import Item
from .images import read_image
from .transforms import RandomTile


@TRANSFORMS.register_module()
class LoadRandomTile:
    """Loads an image, shrinks it, and cuts a random tile with its boxes. It goes before ``LoadAnnotations``.

    Decoding a large photo takes longer than training on one of its tiles. So each photo is decoded once, and kept at
    the scale at which the model sees it. Masks are not kept: for those, use ``LoadImage`` and ``RandomTile``.

    Args:
        side: The side of a tile, in the pixels of the original image.
        input_side: The side of that tile as the model gets it. A ``Resize`` to this side must follow.
        zoom_range: The range of a random factor on the size at which objects appear.
        wider: The probability of keeping the whole image instead, so that objects larger than a tile are learned.
        value_range: The values of a 16-bit or floating-point image that become black and white.
        cache: How many megabytes of shrunk images each loader process keeps.
    """

    def __init__(
        self,
        side: int,
        input_side: int,
        zoom_range: Sequence[float] = (0.8, 1.25),
        wider: float = 0.0,
        value_range: Sequence[float] | None = None,
        cache: int = 1000,
    ) -> None:
        self.scale = min(input_side / side, 1.0)
        self.shrunk_side = side * self.scale
        self.zoom_range = zoom_range
        self.wider = wider
        self.value_range = value_range
        self._cache: dict[str, np.ndarray] = {}
        self._free_bytes = cache * 10**6

    def __call__(self, item: Item) -> Item:
        image = self._shrunk_image(item['img_path'])
        instances = []
        for instance in item['instances']:
            box = [coordinate * self.scale for coordinate in instance['bbox']]
            instances.append(dict(bbox=box, bbox_label=instance['bbox_label'], ignore_flag=instance['ignore_flag']))
        shrunk = dict(item, img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2], instances=instances)

        zoom = np.exp(np.random.uniform(*np.log(self.zoom_range)))
        return RandomTile(round(self.shrunk_side / zoom), self.wider)(shrunk)

    def _shrunk_image(self, path: str) -> np.ndarray:
        if path in self._cache:
            return self._cache[path]
        image = read_image(path, self.value_range)
        height, width = image.shape[:2]
        size = (max(round(width * self.scale), 1), max(round(height * self.scale), 1))
        image = cv2.resize(image, size)  # bilinear, as the test pipeline resizes a tile
        if image.nbytes <= self._free_bytes:
            image.flags.writeable = False  # a later step must not change the cached pixels
            self._cache[path] = image
            self._free_bytes -= image.nbytes
        return image
