"""The checks that open an image and its mask."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...errors import UserError, abridged
from ..datasets.folder import Item
from ..images import decode_image, exif_orientation, image_size
from ..index.hashes import file_hash
from ..mask_files import IGNORED, UNKNOWN, label_table, read_mask_of
from .findings import Level

_UNREADABLE = 'Files that cannot be read'
_UNKNOWN_VALUES = 'Mask values that are neither a class nor ignored'
_WRONG_SIZE = 'Sizes that disagree with the labels'
_LABELLED_UNROTATED = (
    'Images whose EXIF tag rotates them, while their labels are for the unrotated image. '
    'Remove the tag (exiftool -Orientation= FILE), or label the rotated image'
)
_ROTATED = 'Images that are rotated or mirrored by their EXIF tag. Check that they were labelled in that orientation'


@dataclass
class ImageReport:
    """The result of opening one image and its mask.

    Attributes:
        digest: The hash of the image file, if it could be read.
        pixels: The number of mask pixels of each class index.
        findings: The level, the heading and the example of each problem.
    """

    digest: str | None = None
    pixels: Counter[int] = field(default_factory=Counter)
    findings: list[tuple[Level, str, str]] = field(default_factory=list)


def check_image(item: Item, num_classes: int, decode: bool, value_range: Sequence[float] | None = None) -> ImageReport:
    """Open one image and its mask, and compare them with their record. Problems are returned, not raised.

    Args:
        item: The dataset's record of the image.
        num_classes: The number of classes in the dataset.
        decode: Whether to decode the whole image, and not only its header.
        value_range: The pipeline's range for 16-bit and floating-point images.
    """
    report = ImageReport()
    path = item['img_path']
    try:
        if decode:
            pixels, notes = decode_image(path, value_range)
            size = pixels.shape[:2]
            report.findings += [(Level.WARNING, f'Images in which {note}', path) for note in notes]
        else:
            size = image_size(path)
        report.digest = item.get('img_hash') or file_hash(path)

        if item.get('seg_map_path') and 'instances' not in item:
            mask = read_mask_of(item)
            _check_mask_values(item, mask, num_classes, report)
            _check_size(path, size, mask.shape, report)
        elif item.get('height'):
            _check_size(path, size, (item['height'], item['width']), report)
    except UserError as error:
        report.findings.append((Level.FATAL, _UNREADABLE, str(error)))
    return report


def _check_size(path: str, size: tuple[int, ...], labelled_size: tuple[int, ...], report: ImageReport) -> None:
    """Compare the image's height and width with those that its labels were made for."""
    orientation = exif_orientation(path)
    if size != labelled_size:
        explained_by_rotation = orientation > 4 and labelled_size == size[::-1]
        kind = _LABELLED_UNROTATED if explained_by_rotation else _WRONG_SIZE
        example = (
            f'{path}: the image is {size[1]}×{size[0]}, and its labels are for {labelled_size[1]}×{labelled_size[0]}'
        )
        report.findings.append((Level.FATAL, kind, example))
    elif orientation > 1:
        report.findings.append((Level.WARNING, _ROTATED, path))


def _check_mask_values(item: Item, mask: np.ndarray, num_classes: int, report: ImageReport) -> None:
    """Count the pixels of each class, and report the values that stand for no class."""
    table = _label_table_of(item, num_classes)
    histogram = np.bincount(mask.ravel())
    unknown = []
    for value in np.flatnonzero(histogram).tolist():
        label = int(table[value])
        if label == UNKNOWN:
            unknown.append(value)
        elif 0 <= label < num_classes:
            report.pixels[label] += int(histogram[value])
    if unknown:
        report.findings.append((Level.FATAL, _UNKNOWN_VALUES, f'{item["seg_map_path"]}: {abridged(unknown, 8)}'))


def _label_table_of(item: Item, num_classes: int) -> np.ndarray:
    """Return the label that the pipeline gives to each mask value."""
    if 'mask_values' in item:  # a record of MaskFolderDataset
        return label_table(item['mask_values'], item['ignore_values'])

    # A record of MMSegmentation. With reduce_zero_label, 0 is ignored and the classes start at 1.
    first_value = 0
    ignored = [IGNORED]
    if item.get('reduce_zero_label'):
        first_value = 1
        ignored.append(0)
    table = label_table(range(first_value, first_value + num_classes), ignored)
    label_map = item.get('label_map') or {}
    for old_label, new_label in label_map.items():
        table[first_value + old_label] = new_label
    return table
