"""What the datasets of users' own folders share. Classes go by name, so no file's order can permute them."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset

from ..errors import UserError, class_mismatch, some
from ..files import read_text
from .boxes import BoxDataset
from .images import files_below, image_size
from .index import FileIndex, has_tag, name_parts

Item = dict[str, Any]


def read_lines(path: str | Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def size_or_zero(path: Path) -> tuple[int, int]:
    """A missing or broken image is no reason to stop reading: the checks report all such files together."""
    try:
        return image_size(path)
    except UserError:
        return 0, 0


class OwnDataset(BaseDataset):
    """Subclasses supply :meth:`read`.

    Args:
        share: The part of the images to use, such as ``(0.0, 0.8)``, in an order fixed by their names'
            hashes. It splits a set that has no validation images, and changes no file.

    Attributes:
        unlabelled: The images that were left out because they have no label file.
    """

    def __init__(self, *, share: Sequence[float] = (0.0, 1.0), **kwargs: Any) -> None:
        if len(share) != 2 or not 0 <= share[0] < share[1] <= 1:
            raise UserError(f'share must be two rising fractions from 0 to 1, not {share!r}.')
        classes = (kwargs.get('metainfo') or {}).get('classes')
        named = isinstance(classes, (list, tuple)) and all(isinstance(name, str) for name in classes)
        if not named or len(set(classes or ())) < len(classes or ()):
            raise UserError(f"{type(self).__name__} needs metainfo=dict(classes=('a', 'b')), with distinct names.")
        self.share, self.unlabelled = share, list[Path]()
        super().__init__(**{'data_prefix': dict(img=''), **kwargs})

    def read(self) -> list[Item]:
        """Every image of the folder, with class names as the files have them."""
        raise NotImplementedError

    def take_share(self, items: list[Item]) -> list[Item]:
        """Each ``group`` of items, where they have one, is split by itself."""
        if tuple(self.share) == (0, 1):
            return items
        groups, kept = defaultdict(list), []
        for item in items:
            groups[item.get('group')].append(item)
        for group in groups.values():
            group.sort(key=lambda item: hashlib.sha256(ascii(name_parts(item['img_path'])[-1]).encode()).digest())
            # Where there are two images or more, neither side of a cut is empty.
            size = len(group)
            start, stop = (max(min(round(at * size), size - 1), 1) if 0 < at < 1 else at * size for at in self.share)
            kept += group[int(start) : int(stop)]
        return sorted(kept, key=lambda item: item['img_path'])

    def pairs(self, key: str, suffixes: Collection[str], tag: str = '') -> list[tuple[Path, Path | None]]:
        """Each image with its file below ``data_prefix[key]``: all of them, or those that ``ann_file`` lists.

        A missing image keeps its place, under a name that ends in ``.*``.
        """
        folder = Path(self.data_prefix['img'])
        labels = FileIndex(self.data_prefix[key], files_below(self.data_prefix[key], suffixes), tag)
        images = FileIndex(folder, (path for path in files_below(folder) if not (tag and has_tag(path, tag))))
        if self.ann_file:
            names = dict.fromkeys(read_lines(self.ann_file))
            return [(images.find(name) or folder / f'{name}.*', labels.find(name)) for name in names]
        found = [(images.find(name, ()) or folder / f'{name}.*', path) for path, name in labels.names.items()]
        return sorted([*found, *((path, None) for path in set(images.names) - {image for image, _ in found})], key=str)

    def labelled_pairs(self, key: str, suffixes: Collection[str], tag: str = '') -> list[tuple[Path, Path]]:
        pairs = self.pairs(key, suffixes, tag)
        self.unlabelled = [image for image, label in pairs if label is None]
        if self.ann_file and self.unlabelled:
            names = some(image.stem for image in self.unlabelled)
            raise UserError(f'{self.ann_file}: it lists {names}, with no label file in {self.data_prefix[key]}.')
        return [(image, label) for image, label in pairs if label is not None]


def box_fault(box: Sequence[float], height: int, width: int) -> str | None:
    """Why a box is of no use: ``'empty'``, which includes a point and a line, or ``'outside'`` its image."""
    x1, y1, x2, y2 = box
    if min(x2 - x1, y2 - y1) <= 1:
        return 'empty'
    return 'outside' if height and (min(x2, y2) <= 0 or x1 >= width or y1 >= height) else None


class OwnBoxDataset(OwnDataset, BoxDataset):
    """:meth:`read` gives each instance a ``category``. Boxes of no use move to the item's ``left_out``.

    Args:
        with_mask: Keep the masks. An object that has none is then ignored, as a crowd is.
        skip_classes: Names in the labels to leave out. Any other name that is no class is an error.
    """

    def __init__(self, *, with_mask: bool = False, skip_classes: Collection[str] = (), **kwargs: Any) -> None:
        self.with_mask, self.skip_classes = with_mask, skip_classes
        super().__init__(**kwargs)

    def classes_in(self, items: list[Item]) -> list[str]:
        return sorted({box['category'] for item in items for box in item['instances']})

    def _instance(self, box: Item, label: int) -> Item:
        instance = dict(bbox=box['bbox'], bbox_label=label, ignore_flag=box['ignore_flag'])
        if box.get('area'):
            instance['area'] = box['area']
        if self.with_mask:
            x1, y1, x2, y2 = box['bbox']
            instance['mask'] = box.get('mask') or [[x1, y1, x2, y1, x2, y2, x1, y2]]
            instance['ignore_flag'] |= not box.get('mask')
        return instance

    def load_data_list(self) -> list[Item]:
        items, labels, loaded = self.read(), self.labels, []
        for index, item in enumerate(self.take_share(items)):
            instances, left_out = list[Item](), list[Item]()
            for box in item['instances']:
                if box['category'] in self.skip_classes:
                    continue
                if box['category'] not in labels:
                    raise UserError(
                        f'{item["label_path"]}: unknown class {box["category"]!r}. '
                        f"{class_mismatch(labels, self.classes_in(items))} The dataset's skip_classes leaves one out."
                    )
                instance = self._instance(box, labels[box['category']])
                (left_out if box_fault(box['bbox'], item['height'], item['width']) else instances).append(instance)
            loaded.append(dict(item, img_id=index, instances=instances, left_out=left_out))
        return loaded
