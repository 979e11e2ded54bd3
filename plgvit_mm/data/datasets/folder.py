"""The base classes of the datasets that read a user's own folders.

Classes are matched by name, so the order in which a label file lists them cannot mix them up.
"""

import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset

from ...errors import UserError, abridged, class_mismatch
from ..file_index import FileIndex
from ..images import files_below, image_size
from ..index.hashes import file_hash
from ..object_masks import CroppedMask, as_rle
from ..splits.by_hash import select_by_hash
from ..splits.holdout import held_out
from ..splits.read_lists import read_image_list, read_lines
from .boxes import BoxDataset

Item = dict[str, Any]  # the record of one image or one object, with MMEngine's keys, such as img_path or bbox
NEW_CLASS_REMEDY = (
    "To take in a new class, run `plgvit init --update CONFIG`. To leave one out, add it to the dataset's skip_classes."
)


def size_or_zero(path: Path) -> tuple[int, int]:
    """Return an image's height and width, or zeros if it is missing or broken.

    A bad image does not stop the reading of a dataset, because the checks report all such files together.
    """
    try:
        return image_size(path)
    except UserError:
        return 0, 0


def _are_distinct_names(classes: object) -> bool:
    if not isinstance(classes, (list, tuple)):
        return False
    return all(isinstance(name, str) for name in classes) and len(set(classes)) == len(classes)


def check_class_names(dataset: BaseDataset, metainfo: Mapping[str, Any] | None) -> None:
    """Raise a ``UserError`` unless a dataset's ``metainfo`` gives distinct class names."""
    if not _are_distinct_names((metainfo or {}).get('classes')):
        raise UserError(f"{type(dataset).__name__} needs metainfo=dict(classes=('a', 'b')), with distinct names.")


def without_images(items: list[Item], hashes: Collection[str], root: object) -> list[Item]:
    """Return the records whose images have none of these hashes, or raise a ``UserError`` if none is left."""
    if not hashes:
        return items
    unwanted = frozenset(hashes)
    remaining = [item for item in items if _hash_of(item) not in unwanted]
    if items and not remaining:
        raise UserError(
            f'{root}: the model has been trained on all {len(items):,} images that it would be scored on, so the '
            'score would mean nothing. Score it on images that it has not seen.'
        )
    return remaining


def _hash_of(item: Item) -> str | None:
    if 'img_hash' in item:
        return item['img_hash']
    if os.path.isfile(item['img_path']):
        return file_hash(item['img_path'])
    return None  # the checks report a missing image


