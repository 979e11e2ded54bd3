"""Decides whether training may mirror the images. It must not if a mirror turns one class into another."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..data.datasets.folder import Item
from ..data.discovery.stats import DatasetStats
from ..data.formats.masks import LoadIndexMask
from ..data.images import read_image
from ..errors import UserError

# Words in a class name that a mirror swaps.
_OPPOSITE_WORDS = (
    ('left', 'right'),
    ('l', 'r'),
    ('links', 'rechts'),
    ('gauche', 'droite'),
    ('izquierda', 'derecha'),
    ('左', '右'),
    ('east', 'west'),
    ('cw', 'ccw'),
    ('clockwise', 'counterclockwise'),
    ('clockwise', 'anticlockwise'),
    ('b', 'd'),
    ('p', 'q'),
)
_WORD = re.compile(r'[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]')

# The sample of the data that is looked at.
_MAX_IMAGES = 400
_MAX_PIXELS = 200_000_000  # of all images together
_MAX_EXAMPLES_PER_CLASS = 60
_MAX_EXAMPLES_PER_IMAGE = 4  # of one class
_MAX_EXAMPLES = 2000
_THUMBNAIL_SIDE = 16

_MIN_EXAMPLES = 5  # of a class, to judge it
_MIN_SWAPPED_SHARE = 0.5  # of a class's examples, which must change to one other class in a mirror


@dataclass(frozen=True)
class _Example:
    """An object, a region of a mask or a whole image, with its class.

    Attributes:
        image_index: Which image it is from.
        thumbnail: Its grey pixels, small and with the contrast normalised.
        centre: Its position in the image, as x and y from -0.5 to 0.5.
    """

    label: int
    image_index: int
    thumbnail: np.ndarray
    centre: tuple[float, float]


def choose_mirroring(stats: DatasetStats, choice: str | None) -> tuple[bool, str]:
    """Return whether to train on mirrored images too, and the words in which ``init`` says so.

    Args:
        stats: The statistics of the dataset.
        choice: The user's ``'yes'`` or ``'no'``, or ``None`` to decide from the classes' names and pictures.
    """
    if choice is not None:
        return choice == 'yes', choice
    pair = _pair_with_opposite_names(stats.classes) or _pair_with_mirrored_examples(stats)
    if pair:
        return False, f'no, because a mirror would turn {pair[0]!r} into {pair[1]!r}'
    return True, 'yes, because no class was found to be the mirror image of another'


def _pair_with_opposite_names(classes: Sequence[str]) -> tuple[str, str] | None:
    """Find two names that differ only in words such as left and right."""
    name_by_words = {tuple(word.lower() for word in _WORD.findall(name)): name for name in classes}
    for words, name in name_by_words.items():
        for word, opposite in _OPPOSITE_WORDS:
            if word not in words:
                continue
            mirrored_words = tuple(opposite if other == word else other for other in words)
            if mirrored_words in name_by_words:
                return name, name_by_words[mirrored_words]
    return None


def _labelled_boxes(item: Item, height: int, width: int) -> Iterator[tuple[int, Sequence[float]]]:
    """Yield the class and the box of each labelled part of an image."""
    if 'instances' in item:
        for instance in item['instances']:
            yield instance['bbox_label'], instance['bbox']
    elif 'seg_map_path' in item:
        labels = LoadIndexMask()(dict(item, ori_shape=(height, width)))['gt_seg_map']
        for label in np.flatnonzero(np.bincount(labels.ravel())).tolist():
            x, y, box_width, box_height = cv2.boundingRect((labels == label).astype(np.uint8))
            yield label, (x, y, x + box_width, y + box_height)
    elif 'gt_label' in item:
        yield int(item['gt_label']), (0, 0, width, height)


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    small = cv2.resize(grey, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return (small - small.mean()) / (small.std() + 1)


def _sample_examples(stats: DatasetStats) -> list[_Example]:
    image_count = min(_MAX_IMAGES, _MAX_PIXELS // max(stats.size[0] * stats.size[1], 1))
    image_indices = np.random.default_rng(0).permutation(len(stats.labelled_items))[:image_count]
    examples = []
    class_counts: Counter[int] = Counter()
    for image_index in image_indices.tolist():
        item = stats.labelled_items[image_index]
        try:
            image = read_image(item['img_path'], stats.value_range)
            height, width = image.shape[:2]
            labelled_boxes = list(_labelled_boxes(item, height, width))
        except UserError:
            continue  # `plgvit check` reports damaged files

        counts_in_image: Counter[int] = Counter()
        for label, box in labelled_boxes:
            x1, y1, x2, y2 = (max(round(coordinate), 0) for coordinate in box)
            pixels = image[y1:y2, x1:x2]
            is_full = (
                class_counts[label] == _MAX_EXAMPLES_PER_CLASS or counts_in_image[label] == _MAX_EXAMPLES_PER_IMAGE
            )
            if is_full or not pixels.size or label >= len(stats.classes):
                continue
            class_counts[label] += 1
            counts_in_image[label] += 1
            centre = ((x1 + x2) / 2 / width - 0.5, (y1 + y2) / 2 / height - 0.5)
            examples.append(_Example(label, image_index, _thumbnail(pixels), centre))
    return examples[:_MAX_EXAMPLES]


def _nearest_labels(queries: np.ndarray, features: np.ndarray, examples: list[_Example]) -> np.ndarray:
    """Return the class of the example that is most like each query, among those from other images."""
    distances = (features**2).sum(axis=1) - 2 * queries @ features.T  # squared, without the query's own constant term
    image_indices = np.array([example.image_index for example in examples])
    distances[image_indices[:, None] == image_indices] = np.inf
    labels = np.array([example.label for example in examples])
    return labels[distances.argmin(axis=1)]


def _swapped_labels(features: np.ndarray, mirrored: np.ndarray, examples: list[_Example]) -> tuple[int, int] | None:
    """Find two classes whose examples look like their own class, but like the other one in a mirror."""
    labels = np.array([example.label for example in examples])
    is_recognised = _nearest_labels(features, features, examples) == labels
    mirrored_labels = _nearest_labels(mirrored, features, examples)

    becomes = {}
    for label, example_count in Counter(labels.tolist()).items():
        has_changed = (labels == label) & is_recognised & (mirrored_labels != label)
        if example_count >= _MIN_EXAMPLES and has_changed.any():
            [(other_label, count)] = Counter(mirrored_labels[has_changed].tolist()).most_common(1)
            if count >= _MIN_SWAPPED_SHARE * example_count:
                becomes[label] = other_label
    for label, other_label in sorted(becomes.items()):
        if becomes.get(other_label) == label:
            return label, other_label
    return None


def _pair_with_mirrored_examples(stats: DatasetStats) -> tuple[str, str] | None:
    """Find two classes that are mirror images by their looks, as arrows are, or by their places, as two eyes are."""
    if len(stats.classes) < 2:
        return None
    examples = _sample_examples(stats)
    if len(examples) < 2 * _MIN_EXAMPLES:
        return None

    thumbnails = np.array([example.thumbnail for example in examples])
    looks = thumbnails.reshape(len(examples), -1)
    mirrored_looks = thumbnails[:, :, ::-1].reshape(len(examples), -1)
    centres = np.array([example.centre for example in examples])
    labels = _swapped_labels(looks, mirrored_looks, examples) or _swapped_labels(centres, centres * (-1, 1), examples)
    if labels is None:
        return None
    return stats.classes[labels[0]], stats.classes[labels[1]]
