"""Semantic masks: one mask per image, in which a pixel's value or colour gives its class."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import DATASETS, TRANSFORMS

from ...errors import UserError, abridged
from ...pictures import default_palette
from ..datasets.folder import FolderDataset, Item, size_or_zero
from ..discovery.dataset_files import DatasetFiles, DataSource, Layout
from ..discovery.mask_values import mask_classes
from ..discovery.notes import add_counted_note
from ..discovery.pairing import Files
from ..discovery.stats import DatasetStats
from ..mask_files import IGNORED, MASK_SUFFIXES, UNKNOWN, is_scaled_copy, label_table, read_mask, read_mask_of
from .base import Format, PartContents
from .mask_layout import SCALED_REMARK, find_mask_layout
from .mask_legend import find_legend

# To put every class on both sides of a split, all masks must be read. A larger dataset gets such a split by chance.
_MAX_MASKS_TO_BALANCE = 2000


@TRANSFORMS.register_module()
class LoadIndexMask:
    """The transform that loads a mask of :class:`MaskFolderDataset`, in place of ``LoadAnnotations``."""

    def __call__(self, item: Item) -> Item:
        """Add ``gt_seg_map`` to an item. A mask value that is neither a class nor ignored is an error."""
        if 'seg_map_path' not in item:  # MMSegmentation's inferencer runs the pipeline without labels.
            return item
        path = item['seg_map_path']
        mask = read_mask_of(item)
        label_of_value = label_table(item['mask_values'], item['ignore_values'])
        labels = label_of_value[mask]
        if labels.min() == UNKNOWN:
            unknown = np.unique(mask[labels == UNKNOWN])
            raise UserError(f'{path}: the values {abridged(unknown, 8)} are in neither mask_values nor ignore_values.')
        if mask.shape != tuple(item['ori_shape']):
            raise UserError(
                f'{path}: the mask and its image differ in their proportions. `plgvit check` lists all such files.'
            )
        return dict(item, gt_seg_map=labels.astype(np.uint8), seg_fields=['gt_seg_map'])


@DATASETS.register_module()
class MaskFolderDataset(FolderDataset):
    """A dataset of images with semantic masks.

    ``data_prefix`` names the folders ``img`` and ``masks``. ``ann_file`` may list the images to use.

    Args:
        metainfo: The ``classes``, and optionally ``mask_values``: the value that each class has in the masks.
            The default values are 0, 1, 2 and so on.
        ignore_values: The mask values that are neither learned nor scored.
        mask_tag: What a mask's name adds to its image's name: a suffix such as ``'_mask'``, or a prefix such as
            ``'mask*'``.
        mask_colours: The colours of colour masks, such as ``'#ff0000'``. A colour's index in this list is its value.
        mask_cut: A threshold for masks with soft edges. Pixels at least this bright get the value 1, and others 0.
    """

    def __init__(
        self,
        metainfo: Mapping[str, Any],
        ignore_values: Sequence[int] = (IGNORED,),
        mask_tag: str = '',
        mask_colours: Sequence[str] = (),
        mask_cut: int | None = None,
        **kwargs: Any,
    ) -> None:
        class_count = len(metainfo.get('classes', ()))
        metainfo = {'palette': default_palette(class_count), 'mask_values': tuple(range(class_count)), **metainfo}
        mask_values = metainfo['mask_values']
        if len(mask_values) != class_count or len(set(mask_values)) != class_count or class_count > IGNORED:
            raise UserError(f'mask_values needs one distinct value for each class, and {IGNORED} classes is the limit.')
        self.ignore_values = tuple(ignore_values)
        self.mask_tag = mask_tag
        self.colours = tuple(mask_colours)
        self.cut = mask_cut
        super().__init__(metainfo=metainfo, **kwargs)

    def read(self) -> list[Item]:
        """List every image that has a mask."""
        pairs = self.labelled_pairs('masks', MASK_SUFFIXES, self.mask_tag)
        return [dict(img_path=str(image), seg_map_path=str(mask_file)) for image, mask_file in pairs]

    def labels_in(self, item: Item) -> Collection[int]:
        """Return the values that occur in an item's mask."""
        mask = read_mask(item['seg_map_path'], self.colours, self.cut)
        pixel_counts = np.bincount(mask.ravel())
        return np.flatnonzero(pixel_counts).tolist()

    def _labels_to_balance(self, items: list[Item]) -> list[Collection[Any]]:
        if len(items) > _MAX_MASKS_TO_BALANCE:
            return [()] * len(items)
        return super()._labels_to_balance(items)

    def load_data_list(self) -> list[Item]:
        """Return the items of this split, each with the settings that :class:`LoadIndexMask` needs."""
        items = self.take_share(self.read())
        if not items:
            raise UserError(f'{self.data_prefix["masks"]}: no usable mask in this split.')
        settings = dict(
            mask_values=tuple(self._metainfo['mask_values']),
            ignore_values=self.ignore_values,
            mask_colours=self.colours,
            mask_cut=self.cut,
        )
        return [dict(item, **settings) for item in items]


