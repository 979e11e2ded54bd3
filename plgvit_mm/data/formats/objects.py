"""Instance masks: the value 0 is the background, and every other value or colour is one object."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import DATASETS

from ...errors import UserError
from ..datasets.folder import FolderBoxDataset, Item, size_or_zero
from ..discovery.dataset_files import DatasetFiles, Layout
from ..discovery.mask_values import MaskStats
from ..mask_files import MASK_SUFFIXES, fit_to_photo, read_values
from ..object_masks import CroppedMask
from .base import Format
from .common import sample_evenly
from .mask_layout import SCALED_REMARK, find_mask_layout

_MAX_OBJECTS = 10_000  # in one image
_VOC_BORDER = 255  # Pascal VOC draws this value around each object.


def _crop_to_pixels(rows: np.ndarray, columns: np.ndarray) -> CroppedMask:
    """Return the smallest mask that contains the pixels at these coordinates."""
    top = int(rows.min())
    left = int(columns.min())
    pixels = np.zeros((rows.max() - top + 1, columns.max() - left + 1), bool)
    pixels[rows - top, columns - left] = True
    return CroppedMask(pixels, left, top)


@DATASETS.register_module()
class ObjectMaskDataset(FolderBoxDataset):
    """A dataset of instance masks, in which all objects have the config's one class.

    ``data_prefix`` names the folders ``img`` and ``masks``.

    Args:
        mask_tag: What a mask's name adds to its image's name: a suffix such as ``'_mask'``, or a prefix such as
            ``'mask*'``.
        ignore_values: Mask values that are not objects, such as the 255 of Pascal VOC's borders.
    """

    def __init__(self, mask_tag: str = '', ignore_values: Sequence[int] = (), **kwargs: Any) -> None:
        self.mask_tag = mask_tag
        self.ignore_values = ignore_values
        super().__init__(**kwargs)

    def read(self) -> list[Item]:
        """Read every image that has a mask."""
        pairs = self.labelled_pairs('masks', MASK_SUFFIXES, self.mask_tag)
        return [self._read_item(image, mask_file) for image, mask_file in pairs]

    def _read_item(self, image: Path, mask_file: Path) -> Item:
        """Turn each value of a mask into one instance."""
        stored = read_values(mask_file)
        mask = fit_to_photo(stored, size_or_zero(image))
        remarks = [] if mask.shape == stored.shape else [SCALED_REMARK]
        height, width = mask.shape

        # Sorting the objects' pixels by value groups them, with no pass over the whole mask for each object.
        rows, columns = np.isin(mask, (0, *self.ignore_values), invert=True).nonzero()
        values = mask[rows, columns]
        order = np.argsort(values, kind='stable')
        _, group_starts = np.unique(values[order], return_index=True)
        if len(group_starts) > _MAX_OBJECTS:
            raise UserError(
                f'{mask_file}: it holds {len(group_starts):,} values. The limit is {_MAX_OBJECTS:,} objects.'
            )
        groups = np.split(order, group_starts)[1:]  # The piece before the first start is empty.

        instances = []
        for group in groups:
            cropped = _crop_to_pixels(rows[group], columns[group])
            instance = dict(
                bbox=[float(edge) for edge in cropped.box],
                category=self._metainfo['classes'][0],
                ignore_flag=0,
                mask=cropped.encode(height, width),
                area=float(len(group)),
            )
            instances.append(instance)
        return dict(
            img_path=str(image),
            label_path=str(mask_file),
            height=height,
            width=width,
            instances=instances,
            remarks=remarks,
        )


class ObjectMasks(Format):
    """The format of instance masks."""

    name = 'objects'
    title = 'instance masks'
    dataset = 'ObjectMaskDataset'
    tasks = ('instances', 'detection')
    options = ('classes', 'ignore_value')
    weak = True

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Find the masks, and pair them with their images."""
        return find_mask_layout(data_files, self.name, instance_masks=True)

    def objection(self, data_files: DatasetFiles, layout: Layout, task: str | None) -> str | None:
        """Object unless the user gave a task and the values of the masks run 1, 2, 3 and so on."""
        dataset = ObjectMaskDataset(
            data_root=str(data_files.root), metainfo=dict(classes=()), lazy_init=True, **layout.parts[0].arguments
        )
        pairs = dataset.labelled_pairs('masks', MASK_SUFFIXES, dataset.mask_tag)
        mask_files = [str(mask_file) for _, mask_file in pairs]
        if task and MaskStats(sample_evenly(mask_files)).counts_from_one:
            return None
        return "The masks' values may be classes. If each value is one object, give --format objects"

    def prepare(self, data_files: DatasetFiles, layout: Layout) -> None:
        """Name the one class, and tell each part which values to ignore."""
        if len(data_files.options.classes) > 1:
            raise UserError('Instance masks have one class, so --classes takes one name.')
        layout.classes = list(data_files.options.classes) or ['object']
        layout.classes_from = '--classes, or "object"'
        for part in layout.parts:
            ignore_values = data_files.options.ignore_value
            if ignore_values is None and 'SegmentationObject' in part.arguments['data_prefix']['masks']:
                ignore_values = [_VOC_BORDER]
            if ignore_values:
                part.arguments['ignore_values'] = tuple(sorted(ignore_values))


FORMAT = ObjectMasks()
