"""The base class of the datasets that read recorded folders, in any formats, and match their classes by name."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from ...errors import UserError, class_mismatch
from ...pictures import default_palette
from ..formats import FORMATS
from ..index.folders import has_numbered_classes, source_exists
from ..index.images import FoundImage, ImageDescriber
from ..index.records import DataFolder
from .folder import NEW_CLASS_REMEDY, FolderBoxDataset, Item, check_class_names, without_images

_LARGEST_MASK_VALUE = 65535


class ByNameDataset(BaseDataset):
    """Reads each source of labels with the dataset of its format, and numbers the classes as ``metainfo`` does.

    Subclasses implement :meth:`select_images`. Each record also gets ``img_hash``, the hash of its image file.

    Args:
        with_mask: Whether to keep the objects' masks, as for :class:`FolderBoxDataset`.
        use_crowds: Whether crowds and difficult objects count as ordinary objects.
        skip_classes: Class names in the labels to leave out. Any other unknown name is an error.
        ignore_values: Mask values to ignore, besides those that were recorded for the folder.
        leave_out: The hashes of images to leave out, because the model has been trained on them.
        backend_args: Accepted because MMDetection's configs pass it. It must be ``None``.
        **kwargs: The arguments of MMEngine's ``BaseDataset``. ``metainfo`` must name the classes.

    Attributes:
        folders: The folders that were read.
        image_hashes: The hashes of the dataset's images.
        left_out_count: The number of images that ``leave_out`` has removed.
        cat_ids: The id of each class in the label file, if the images come from a COCO file.
    """

    def __init__(
        self,
        *,
        with_mask: bool | str = False,
        use_crowds: bool = False,
        skip_classes: Collection[str] = (),
        ignore_values: Sequence[int] = (),
        leave_out: Collection[str] = (),
        backend_args: None = None,
        **kwargs: Any,
    ) -> None:
        check_class_names(self, kwargs.get('metainfo'))
        if backend_args:
            raise UserError(f'{type(self).__name__} reads local files only, so backend_args must be None.')
        self.with_mask = with_mask
        self.use_crowds = use_crowds
        self.skip_classes = set(skip_classes)
        self.ignore_values = tuple(ignore_values)
        self.leave_out = leave_out
        self.folders: list[DataFolder] = []
        self.image_hashes: frozenset[str] = frozenset()
        self.left_out_count = 0
        self.cat_ids: list[int | str | None] = []
        self._readers: dict[tuple[int, int], BaseDataset] = {}  # by folder and source
        self._label_files: set[Path] = set()
        kwargs.setdefault('data_prefix', {})
        super().__init__(**kwargs)

    def select_images(self) -> list[FoundImage]:
        """Return the images of this dataset, from among those that :meth:`read_folders` gives."""
        raise NotImplementedError

    def renamed_classes(self) -> dict[str, str]:
        """Return the config's name for each numbered class that the user has renamed there."""
        return {}

    def read_folders(self, folders: list[DataFolder], describer: ImageDescriber) -> list[FoundImage]:
        """Return every labelled image of some folders. A source of labels that is no longer there is skipped."""
        self.folders = folders
        images = []
        for number, folder in enumerate(folders):
            classes = self._classes_in_labels(folder)
            for source, arguments in enumerate(folder.sources):
                if source_exists(folder, arguments):
                    reader = self._build_reader(folder, arguments, classes)
                    self._readers[number, source] = reader
                    items = reader.load_data_list()
                    images += describer.describe(folder.root, number, source, arguments, items, classes)
        return images

    def label_files(self) -> list[Path]:
        """Return the files that this dataset's labels come from."""
        return sorted(path for path in self._label_files if path.is_file())

    def _classes_in_labels(self, folder: DataFolder) -> list[str]:
        """Return the class names with which a folder is read. Labels that hold names may have gained some."""
        if has_numbered_classes(folder.format):
            return folder.classes
        return list(dict.fromkeys([*folder.classes, *self._metainfo['classes'], *sorted(self.skip_classes)]))

    def _build_reader(self, folder: DataFolder, arguments: dict[str, Any], classes: list[str]) -> BaseDataset:
        reader_class = DATASETS.get(FORMATS[folder.format].dataset)
        metainfo: dict[str, Any] = dict(classes=tuple(classes))
        arguments = dict(arguments, data_root=str(folder.root), metainfo=metainfo, pipeline=[], lazy_init=True)
        if folder.mask_values:
            metainfo['mask_values'] = tuple(folder.mask_values)
            arguments['ignore_values'] = tuple(folder.ignore_values)
        if issubclass(reader_class, FolderBoxDataset):
            arguments['with_mask'] = self.with_mask
            arguments['use_crowds'] = self.use_crowds or arguments.get('use_crowds', False)
        return reader_class(**arguments)

    def load_data_list(self) -> list[Item]:
        """Return the records of the selected images, with the config's class indices."""
        images = self.select_images()
        class_maps = [self._class_map(folder) for folder in self.folders]
        if any(folder.mask_values for folder in self.folders):
            self._metainfo.setdefault('palette', default_palette(len(self._metainfo['classes'])))

        items: list[Item] = []
        label_sources = set()
        for image in images:
            item = class_maps[image.folder].apply(image.item)
            if item is not None:
                items.append(dict(item, img_id=len(items), img_hash=image.hash))
                label_sources.add((image.folder, image.label_source))
        self._label_files = {self.folders[folder].root / name for folder, name in label_sources}
        if not items:
            raise UserError(f'{self.folders[0].root}: no usable image in this split.')
        self._take_category_ids(images[0])
        self._readers = {}

        remaining = without_images(items, self.leave_out, self.folders[0].root)
        self.left_out_count = len(items) - len(remaining)
        self.image_hashes = frozenset(item['img_hash'] for item in remaining)
        return remaining

    def _class_map(self, folder: DataFolder) -> '_ClassMap':
        renamed = self.renamed_classes() if has_numbered_classes(folder.format) else {}
        names = [renamed.get(name, name) for name in self._classes_in_labels(folder)]
        return _ClassMap(folder, names, self._metainfo['classes'], self.skip_classes, self.ignore_values)

    def _take_category_ids(self, image: FoundImage) -> None:
        reader = self._readers[image.folder, image.source]
        id_of_name = dict(zip(reader.metainfo['classes'], getattr(reader, 'cat_ids', ()), strict=False))
        if id_of_name:
            self.cat_ids = [id_of_name.get(name) for name in self._metainfo['classes']]

    def filter_data(self) -> list[Item]:
        """Drop the training images without objects if ``filter_cfg`` asks for it."""
        if self.test_mode or not (self.filter_cfg or {}).get('filter_empty_gt'):
            return self.data_list
        return [item for item in self.data_list if _has_labels(item)]

    def get_cat_ids(self, idx: int) -> list[int]:
        """Return the class indices in one image, as MMEngine's class-balanced sampling needs."""
        item = self.get_data_info(idx)
        if 'gt_label' in item:
            return [item['gt_label']]
        return [instance['bbox_label'] for instance in item.get('instances', ())]

    def get_gt_labels(self) -> np.ndarray:
        """Return the label of every image of a classification dataset, as MMPreTrain's datasets do."""
        return np.array([self.get_data_info(index)['gt_label'] for index in range(len(self))])


