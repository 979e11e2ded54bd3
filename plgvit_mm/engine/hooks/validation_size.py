"""Estimates what a validation costs, and shortens one by tiles that would eat a time budget."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from mmengine.dataset import BaseDataset, ConcatDataset

from ...config.loading import evaluators_of
from ...data import tile_grid
from ...data.datasets.folder import size_or_zero
from ...log import log_to_console

if TYPE_CHECKING:
    from ..runner import PLGViTRunner

_SAMPLED_FOR_SIZE = 8  # images
_MIN_IMAGES = 8  # with fewer, the score threshold would be too uncertain


def validation_steps(runner: 'PLGViTRunner') -> float:
    """Estimate the cost of one validation in training steps. A forward pass is a third of a step."""
    if not runner.val_loop:
        return 0.0
    dataset = runner.val_dataloader.dataset
    tiles_per_image = 1.0
    tile_size = runner.cfg.get('tile_size')
    if tile_size:
        tile_counts = []
        for index in range(0, len(dataset), len(dataset) // _SAMPLED_FOR_SIZE + 1):
            image_size = size_or_zero(Path(dataset.get_data_info(index)['img_path']))
            tile_counts.append(math.prod(len(tile_grid.starts(length, tile_size)) for length in image_size))
        tiles_per_image = float(np.mean(tile_counts))
    return len(dataset) * tiles_per_image / runner.plan.total / 3


def _can_score_a_part(runner: 'PLGViTRunner') -> bool:
    dataset = runner.val_dataloader.dataset
    # A metric with a label file of its own would count the other images' objects as missed.
    has_label_file = any(metric.get('ann_file') for metric in evaluators_of(runner.cfg, 'val'))
    return isinstance(dataset, BaseDataset) and not isinstance(dataset, ConcatDataset) and not has_label_file


def shorten_validation(runner: 'PLGViTRunner', share: float) -> None:
    """Make every validation by tiles use only this share of its images, taken evenly from the whole split."""
    if not runner.val_loop or not runner.cfg.get('tile_size') or not _can_score_a_part(runner):
        return
    dataset = runner.val_dataloader.dataset
    count = max(int(share * len(dataset)), _MIN_IMAGES)
    if count >= len(dataset):
        return
    indices = np.linspace(0, len(dataset) - 1, count).round().astype(int).tolist()
    loader_cfg = dict(runner.cfg.val_dataloader, dataset=dataset.get_subset(indices))
    runner.val_loop.dataloader = runner.build_dataloader(loader_cfg, seed=runner.seed)
    log_to_console(
        f'To keep to the time, validation uses {count:,} of its {len(dataset):,} images. `plgvit test` uses them all.'
    )
