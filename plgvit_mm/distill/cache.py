"""A cache of the teacher's features. On a CPU the teacher costs more than the student, so this saves most of the time.

A cache is a folder of views. A view is a square crop of an image, stored with the teacher's features of it. Training
takes a different part of a view each time, at a different scale, and resamples the features to match.
"""

import hashlib
import json
import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import barrier, is_main_process
from mmengine.logging import print_log
from mmengine.registry import DATASETS
from numpy.lib.format import open_memmap
from torch import Tensor
from torch.utils.data import Dataset
from tqdm import tqdm

from ..data.datasets.unlabelled import ImageFolderDataset
from ..errors import UserError
from ..files import read_json, write_text
from .augment import change_colours, crop_and_resize
from .teacher import STRIDE, Teacher, check_image_size

_INDEX_FILE = 'cache.json'
_PIXELS_FILE = 'pixels.npy'
_FEATURES_FILE = 'features.npy'
_BATCH_SIZE = 16
_BATCHES_BETWEEN_SAVES = 32


def _make_view(images: ImageFolderDataset, view_index: int, side: int) -> Tensor:
    """Return a crop as RGB bytes. It depends only on its index, so an interrupted cache can be continued."""
    from torchvision.transforms import RandomResizedCrop

    epoch, position = divmod(view_index, len(images))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(epoch)
        image_index = int(torch.randperm(len(images))[position])
        torch.manual_seed(view_index)
        bgr = torch.from_numpy(images[image_index]['img']).permute(2, 0, 1)
        crop = RandomResizedCrop(side, scale=(0.3, 1.0), antialias=True)
        return crop(bgr.flip(0))


def _hash_of_names(images: ImageFolderDataset) -> str:
    names = []
    for index in range(len(images)):
        path = Path(images.get_data_info(index)['img_path'])
        names.append(str(path.relative_to(images.data_root)))
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()


def _check_disk_space(folder: Path, needed_bytes: int) -> None:
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise UserError(
            f'{folder}: the cache needs {needed_bytes / 1e9:.1f} GB, and the disk has {free_bytes / 1e9:.1f} GB. '
            'Lower --views, or put --cache on another disk.'
        )


def write_cache(folder: Path, images: ImageFolderDataset, teacher_cfg: dict[str, Any], views: int, side: int) -> None:
    """Write a cache, or finish one that was interrupted. A complete cache is left as it is.

    Args:
        folder: The cache's folder.
        images: The images to crop.
        teacher_cfg: The arguments of :class:`Teacher`.
        views: The number of views to store.
        side: The side of each view, in pixels.
    """
    settings = dict(teacher=dict(teacher_cfg), views=views, side=side, images=len(images), names=_hash_of_names(images))
    views_done = 0
    if (folder / _INDEX_FILE).exists():
        saved_index = read_json(folder / _INDEX_FILE)
        if saved_index['settings'] != settings:
            raise UserError(f'{folder}: this cache has other images or settings. Delete it, or give another --cache.')
        views_done = saved_index['done']
    if views_done == views:
        return

    teacher = Teacher(**teacher_cfg)
    feature_side = side // STRIDE
    num_channels = sum(teacher.stacked_channels)
    bytes_per_view = 3 * side**2 + 2 * feature_side**2 * num_channels
    folder.mkdir(parents=True, exist_ok=True)
    _check_disk_space(folder, (views - views_done) * bytes_per_view)
    gigabytes = views * bytes_per_view / 1e9
    print_log(f'The cache of {views:,} views takes {gigabytes:.2f} GB in {folder}.', 'current', logging.WARNING)

    mode = 'r+' if views_done else 'w+'
    pixels = open_memmap(folder / _PIXELS_FILE, mode, np.uint8, (views, 3, side, side))
    features = open_memmap(folder / _FEATURES_FILE, mode, np.float16, (views, feature_side, feature_side, num_channels))
    starts = range(views_done, views, _BATCH_SIZE)
    for start in tqdm(starts, 'Teacher', unit_scale=_BATCH_SIZE, unit='view', disable=None):
        stop = min(start + _BATCH_SIZE, views)
        batch = torch.stack([_make_view(images, view_index, side) for view_index in range(start, stop)])
        pixels[start:stop] = batch.numpy()
        features[start:stop] = teacher.stacked_features(batch).half().cpu().numpy()

        batches_done = stop // _BATCH_SIZE
        if stop == views or batches_done % _BATCHES_BETWEEN_SAVES == 0:
            pixels.flush()
            features.flush()
            index = dict(settings=settings, done=stop, revision=teacher.revision, channels=teacher.stacked_channels)
            write_text(folder / _INDEX_FILE, json.dumps(index))


def _random_rectangle() -> tuple[Tensor, Tensor]:
    """Draw the size and the centre of a crop, as :func:`crop_and_resize` takes them. Half are mirrored."""
    scale = torch.empty(1).uniform_(0.55, 1.05)
    stretch = torch.empty(1, 2).uniform_(0.9, 1.1)
    size = (scale * stretch).clamp(max=1)
    centre = (1 - size) * torch.empty(1, 2).uniform_(-1, 1)
    if torch.rand(()) >= 0.5:
        size[0, 0] *= -1
    return size, centre


def _mild_random_colours(image: Tensor) -> Tensor:
    """Change the saturation, contrast, brightness and white balance of a batch of one image."""
    saturation, contrast, brightness = torch.empty(3, 1, 1, 1).uniform_(0.75, 1.25)
    gain = brightness * torch.empty(1, 3, 1).uniform_(0.95, 1.05)
    return change_colours(image, saturation, contrast, gain, tint=0.0)


@DATASETS.register_module()
class CachedViews(Dataset[dict[str, Tensor]]):
    """Give random crops with the teacher's features of them. The cache is written first if it is not complete.

    Args:
        data_root: A folder of images, at any depth.
        cache: The cache's folder. With several machines, all of them must be able to read it.
        teacher: The arguments of :class:`Teacher`.
        views: The number of views to cache. Every image gets one view before any image gets two.
        crop: The side of the crops, in pixels. The side of a view is 1.5 times this.
        ann_file: A text file that lists the images to use.

    Attributes:
        index: The cache's ``settings``, the teacher's ``revision``, and the ``channels`` of each feature map.
    """

    def __init__(
        self, data_root: str, cache: str, teacher: dict[str, Any], views: int, crop: int = 128, ann_file: str = ''
    ) -> None:
        check_image_size(crop)
        self.crop = crop
        folder = Path(cache).expanduser()
        if is_main_process():
            images = ImageFolderDataset(data_root=data_root, ann_file=ann_file)
            write_cache(folder, images, teacher, views, side=crop * 3 // 2)
        barrier()
        self.index = read_json(folder / _INDEX_FILE)
        self.pixels = np.load(folder / _PIXELS_FILE, mmap_mode='c')
        self.features = np.load(folder / _FEATURES_FILE, mmap_mode='c')

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        image = torch.from_numpy(self.pixels[index])
        features = torch.from_numpy(self.features[index]).permute(2, 0, 1)
        size, centre = _random_rectangle()
        image = crop_and_resize(image[None], size, centre, self.crop)
        features = crop_and_resize(features[None], size, centre, self.crop // STRIDE)
        image = _mild_random_colours(image)
        return dict(inputs=image[0], data_samples=features[0])
