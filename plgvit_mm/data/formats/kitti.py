"""KITTI's object labels: one text file per image, and one line per object.

A line has the class name, three numbers, the box in pixels, and seven numbers about the 3D pose.
"""

import re
from pathlib import Path

from mmengine.registry import DATASETS

from ...files import read_text
from ..datasets.boxes import label_error_context, parse_number
from ..datasets.folder import FolderBoxDataset, Item, size_or_zero
from ..discovery.dataset_files import DatasetFiles, Layout, peek
from ..discovery.pairing import by_folder, paired_layout
from .base import BOX_TASKS, Format

_LABEL_LINE = re.compile(rb'\W*[A-Za-z][\w-]*([ \t]+-?[\d.]+(e[-+]?\d+)?){14}')  # a name and 14 numbers
_BOX_COLUMNS = (4, 5, 6, 7)


def _read_item(image: Path, label_file: Path) -> Item:
    """Read the labels of one image."""
    height, width = size_or_zero(image)
    instances = []
    unlabelled_regions = []
    for line_number, line in enumerate(read_text(label_file).splitlines(), 1):
        fields = line.split()
        if not fields:
            continue
        with label_error_context(label_file, f'line {line_number}'):
            box = [parse_number(fields[column], 'a corner') for column in _BOX_COLUMNS]
        if fields[0] == 'DontCare':
            unlabelled_regions.append(box)
        else:
            instances.append(dict(bbox=box, category=fields[0], ignore_flag=0))
    return dict(
        img_path=str(image),
        label_path=str(label_file),
        height=height,
        width=width,
        instances=instances,
        unlabelled_regions=unlabelled_regions,
    )


@DATASETS.register_module()
class KITTIFolderDataset(FolderBoxDataset):
    """A dataset of KITTI text files. ``data_prefix`` names the folders ``img`` and ``labels``."""

    def read(self) -> list[Item]:
        """Read every image that has a label file."""
        pairs = self.labelled_pairs('labels', {'.txt'})
        return [_read_item(image, label_file) for image, label_file in pairs]

    def load_data_list(self) -> list[Item]:
        """Return the records, in which a DontCare region is an ignored box of every class, as KITTI scores it."""
        items = super().load_data_list()
        for item in items:
            for box in item.pop('unlabelled_regions'):
                for label in self.labels.values():
                    item['instances'].append(dict(bbox=box, bbox_label=label, ignore_flag=1))
        return items


class Kitti(Format):
    """The KITTI format."""

    name = 'kitti'
    title = 'KITTI text'
    dataset = 'KITTIFolderDataset'
    tasks = BOX_TASKS
    sorts_classes = True

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Find the text files that start with a KITTI label, and pair them with their images."""
        label_files = [path for path in data_files.label_files({'.txt'}) if _LABEL_LINE.match(peek(path, 400))]
        if not label_files:
            return None
        return paired_layout(data_files, self.name, by_folder(data_files, label_files))


FORMAT = Kitti()
