"""COCO JSON as labelling tools write it, which is looser than pycocotools demands."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS
from pycocotools import mask as rle

from ..files import read_json
from .boxes import BadRecord, number, record
from .images import files_below
from .index import FileIndex, composed
from .own import Item, OwnBoxDataset, size_or_zero


def _mask(segmentation: Any, height: int, width: int) -> Any:
    """Polygons that have an area, or run lengths, or ``None``."""
    if isinstance(segmentation, Mapping):
        if height and list(segmentation['size']) != [height, width]:
            raise BadRecord(f'its mask has the height and width {segmentation["size"]}, not {[height, width]}')
        return dict(size=[height, width], counts=segmentation['counts'])
    polygons = [segmentation] if segmentation and not isinstance(segmentation[0], list) else segmentation or []
    if any(len(polygon) % 2 for polygon in polygons):
        raise BadRecord('a polygon has an odd number of coordinates')
    return [[number(value, 'a coordinate') for value in polygon] for polygon in polygons if len(polygon) >= 6] or None


def _box(entry: Mapping[str, Any], mask: Any, height: int, width: int) -> list[float]:
    box = entry.get('bbox')
    if not box and mask:
        encoded = isinstance(mask, dict) and isinstance(mask['counts'], str)
        runs = mask if encoded else rle.frPyObjects(mask, height, width)
        box = rle.toBbox(rle.merge(runs) if isinstance(runs, list) else runs).tolist()
    if not isinstance(box, list) or len(box) != 4:
        raise BadRecord(f'bbox is {box!r}, not [x, y, width, height]')
    x, y, box_width, box_height = (number(value, 'bbox') for value in box)
    return [x, y, x + box_width, y + box_height]


def _name(category: Any) -> str:
    name = '' if category['name'] is None else composed(str(category['name'])).strip()
    if not name:
        raise BadRecord(f'the one with the id {category["id"]!r} has no name')
    return name


@DATASETS.register_module()
class COCOJsonDataset(OwnBoxDataset):
    """``ann_file`` holds the labels, and ``data_prefix['img']`` the images, at any depth."""

    def classes_in(self, items: list[Item]) -> list[str]:
        """In the order of their ids. Roboflow lists the project as a parent category, which is no class."""
        used = set(super().classes_in(items))
        return list(dict.fromkeys(name for name in self._names.values() if name in used or name not in self._parents))

    def _read_images(self, entries: list[Any]) -> dict[str, Item]:
        folder = Path(self.data_prefix['img'])
        files, items = FileIndex(folder, files_below(folder)), {}
        for index, entry in enumerate(entries):
            with record(self.ann_file, f'image {index}'):
                if str(entry['id']) in items:
                    raise BadRecord(f'the id {entry["id"]!r} is repeated')
                path = files.find(entry['file_name']) or folder / entry['file_name']
                height, width = (int(number(entry.get(key) or 0, key)) for key in ('height', 'width'))
                height, width = (height, width) if height and width else size_or_zero(path)
                items[str(entry['id'])] = dict(
                    img_path=str(path), label_path=self.ann_file, height=height, width=width, instances=[]
                )
        return items

    def read(self) -> list[Item]:
        content = read_json(self.ann_file)
        with record(self.ann_file, 'not COCO labels'):
            images, entries, categories = (list(content[key]) for key in ('images', 'annotations', 'categories'))
        with record(self.ann_file, 'categories'):
            categories.sort(key=lambda category: str(category['id']).zfill(20))
            self._names = {str(category['id']): _name(category) for category in categories}
            self._parents = {c.get('supercategory') for c in categories if c.get('supercategory') != c['name']}
            if len(self._names) < len(categories):
                raise BadRecord('an id is repeated')
        items = self._read_images(images)
        for index, entry in enumerate(entries):
            with record(self.ann_file, f'annotation {index}'):
                for key, known in (('image_id', items), ('category_id', self._names)):
                    if str(entry[key]) not in known:
                        raise BadRecord(f'its {key}, {entry[key]!r}, is not listed in the file')
                item = items[str(entry['image_id'])]
                mask = _mask(entry.get('segmentation'), item['height'], item['width'])
                box = dict(
                    bbox=_box(entry, mask, item['height'], item['width']),
                    category=self._names[str(entry['category_id'])],
                    ignore_flag=int(int(entry.get('iscrowd') or 0) != 0),
                    area=number(entry.get('area') or 0, 'area'),
                    mask=mask,
                )
                item['instances'].append(box)
        return list(items.values())
