"""Images with index masks, in which a pixel's value names its class."""

import colorsys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import DATASETS, TRANSFORMS

from ..errors import UserError, some
from .images import open_image
from .own import Item, OwnDataset

MASK_SUFFIXES = frozenset(('.png', '.bmp', '.tif', '.tiff'))  # JPEG would blur the values
IGNORED, UNKNOWN = 255, -1
_VALUES = 2**16


def default_palette(count: int) -> list[list[int]]:
    """RGB colours, of which neighbours lie far apart."""
    shades = (
        colorsys.hsv_to_rgb(0.618034 * n % 1, (0.9, 0.55)[n // 3 % 2], (1, 0.8, 0.6)[n % 3]) for n in range(count)
    )
    return [[round(255 * channel) for channel in shade] for shade in shades]


def read_mask(path: str | Path) -> np.ndarray:
    """The values: a palette's indices, or grey levels, in however many channels they were saved."""
    with open_image(path) as image:
        try:
            mask = np.asarray(image)
        except (OSError, SyntaxError) as error:
            raise UserError(f'{path}: cannot read the mask: it is truncated or damaged.') from error
    if mask.ndim == 3:
        if mask.shape[2] > 2 and (mask[..., :3] != mask[..., :1]).any():
            raise UserError(f'{path}: the mask is in colour. Save it with one value a class, as grey or a palette.')
        mask = mask[..., 0]
    if mask.dtype.kind not in 'biu' or mask.min() < 0 or mask.max() >= _VALUES:
        raise UserError(f'{path}: the values of a mask must be whole numbers from 0 to {_VALUES - 1}.')
    return mask.astype(np.uint16)


def label_table(values: Sequence[int], ignored: Collection[int]) -> np.ndarray:
    """The label of each mask value."""
    table = np.full(_VALUES, UNKNOWN, np.int16)
    table[list(ignored)] = IGNORED
    table[list(values)] = range(len(values))
    return table


@TRANSFORMS.register_module()
class LoadIndexMask:
    """``LoadAnnotations`` for :class:`MaskFolderDataset`. It refuses a value that is neither a class nor ignored."""

    def __call__(self, item: Item) -> Item:
        if 'seg_map_path' not in item:  # as in upstream's inferencer
            return item
        path, mask = item['seg_map_path'], read_mask(item['seg_map_path'])
        labels = label_table(item['mask_values'], item['ignore_values'])[mask]
        if labels.min() == UNKNOWN:
            values = some(np.unique(mask[labels == UNKNOWN]), 8)
            raise UserError(f'{path}: the values {values} are in neither mask_values nor ignore_values.')
        if mask.shape != tuple(item['ori_shape']):
            raise UserError(f'{path}: the mask and its image differ in size. `plgvit check` lists all such files.')
        return dict(item, gt_seg_map=labels.astype(np.uint8), seg_fields=['gt_seg_map'])


@DATASETS.register_module()
class MaskFolderDataset(OwnDataset):
    """``data_prefix`` has the folders ``img`` and ``masks``. ``ann_file`` may list the images to use.

    Args:
        metainfo: ``classes``, and ``mask_values``: the value of each class in the masks, by default from 0 up.
        ignore_values: The values that are neither learned nor scored.
        mask_tag: What a mask's name has after its image's, such as ``'_mask'``.
    """

    def __init__(
        self, metainfo: Mapping[str, Any], ignore_values: Sequence[int] = (IGNORED,), mask_tag: str = '', **kwargs: Any
    ) -> None:
        count = len(metainfo.get('classes', ()))
        metainfo = dict(palette=default_palette(count), mask_values=tuple(range(count))) | dict(metainfo)
        if not count == len(metainfo['mask_values']) == len(set(metainfo['mask_values'])) or count > IGNORED:
            raise UserError(f'mask_values needs one distinct value for each class, of which there may be {IGNORED}.')
        self.ignore_values, self.mask_tag = tuple(ignore_values), mask_tag
        super().__init__(metainfo=metainfo, **kwargs)

    def read(self) -> list[Item]:
        pairs = self.labelled_pairs('masks', MASK_SUFFIXES, self.mask_tag)
        return [dict(img_path=str(image), seg_map_path=str(mask)) for image, mask in pairs]

    def load_data_list(self) -> list[Item]:
        values = dict(mask_values=tuple(self._metainfo['mask_values']), ignore_values=self.ignore_values)
        if not (items := self.take_share(self.read())):
            raise UserError(f'{self.data_prefix["masks"]}: no usable mask in this split.')
        return [dict(item, **values) for item in items]
