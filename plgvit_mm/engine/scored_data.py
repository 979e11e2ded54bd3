"""Names and identifies the data of a validation or a test, so that only scores on the same data are compared."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset

from ..config.wrappers import unwrap_datasets

_ID_LENGTH = 10


def data_root_of(dataset: BaseDataset) -> str | None:
    """Return the folder of a dataset, or of the first one inside a wrapper."""
    first = unwrap_datasets(dataset)[0]
    if getattr(first, 'folders', None):  # a dataset of an index
        return os.path.commonpath([folder.root for folder in first.folders])
    return getattr(first, 'data_root', None) or None


def dataset_name(dataset: BaseDataset) -> str:
    """Return the name of a dataset's folder, without the path that leads to it."""
    folders = getattr(unwrap_datasets(dataset)[0], 'folders', None)
    if folders:
        return ' and '.join(Path(os.path.abspath(folder.root)).name for folder in folders)
    root = data_root_of(dataset)
    return Path(os.path.abspath(root)).name if root else type(dataset).__name__


def dataset_id(dataset: BaseDataset) -> str:
    """Return a short hash of the images and their labels. It does not depend on the folder's place or on any order."""
    classes = dataset.metainfo.get('classes') or ()
    digests = []
    for index in range(len(dataset)):
        contents = json.dumps(_contents(dataset.get_data_info(index), classes), default=str)
        digests.append(hashlib.sha256(contents.encode()).digest())
    return hashlib.sha256(b''.join(sorted(digests))).hexdigest()[:_ID_LENGTH]


def _contents(item: dict[str, Any], classes: Sequence[str]) -> list[object]:
    """Return what identifies one image and its labels. No file is read."""

    def name_of(label: int) -> str:
        return classes[label] if 0 <= label < len(classes) else str(label)

    contents: list[object] = [item.get('img_hash') or _name_and_size(item.get('img_path'))]
    if item.get('seg_map_path'):
        contents.append(_name_and_size(item['seg_map_path']))
    if isinstance(item.get('gt_label'), int):
        contents.append(name_of(item['gt_label']))
    objects = []
    for instance in item.get('instances', ()):
        corners = [round(corner) for corner in instance.get('bbox', ())]
        objects.append((name_of(instance['bbox_label']), corners))
    return [*contents, sorted(objects)]


def _name_and_size(path: str | None) -> tuple[str, int] | None:
    if not path:
        return None
    size = os.path.getsize(path) if os.path.isfile(path) else 0  # It may be on remote storage.
    return os.path.basename(path), size
