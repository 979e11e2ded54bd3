"""Draws training samples as the model gets them: resized, augmented and with their labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..pictures import contact_sheet
from .task import Task

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset


def sample_sheet(dataset: 'BaseDataset', classes: Sequence[str], count: int = 12, *, task: Task) -> np.ndarray:
    """Return one BGR picture that shows up to ``count`` samples, taken evenly from the whole dataset."""
    indices = np.linspace(0, len(dataset) - 1, min(count, len(dataset))).round().astype(int)
    random_state = np.random.get_state()
    np.random.seed(0)  # the augmentations draw from NumPy's global generator
    pictures = []
    for index in indices.tolist():
        item = dataset[index]
        image = item['inputs'].permute(1, 2, 0).numpy()
        image = image.clip(0, 255).astype(np.uint8)
        pictures.append(task.paint_labels(image, item['data_samples'], classes).bgr())
    np.random.set_state(random_state)
    return contact_sheet(pictures)
