"""Keeps track of the images that a model has been trained on, so that it is never scored on them."""

import copy
from collections.abc import Collection
from typing import Any

from mmengine.config import ConfigDict
from mmengine.registry import DATASETS

from ..config.wrappers import unwrap_datasets
from ..data.datasets.by_name import ByNameDataset
from ..data.datasets.folder import FolderDataset


def hashes_of(dataset: Any) -> frozenset[str]:
    """Return the hashes of a built dataset's images. A dataset of a config without an index has none."""
    hashes: set[str] = set()
    for inner in unwrap_datasets(dataset):
        if isinstance(inner, ByNameDataset):
            hashes.update(inner.image_hashes)
    return frozenset(hashes)


def count_left_out(dataset: Any) -> int:
    """Return how many images a built dataset has left out because the model was trained on them."""
    return sum(getattr(inner, 'left_out_count', 0) for inner in unwrap_datasets(dataset))


def leaving_out(loader: Any, hashes: Collection[str]) -> Any:
    """Return the config of a data loader whose datasets leave these images out. The given config is not changed.

    Upstream's datasets stay as they are, because their metrics may read the whole label file by themselves.
    """
    if not hashes or not isinstance(loader, dict) or not isinstance(loader.get('dataset'), dict):
        return loader
    loader = ConfigDict(copy.deepcopy(loader))
    for dataset in unwrap_datasets(loader['dataset']):
        dataset_class = dataset['type']
        if isinstance(dataset_class, str):
            dataset_class = DATASETS.get(dataset_class)
        if isinstance(dataset_class, type) and issubclass(dataset_class, (ByNameDataset, FolderDataset)):
            dataset['leave_out'] = frozenset(hashes)
    return loader