class FolderDataset(BaseDataset):
    """A dataset that reads a folder and selects one split's images from it. Subclasses implement :meth:`read`.

    Args:
        share: The part of the images to use, such as ``(0.0, 0.8)`` for training and ``(0.8, 1.0)`` for validation.
            It splits a dataset that has no validation images, and changes no file.
        together: Whether ``share`` keeps related images in the same split, and puts every class in both. Otherwise it
            cuts the images in the order of their names' hashes.
        lists: List files, below ``data_root``, that name the images to use.
        except_lists: List files that name the images to leave out.
        list_tail: How many parts at the end of a listed path count, if its start comes from another machine.
        flat: Whether to leave out subfolders.
        image_tag: What an image's name has that its label file's name lacks: a suffix such as ``'_leftImg8bit'``, or a
            prefix such as ``'img*'``.
        skip_missing: Whether to leave out labels whose image is missing. Otherwise the checks stop a run for them.
        skip_unlabelled: Whether to leave out images with no label file, in a format where they would be background.
        leave_out: The hashes of images to leave out, because the model has been trained on them.
        **kwargs: The arguments of MMEngine's ``BaseDataset``. ``metainfo`` must name the classes.

    Attributes:
        unlabelled: The images that were left out because they have no label file.
        left_out_count: The number of images that ``leave_out`` has removed.
    """

    def __init__(
        self,
        *,
        share: Sequence[float] = (0.0, 1.0),
        together: bool = False,
        lists: Sequence[str] = (),
        except_lists: Sequence[str] = (),
        list_tail: int | None = None,
        flat: bool = False,
        image_tag: str = '',
        skip_missing: bool = False,
        skip_unlabelled: bool = False,
        leave_out: Collection[str] = (),
        **kwargs: Any,
    ) -> None:
        if len(share) != 2 or not 0 <= share[0] < share[1] <= 1:
            raise UserError(f'share must be two increasing fractions from 0 to 1, such as (0.0, 0.8), not {share!r}.')
        check_class_names(self, kwargs.get('metainfo'))
        self.share = share
        self.together = together
        self.lists = lists
        self.except_lists = except_lists
        self.list_tail = list_tail
        self.flat = flat
        self.image_tag = image_tag
        self.skip_missing = skip_missing
        self.skip_unlabelled = skip_unlabelled
        self.leave_out = leave_out
        self.left_out_count = 0
        self.unlabelled: list[Path] = []
        kwargs.setdefault('data_prefix', dict(img=''))
        super().__init__(**kwargs)

    def read(self) -> list[Item]:
        """Return a record for every image in the folder, with the class names that the label files use."""
        raise NotImplementedError

    def labels_in(self, item: Item) -> Collection[Hashable]:
        """Return the classes in one of the records from :meth:`read`."""
        return {instance['category'] for instance in item['instances']}

    def take_share(self, items: list[Item]) -> list[Item]:
        """Return the records that belong to this dataset's split, as its arguments select them."""
        items = self._select_split(items)
        remaining = without_images(items, self.leave_out, self.data_root)
        self.left_out_count = len(items) - len(remaining)
        return remaining

    def _select_split(self, items: list[Item]) -> list[Item]:
        if self.skip_missing:
            items = [item for item in items if os.path.isfile(item['img_path'])]
        if self.lists or self.except_lists:
            items = self._select_by_lists(items)
        if tuple(self.share) == (0, 1):
            return items
        if self.together:
            return self._select_by_draw(items)
        return select_by_hash(items, self.share)

    def _select_by_lists(self, items: list[Item]) -> list[Item]:
        root = Path(self.data_root or '')
        paths = [Path(item['img_path']) for item in items]
        index = FileIndex(root, paths)

        def images_in(list_files: Sequence[str]) -> set[Path | None]:
            images: set[Path | None] = set()
            for name in list_files:
                images.update(read_image_list(root / name, index, self.list_tail).values())
            return images

        included = images_in(self.lists) if self.lists else set(paths)
        excluded = images_in(self.except_lists)
        return [item for item, path in zip(items, paths, strict=True) if path in included and path not in excluded]

    def _select_by_draw(self, items: list[Item]) -> list[Item]:
        paths = [item['img_path'] for item in items]
        labels = self._labels_to_balance(items)

        def indices_after(cut: float) -> set[int]:
            if cut == 0:
                return set(range(len(items)))
            if cut == 1:
                return set()
            return held_out(paths, labels, 1 - cut, self.data_root or '.')

        start, stop = self.share
        selected = indices_after(start) - indices_after(stop)
        return [items[index] for index in sorted(selected)]

    def _labels_to_balance(self, items: list[Item]) -> list[Collection[Hashable]]:
        """Return the classes of each image, for the draw. A subclass may skip this where it is too slow."""
        return [self.labels_in(item) for item in items]

    def pairs(self, key: str, suffixes: Collection[str], tag: str = '') -> list[tuple[Path, Path | None]]:
        """Pair each image with its label file. If ``ann_file`` is set, only the images that it lists are used.

        Args:
            key: The key of the label folder in ``data_prefix``.
            suffixes: The suffixes of the label files.
            tag: A prefix or suffix that a label file's name has and its image's name lacks.

        Returns:
            ``(image, label file)`` pairs. An image without a label file is paired with ``None``. A missing image
            gets a path that ends in ``.*``, so that the checks can report it.
        """
        image_folder = Path(self.data_prefix['img'])
        label_folder = self.data_prefix[key]
        labels = FileIndex(label_folder, files_below(label_folder, suffixes, self.flat), tag)
        image_files = [path for path in files_below(image_folder, flat=self.flat) if path not in labels.names]
        images = FileIndex(image_folder, image_files, self.image_tag)

        pairs: list[tuple[Path, Path | None]] = []
        if self.ann_file:
            for name in dict.fromkeys(read_lines(self.ann_file)):
                image = images.find(name) or image_folder / f'{name}.*'
                pairs.append((image, labels.find(name)))
            return pairs

        for label_file, name in labels.names.items():
            image = self.image_of(images, name, label_file) or image_folder / f'{name}.*'
            if image.suffix != '.*' or not self.skip_missing:
                pairs.append((image, label_file))
        paired_images = {image for image, _ in pairs}
        pairs += [(image, None) for image in images.names if image not in paired_images]
        return sorted(pairs, key=str)

    def image_of(self, images: FileIndex, name: str, label: Path) -> Path | None:
        """Return the image of the file ``label``. Its ``name`` may end in the image's suffix, as in ``p.jpg.txt``."""
        return images.find(name, suffixes=()) or images.find(name)

    def labelled_pairs(self, key: str, suffixes: Collection[str], tag: str = '') -> list[tuple[Path, Path]]:
        """Return those of :meth:`pairs` that have a label file, and record the other images in ``unlabelled``."""
        pairs = self.pairs(key, suffixes, tag)
        self.unlabelled = [image for image, label in pairs if label is None]
        if self.ann_file and self.unlabelled:
            names = abridged(image.stem for image in self.unlabelled)
            raise UserError(f'{self.ann_file}: it lists {names}, with no label file in {self.data_prefix[key]}.')
        return [(image, label) for image, label in pairs if label is not None]


