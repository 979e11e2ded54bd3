"""CreateML's JSON: a list of images, each with boxes whose ``x`` and ``y`` are their centre, in pixels.

Roboflow and RectLabel write one file for many images. LabelImg writes one file for each image.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from ...files import read_json
from ..datasets.boxes import label_error_context, parse_number
from ..datasets.folder import FolderBoxDataset, Item
from ..discovery.dataset_files import DatasetFiles, Layout
from ..discovery.pairing import by_folder, paired_layout
from .base import BOX_TASKS, Format
from .common import class_name, is_missing, new_item, peek_ascii
from .listed_images import ImageLookup, Listing, layout_of_listings, without_repeats

_START = re.compile(rb'[^\w{]*\[\s*\{')
_IMAGE_KEY = re.compile(rb'"image(filename)?"\s*:\s*"')
_BOXES_KEY = re.compile(rb'"annotations?"\s*:\s*\[')
_LABEL_STUDIO_KEY = re.compile(rb'"(result|data)"\s*:')


def _is_createml(path: Path) -> bool:
    """Return whether a JSON file starts like a CreateML file."""
    start = peek_ascii(path, 2**14)
    if not _START.match(start) or _LABEL_STUDIO_KEY.search(start):
        return False
    return bool(_BOXES_KEY.search(start) and (_IMAGE_KEY.search(start) or b'"coordinates"' in start))


def _entries_by_name(path: Path) -> list[tuple[str, Mapping[str, Any]]]:
    """Return the name and the entry of each image in a file."""
    named = []
    with label_error_context(path, 'the top level'):
        entries = list(read_json(path))
    for index, entry in enumerate(entries):
        with label_error_context(path, f'image {index}'):
            named.append((str(entry.get('imagefilename') or entry['image']), entry))
    return named


def _read_item(image: Path, label_file: Path, entry: Mapping[str, Any]) -> Item:
    """Read the boxes of one image."""
    item = new_item(image, label_file)
    with label_error_context(label_file, image.name):
        boxes = entry['annotation'] if 'annotation' in entry else entry['annotations']
        for box in boxes or ():
            x, y, width, height = (parse_number(box['coordinates'][key], key) for key in ('x', 'y', 'width', 'height'))
            corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            item['instances'].append(dict(bbox=corners, category=class_name(box['label']), ignore_flag=0))
    return item


@DATASETS.register_module()
class CreateMLDataset(FolderBoxDataset):
    """A dataset of CreateML labels, for the images below ``data_prefix['img']``.

    The labels are in ``ann_file``, or else in one file for each image in ``data_prefix['labels']``.
    """

    def read(self) -> list[Item]:
        """Read every labelled image."""
        items = []
        if 'labels' in self.data_prefix:
            for image, label_file in self.labelled_pairs('labels', {'.json'}):
                if not is_missing(image) or _is_createml(label_file):
                    items += [_read_item(image, label_file, entry) for _, entry in _entries_by_name(label_file)]
        else:
            images = ImageLookup(self.data_prefix['img'])
            for name, entry in _entries_by_name(Path(self.ann_file)):
                items.append(_read_item(images.path_of(name), Path(self.ann_file), entry))
        return without_repeats(items)


class CreateML(Format):
    """The CreateML format."""

    name = 'createml'
    title = 'CreateML JSON'
    dataset = 'CreateMLDataset'
    tasks = BOX_TASKS
    sorts_classes = True

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Find the CreateML files, and pair them with their images."""
        listings = []
        for path in data_files.label_files({'.json'}):
            if _is_createml(path):
                listings.append(Listing(path, [name for name, _ in _entries_by_name(path)]))
        if len(listings) > 1 and all(len(listing.names) == 1 for listing in listings):
            label_files = [listing.path for listing in listings]
            layout = paired_layout(data_files, self.name, by_folder(data_files, label_files))
            if layout:
                return layout
        return layout_of_listings(data_files, self.name, listings)


FORMAT = CreateML()
