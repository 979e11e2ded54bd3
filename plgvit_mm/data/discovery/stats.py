"""The statistics of a dataset, from which ``init`` chooses a model and its settings."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UserError
from ..datasets.folder import Item, size_or_zero
from ..images import image_size, read_high_bit_depth
from ..object_masks import RLE, Polygons

_CROWDED_OBJECTS = 300  # with more objects in an image, a full-size mask for each takes too much memory
_SAMPLED_FOR_SIZE = 200  # images
_SAMPLED_FOR_VALUE_RANGE = 50  # images


@dataclass
class DatasetStats:
    """What ``init`` has learned about a dataset.

    The size of an object is the longer side of its box, as a fraction of the longer side of its image.

    Attributes:
        root: The data folder.
        format: The name of the label format.
        notes: Sentences for the user, which ``init`` prints.
        splits: For each split, the arguments of its datasets. ``'test'`` is absent if the data has no test split.
        images: The number of images in each split.
        classes: The class names.
        mask_values: For semantic masks, the pixel value of each class.
        ignore_values: For semantic masks, the pixel values that mean "unlabelled".
        size: The median short side and the median long side of the images, in pixels.
        most_objects: The largest number of objects in one image.
        outlined: The fraction of objects whose mask is more than a rectangle.
        object_side: The median object size.
        small_class_side: The median object size of the class with the smallest objects.
        low_side: The 25th percentile of the object sizes.
        high_side: The 99th percentile of the object sizes.
        value_range: For images with more than 8 bits, the values that become black and white.
        classes_from: Where the class names came from.
        splits_from: Where the splits came from.
        unused: The number of image files that no split uses.
        labelled_items: The records of the training and validation images, with their classes as indices into
            ``classes``. Choices that rest on both do not depend on which few images were drawn for validation.
        folders: The statistics of each data folder alone. ``root``, ``format`` and ``splits`` are those of the first.
    """

    root: Path
    format: str
    notes: list[str]
    splits: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    images: Counter[str] = field(default_factory=Counter)
    classes: list[str] = field(default_factory=list)
    mask_values: list[int] = field(default_factory=list)
    ignore_values: list[int] = field(default_factory=list)
    size: tuple[int, int] = (0, 0)
    most_objects: int = 0
    outlined: float = 0
    object_side: float = 0
    small_class_side: float = 0
    low_side: float = 0
    high_side: float = 0
    value_range: tuple[float, float] | None = None
    classes_from: str = ''
    splits_from: str = ''
    unused: int = 0
    labelled_items: list[Item] = field(default_factory=list, repr=False)
    folders: list['DatasetStats'] = field(default_factory=list)

    @property
    def crowded(self) -> bool:
        """Whether some image has too many objects to keep a full-size mask for each."""
        return self.most_objects > _CROWDED_OBJECTS


def measure_images(stats: DatasetStats, items: list[Item]) -> None:
    """Fill in the typical image size and the value range, from a sample of the images."""
    short_sides = []
    long_sides = []
    for item in items[:: len(items) // _SAMPLED_FOR_SIZE + 1]:
        short_side, long_side = sorted(size_or_zero(Path(item['img_path'])))
        if short_side:
            short_sides.append(short_side)
            long_sides.append(long_side)
    if not short_sides:
        image_size(items[0]['img_path'])  # its error names the cause
        raise UserError(f'{items[0]["img_path"]}: neither this image nor any other that was tried can be read.')
    stats.size = (statistics.median_low(short_sides), statistics.median_low(long_sides))

    stats.value_range = _value_range([item['img_path'] for item in items])
    if stats.value_range:
        low, high = stats.value_range
        stats.notes.append(f'The images have more than 8 bits. {low:g} becomes black and {high:g} white (value_range).')


def _value_range(paths: list[str]) -> tuple[float, float] | None:
    """Return the range of values in a sample of the images, or ``None`` if they all have 8 bits."""
    paths = [path for path in paths if path.lower().endswith(('.png', '.tif', '.tiff'))]
    extremes = []
    for path in paths[:: len(paths) // _SAMPLED_FOR_VALUE_RANGE + 1]:
        pixels = read_high_bit_depth(path)
        if pixels is None:
            continue
        finite = pixels[np.isfinite(pixels)]
        if finite.size:
            extremes.append(np.percentile(finite, (0.05, 99.95)))  # a few hot or dead pixels do not count
    if not extremes:
        return None

    # Six significant digits keep the config readable.
    low = float(f'{np.min(extremes):.6g}')
    high = float(f'{np.max(extremes):.6g}')
    if high <= low:
        high = low + 1
    return low, high


def measure_objects(stats: DatasetStats, items: list[Item]) -> None:
    """Fill in the number, the sizes and the kind of the objects, if the dataset has any."""
    sizes = []
    sizes_by_class = defaultdict(list)
    shaped_masks = 0
    for item in items:
        for instance in item.get('instances', ()):
            x1, y1, x2, y2 = instance['bbox']
            size = max(x2 - x1, y2 - y1) / max(item['height'], item['width'], 1)
            sizes.append(size)
            label = instance.get('category', instance.get('bbox_label'))
            sizes_by_class[label].append(size)
            if _is_more_than_a_rectangle(instance.get('mask')):
                shaped_masks += 1
    if not sizes:
        return

    stats.most_objects = max(len(item['instances']) for item in items)
    stats.outlined = shaped_masks / len(sizes)
    stats.low_side, stats.object_side, stats.high_side = np.percentile(sizes, (25, 50, 99)).tolist()

    # Small objects call for large inputs. A class with a handful of objects must not set the cost of every step.
    min_objects = max(10, len(sizes) / 100)
    stats.small_class_side = stats.object_side
    for class_sizes in sizes_by_class.values():
        if len(class_sizes) >= min_objects:
            stats.small_class_side = min(stats.small_class_side, statistics.median(class_sizes))


def _is_more_than_a_rectangle(mask: Polygons | RLE | None) -> bool:
    if not isinstance(mask, list):
        return bool(mask)
    if len(mask) > 1:
        return True
    distinct_x = set(mask[0][0::2])
    distinct_y = set(mask[0][1::2])
    return len(distinct_x) > 2 or len(distinct_y) > 2