def unusable_box_reason(box: Sequence[float], height: int, width: int) -> str | None:
    """Return why a box cannot be used, or ``None`` if it can.

    The reason is ``'empty'`` for a box at most one pixel wide or high, and ``'outside'`` for one wholly outside its
    image. A ``height`` of 0 means that the image's size is not known.
    """
    x1, y1, x2, y2 = box
    if min(x2 - x1, y2 - y1) <= 1:
        return 'empty'
    if height and (min(x2, y2) <= 0 or x1 >= width or y1 >= height):
        return 'outside'
    return None


class FolderBoxDataset(FolderDataset, BoxDataset):
    """A folder dataset for detection and instance segmentation.

    :meth:`read` gives each instance a ``category``, which is its class name. Boxes that cannot be used are moved from
    a record's ``instances`` to its ``left_out``, where the checks report them.

    Args:
        with_mask: Whether to keep the masks. An object without one is then ignored, as a crowd is. With
            ``'polygons'``, run-length encoded masks become polygons, which take far less memory in training.
        skip_classes: Class names in the labels to leave out. Any other unknown name is an error.
        use_crowds: Whether crowds, and Pascal VOC's difficult objects, count as ordinary objects.
        **kwargs: The arguments of :class:`FolderDataset`.
    """

    def __init__(
        self,
        *,
        with_mask: bool | str = False,
        skip_classes: Collection[str] = (),
        use_crowds: bool = False,
        **kwargs: Any,
    ) -> None:
        self.with_mask = with_mask
        self.skip_classes = skip_classes
        self.use_crowds = use_crowds
        super().__init__(**kwargs)

    def classes_in(self, items: list[Item]) -> list[str]:
        """Return the class names that occur in the records from :meth:`read`, sorted."""
        names: set[str] = set()
        for item in items:
            names.update(instance['category'] for instance in item['instances'])
        return sorted(names)

    def load_data_list(self) -> list[Item]:
        """Return this split's records in MMDetection's form, with class indices in place of names."""
        items = self.read()
        labels = self.labels
        data_list = []
        for index, item in enumerate(self.take_share(items)):
            instances = []
            left_out = []
            for annotation in item['instances']:
                name = annotation['category']
                if name in self.skip_classes:
                    continue
                if name not in labels:
                    raise UserError(
                        f'{item["label_path"]}: unknown class {name!r}. '
                        f'{class_mismatch(labels, self.classes_in(items))} {NEW_CLASS_REMEDY}'
                    )
                instance = self._to_mmdet_instance(annotation, labels[name])
                if unusable_box_reason(annotation['bbox'], item['height'], item['width']):
                    left_out.append(instance)
                else:
                    instances.append(instance)
            data_list.append(dict(item, img_id=index, instances=instances, left_out=left_out))
        return data_list

    def _to_mmdet_instance(self, annotation: Item, label: int) -> Item:
        instance = dict(bbox=annotation['bbox'], bbox_label=label, ignore_flag=annotation['ignore_flag'])
        if annotation.get('area'):
            instance['area'] = annotation['area']
        if not self.with_mask:
            return instance

        mask = annotation.get('mask')
        if self.with_mask == 'polygons' and isinstance(mask, dict):
            height, width = mask['size']
            mask = CroppedMask.decode(as_rle(mask, height, width)).polygons()
        if not mask:  # the pipeline needs a mask for every instance, so the box stands in for it
            x1, y1, x2, y2 = annotation['bbox']
            mask = [[x1, y1, x2, y1, x2, y2, x1, y2]]
            instance['ignore_flag'] = 1
        instance['mask'] = mask
        return instance
