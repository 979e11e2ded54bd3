"""YOLO text: a line an object, with its class's number, then a box or a polygon in fractions of the image."""

import re
from pathlib import Path

from mmengine.registry import DATASETS

from ..errors import UserError
from ..files import read_text
from .boxes import BadRecord, number, record
from .own import Item, OwnBoxDataset, size_or_zero


def looks_like_labels(path: Path) -> bool:
    with path.open('rb') as stream:
        return re.match(rb'\W*\d[\d.]*([ \t]+[-+.\deE]+){4}', stream.read(400)) is not None


def _instance(fields: list[str], height: int, width: int) -> Item:
    label, *values = (number(field, 'a value') for field in fields)
    if label < 0 or not label.is_integer():
        raise BadRecord(f'the class is {fields[0]}, not a number from 0')
    if len(values) < 4 or len(values) % 2:
        raise BadRecord(f'it has {len(values)} numbers after the class. A box has 4, and a polygon 2 for each point')
    if max(map(abs, values)) > 2:
        raise BadRecord(f'{max(values, key=abs):g} is not a fraction of the image, as YOLO coordinates are')
    points = [value * side for value, side in zip(values, (width, height) * (len(values) // 2), strict=True)]
    xs, ys = points[::2], points[1::2]
    if len(values) > 4:
        return dict(bbox=[min(xs), min(ys), max(xs), max(ys)], mask=[points], number=int(label), ignore_flag=0)
    box = [xs[0] - xs[1] / 2, ys[0] - ys[1] / 2, xs[0] + xs[1] / 2, ys[0] + ys[1] / 2]
    return dict(bbox=box, number=int(label), ignore_flag=0)


@DATASETS.register_module()
class YOLOFolderDataset(OwnBoxDataset):
    """``data_prefix`` has the folders ``img`` and ``labels``. ``ann_file`` may list the images to use.

    The numbers in the files index the config's classes. An image with no file has no objects, as in YOLO.
    """

    def _item(self, image: Path, path: Path | None) -> Item:
        (height, width), instances = size_or_zero(image), []
        classes = self._metainfo['classes']
        for line, text in enumerate(read_text(path).splitlines() if path else (), 1):
            if text.strip():
                with record(path, f'line {line}'):
                    box = _instance(text.split(), height, width)
                    if classes and box['number'] >= len(classes):
                        raise BadRecord(f'the class is {box["number"]}, but the named ones are 0 to {len(classes) - 1}')
                instances.append(dict(box, category=classes[box['number']] if classes else str(box['number'])))
        return dict(img_path=str(image), label_path=str(path), height=height, width=width, instances=instances)

    def read(self) -> list[Item]:
        pairs = self.pairs('labels', {'.txt'})
        # A text file with no image is a class list or a note, unless it holds labels.
        pairs = [(i, t) for i, t in pairs if self.ann_file or i.suffix != '.*' or (t and looks_like_labels(t))]
        if pairs and not any(path for _, path in pairs):
            raise UserError(f'{self.data_prefix["labels"]}: no label file for any of the {len(pairs):,} images.')
        return [self._item(image, path) for image, path in pairs]

    def classes_in(self, items: list[Item]) -> list[str]:
        highest = max((box['number'] for item in items for box in item['instances']), default=-1)
        if highest >= 100_000:
            raise UserError(f'{self.data_prefix["labels"]}: the class number {highest} is over the limit of 99,999.')
        return list(self._metainfo['classes']) or [str(label) for label in range(highest + 1)]