def _is_cityscapes_test(part: DataSource) -> bool:
    """Return whether a part is the test split of Cityscapes."""
    return part.split == 'test' and part.arguments.get('mask_tag', '').startswith('_gtFine')


def _names_of_scaled_masks(contents: PartContents) -> list[str]:
    """Return the file names of the masks that are scaled copies of their photos."""
    names = []
    for _, items in contents:
        for item in items:
            mask_file = Path(item['seg_map_path'])
            mask_size = size_or_zero(mask_file)
            if all(mask_size) and is_scaled_copy(mask_size, size_or_zero(Path(item['img_path']))):
                names.append(mask_file.name)
    return names


class Masks(Format):
    """The format of semantic masks."""

    name = 'masks'
    title = 'images with masks'
    dataset = 'MaskFolderDataset'
    tasks = ('segmentation',)
    options = ('classes', 'ignore_value', 'mask_by', 'mask_cut')
    least_classes = 2

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Find the masks, and pair them with their images."""
        return find_mask_layout(data_files, self.name, instance_masks=False)

    def prepare(self, data_files: DatasetFiles, layout: Layout) -> None:
        """Leave out the test split of Cityscapes, whose labels are not public."""
        if not any(_is_cityscapes_test(part) for part in layout.parts):
            return
        other_parts = [part for part in layout.parts if part.split != 'test']
        if other_parts:
            layout.parts = other_parts
        layout.notes.append("Cityscapes' test masks hold no labels, so that split is left out.")

    def name_classes(
        self, data_files: DatasetFiles, layout: Layout, stats: DatasetStats, contents: PartContents
    ) -> None:
        """Set the classes, their mask values and the ignored values, and tell each part how to read its masks."""
        mask_files = []
        for _, items in contents:
            mask_files += [item['seg_map_path'] for item in items]
        add_counted_note(stats, SCALED_REMARK, _names_of_scaled_masks(contents))
        first_part = layout.parts[0].arguments
        first_masks = Files(data_files.root / first_part['data_prefix']['masks'], first_part.get('mask_tag', ''))
        legend = find_legend(data_files, first_masks, mask_files, stats.notes)

        stats.classes, stats.mask_values, stats.ignore_values = mask_classes(
            data_files, legend.pixel_fractions, legend.names, legend.source, legend.ignore_values
        )
        if len(set(stats.classes)) < len(stats.classes):
            raise UserError(f'{legend.source}: a class is named twice.')
        layout.classes_from = legend.source or 'their values'
        if not legend.names:
            layout.notes.append(
                'No file names the classes, so their values are used as names. To name them, give --classes NAME ...'
            )
        for part in layout.parts:
            part.arguments.update(legend.dataset_arguments)


FORMAT = Masks()
