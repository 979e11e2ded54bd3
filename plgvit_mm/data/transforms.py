"""Pipeline steps that load 16-bit or large images, and that cut a random tile to train on."""

from collections.abc import Sequence

import numpy as np
from mmengine.registry import TRANSFORMS

from .datasets.folder import Item
from .images import read_image, square
from .mask_files import IGNORED
from .object_masks import RLE, CroppedMask, Polygons, as_rle

_OBJECT_TILE_PROBABILITY = 0.8  # the other tiles lie anywhere, so that the background is learned too
_MIN_VISIBLE_FRACTION = 0.25  # a box with less of its area in the tile is left out


@TRANSFORMS.register_module()
class LoadImage:
    """Loads an image as MMCV's ``LoadImageFromFile`` does, with two more options.

    Args:
        value_range: The values of a 16-bit or floating-point image that become black and white.
        cache: How many megabytes of decoded images each loader process keeps. Decoding a large photo takes longer
            than a training step on one of its tiles.
    """

    def __init__(self, value_range: Sequence[float] | None = None, cache: int = 0) -> None:
        self.value_range = value_range
        self._cache: dict[str, np.ndarray] = {}
        self._free_bytes = cache * 10**6

    def __call__(self, item: Item) -> Item:
        path = item['img_path']
        image = self._cache.get(path)
        if image is None:
            image = read_image(path, self.value_range)
            if image.nbytes <= self._free_bytes:
                image.flags.writeable = False  # a later step must not change the cached pixels
                self._cache[path] = image
                self._free_bytes -= image.nbytes
        return dict(item, img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])


@TRANSFORMS.register_module()
class RandomTile:
    """Cuts a random square from the image, at the image's own resolution.

    In a detection pipeline it goes before ``LoadAnnotations``. In a segmentation pipeline it goes after the step that
    loads the mask.

    Args:
        side: The tile's side in pixels. A smaller image is padded.
        wider: The probability of keeping the whole image instead, so that objects larger than a tile are learned.
    """

    def __init__(self, side: int, wider: float = 0.0) -> None:
        self.side = side
        self.wider = wider

    def __call__(self, item: Item) -> Item:
        if np.random.rand() < self.wider:
            return item
        left, top = self._random_corner(item)
        side = self.side
        tile = dict(item, img=square(item['img'], left, top, side), img_shape=(side, side), ori_shape=(side, side))
        if 'gt_seg_map' in item:
            tile['gt_seg_map'] = square(item['gt_seg_map'], left, top, side, fill=IGNORED)
        if 'instances' in item:
            tile['instances'] = self._crop_instances(item, left, top)
        return tile

    def _random_corner(self, item: Item) -> list[int]:
        """Return the x and y of the tile's top left corner."""
        height, width = item['img'].shape[:2]
        max_corner = np.maximum([width - self.side, height - self.side], 0)
        instances = item.get('instances')
        if instances and np.random.rand() < _OBJECT_TILE_PROBABILITY:
            instance = instances[np.random.randint(len(instances))]
            centre = np.reshape(instance['bbox'], (2, 2)).mean(axis=0)
            corner = centre - np.random.uniform(0.1, 0.9, 2) * self.side
        else:
            # The range reaches beyond the image and is then clipped. Otherwise its edges would seldom be in a tile.
            margin = self.side / 4
            corner = np.random.uniform(-margin, max_corner + margin)
        return corner.clip(0, max_corner).astype(int).tolist()

    def _crop_instances(self, item: Item, left: int, top: int) -> list[Item]:
        """Return the objects that are visible enough in the tile, in the tile's coordinates."""
        instances = item['instances']
        boxes = np.reshape([instance['bbox'] for instance in instances], (-1, 4)) - (left, top, left, top)
        clipped = boxes.clip(0, self.side)
        # A very large box counts as a quarter of the tile, so that it is kept even if most of it lies outside.
        full_areas = np.minimum(_box_areas(boxes), self.side**2 / 4)
        is_visible = _box_areas(clipped) > _MIN_VISIBLE_FRACTION * full_areas

        cropped = []
        for index in np.flatnonzero(is_visible):
            instance = dict(instances[index], bbox=clipped[index].tolist())
            if instance.get('mask'):
                instance['mask'] = self._crop_mask(instance['mask'], item['img'].shape[:2], left, top)
            cropped.append(instance)
        return cropped

    def _crop_mask(self, mask: Polygons | RLE, image_size: tuple[int, int], left: int, top: int) -> Polygons | RLE:
        if isinstance(mask, list):
            shifted = [np.reshape(polygon, (-1, 2)) - (left, top) for polygon in mask]
            return [points.ravel().tolist() for points in shifted]
        patch = CroppedMask.decode(as_rle(mask, *image_size))
        # Cut off what lies left of the tile or above it. Encoding cuts off the other two sides.
        cut_x = max(left - patch.left, 0)
        cut_y = max(top - patch.top, 0)
        in_tile = CroppedMask(patch.pixels[cut_y:, cut_x:], patch.left + cut_x - left, patch.top + cut_y - top)
        return in_tile.encode(self.side, self.side)


def _box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
