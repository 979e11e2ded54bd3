"""A dataset that stays in the GPU's memory, because data loaders are too slow to keep a GPU busy with a small model."""

import logging
import os
from functools import partial
from typing import Any

import cv2
import torch
from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.registry import DATASETS
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..data.datasets.unlabelled import ImageFolderDataset
from ..errors import UserError

_READ_BATCH_SIZE = 64


def _resize_to_square(sample: dict[str, Any], side: int) -> tuple[Tensor, float]:
    """Return the image as a square of RGB bytes, and its true aspect ratio."""
    height, width = sample['img_shape']
    interpolation = cv2.INTER_AREA if min(height, width) >= side else cv2.INTER_LINEAR
    square = cv2.resize(sample['img'], (side, side), interpolation=interpolation)
    bgr = torch.from_numpy(square).permute(2, 0, 1)
    return bgr.flip(0), width / height


def _check_gpu_memory(data_root: str, needed_bytes: int) -> None:
    free_bytes = torch.cuda.mem_get_info()[0]
    if needed_bytes > free_bytes / 2:
        raise UserError(
            f'{data_root}: the images need {needed_bytes / 1e9:.1f} GB, but may use only half of the '
            f'{free_bytes / 1e9:.1f} GB that are free on the GPU. Choose fewer with --only, or leave out --in-memory.'
        )


@DATASETS.register_module()
class ResidentImages(Dataset[dict[str, Tensor]]):
    """Hold each image on the training device as a square of RGB bytes, with its true aspect ratio.

    Args:
        data_root: A folder of images, at any depth.
        side: The side of the squares, in pixels.
        workers: The largest number of processes that read the images. They are read only once.
        ann_file: A text file that lists the images to use.
    """

    def __init__(self, data_root: str, side: int = 288, workers: int = 8, ann_file: str = '') -> None:
        pipeline = [partial(_resize_to_square, side=side)]
        images = ImageFolderDataset(data_root=data_root, ann_file=ann_file, pipeline=pipeline)
        device = torch.device(get_device())
        num_bytes = len(images) * 3 * side**2
        if device.type == 'cuda':
            _check_gpu_memory(data_root, num_bytes)
        print_log(f'The {len(images):,} images take {num_bytes / 1e9:.2f} GB on {device}.', 'current', logging.WARNING)

        self.pixels = torch.empty(len(images), 3, side, side, dtype=torch.uint8, device=device)
        self.aspect_ratios = torch.empty(len(images), device=device)
        num_workers = min(workers, os.cpu_count() or 1)
        loader: DataLoader[Any] = DataLoader(images, _READ_BATCH_SIZE, num_workers=num_workers)
        start = 0
        for squares, aspect_ratios in loader:
            stop = start + len(squares)
            self.pixels[start:stop].copy_(squares)
            self.aspect_ratios[start:stop].copy_(aspect_ratios)
            start = stop

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return dict(inputs=self.pixels[index], data_samples=self.aspect_ratios[index])