def _has_labels(item: Item) -> bool:
    return 'instances' not in item or any(not instance['ignore_flag'] for instance in item['instances'])


class _ClassMap:
    """Converts a folder's records from the folder's class order to the config's.

    Args:
        folder: The folder.
        names: The class name of each label in its records.
        classes: The config's class names.
        skipped: The names to leave out.
        ignore_values: The mask values to ignore, besides the folder's own.
    """

    def __init__(
        self,
        folder: DataFolder,
        names: list[str],
        classes: Sequence[str],
        skipped: Collection[str],
        ignore_values: Sequence[int],
    ) -> None:
        self._folder = folder
        self._names = names
        self._classes = classes
        self._skipped = skipped
        self._label_of_name = {name: label for label, name in enumerate(classes)}
        self._mask_settings = self._settings_for_masks(ignore_values) if folder.mask_values else {}

    def apply(self, item: Item) -> Item | None:
        """Return the converted record, or ``None`` for an image whose one class is left out."""
        if 'gt_label' in item:
            label = self._label(item['gt_label'], item['img_path'])
            return None if label is None else dict(item, gt_label=label)
        converted = dict(item, **self._mask_settings)
        for key in ('instances', 'left_out'):
            if key in item:
                converted[key] = self._convert_instances(item[key], item.get('label_path', item['img_path']))
        return converted

    def _convert_instances(self, instances: list[Item], path: object) -> list[Item]:
        converted = []
        for instance in instances:
            label = self._label(instance['bbox_label'], path)
            if label is not None:
                converted.append(dict(instance, bbox_label=label))
        return converted

    def _label(self, folder_label: int, path: object) -> int | None:
        name = self._names[folder_label]
        if name in self._skipped:
            return None
        if name not in self._label_of_name:
            mismatch = class_mismatch(self._classes, self._folder.classes)
            raise UserError(f'{path}: unknown class {name!r}. {mismatch} {NEW_CLASS_REMEDY}')
        return self._label_of_name[name]

    def _settings_for_masks(self, ignore_values: Sequence[int]) -> Item:
        ignored = [*self._folder.ignore_values, *ignore_values]
        value_of_label = {}
        for folder_label, value in enumerate(self._folder.mask_values):
            label = None if value in ignored else self._label(folder_label, self._folder.root)
            if label is None:
                ignored.append(value)
            else:
                value_of_label[label] = value

        # A class that this folder lacks gets a value that its masks do not use.
        taken = {*self._folder.mask_values, *ignored}
        spare_values = (value for value in itertools.count(_LARGEST_MASK_VALUE, -1) if value not in taken)
        mask_values = []
        for label in range(len(self._classes)):
            mask_values.append(value_of_label[label] if label in value_of_label else next(spare_values))
        return dict(mask_values=tuple(mask_values), ignore_values=tuple(dict.fromkeys(ignored)))
