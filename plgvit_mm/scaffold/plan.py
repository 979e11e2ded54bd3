"""Chooses the model, the image size, the batch size and the number of epochs that suit a dataset."""

import math

from .. import zoo
from ..data.discovery.stats import DatasetStats
from ..errors import UserError
from ..tasks import BY_NAME, task_for_labels
from ..tasks.base import Plan
from ..tasks.task import Task
from .mirroring import choose_mirroring
from .start import Start

_MIN_STEPS = 3000  # a shorter run scores lower if it starts from scratch, or if the images are not everyday photos
_MAX_EPOCHS = 300
_MAX_REPEATS = 16
_STRIDE = 32  # of the backbone's last feature map


def task_of_model(model: str) -> Task:
    """Return the task of one of ``init``'s models."""
    return BY_NAME[zoo.MODELS[model].task]


def default_model(stats: DatasetStats, task_name: str | None) -> str:
    """Return the default model of the named task, or else of the task that suits the labels."""
    if task_name is None:
        task_name = task_for_labels(stats).name
    return zoo.models_for(task_name)[0]


def choose_plan(
    stats: DatasetStats,
    model: str,
    start: Start,
    *,
    image_size: int | None = None,
    tile: int | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    mirror: str | None = None,
) -> Plan:
    """Choose each setting that the user left as ``None``.

    Args:
        stats: The statistics of the dataset.
        model: One of ``zoo.MODELS``.
        start: The backbone and its starting weights.
        image_size: The long side to which an image or a tile is resized.
        tile: The side of a tile in the pixels of the original image, or 0 for whole images.
        batch_size: The number of images in one optimiser step.
        epochs: The number of epochs.
        mirror: ``'yes'`` or ``'no'``: whether training also uses mirrored images.
    """
    task = task_of_model(model)
    lightweight = zoo.SIZES[start.size].lightweight
    short_side, long_side = stats.size

    if tile is None and image_size is None:
        tile = task.tile_size(stats, lightweight)
    if image_size is None and tile:
        image_size = task.tile_input_size(stats, tile, lightweight)
    if image_size is None:
        image_size = task.image_size(stats, lightweight)

    if tile:
        # A sample is one random tile, so an epoch repeats each image until its tiles about cover it.
        repeats = min(math.ceil(short_side * long_side / tile**2), _MAX_REPEATS)
        input_short_side = image_size
        resized_long_side = image_size * long_side // tile
    else:
        repeats = 1
        input_short_side = image_size * short_side // long_side
        resized_long_side = image_size
    samples = stats.images['train'] * repeats

    if batch_size is None:
        batch_size = _default_batch_size(task, samples, lightweight)
    steps_per_epoch = _steps_per_epoch(stats, task, samples, batch_size)
    if epochs is None:
        epochs = math.ceil(_MIN_STEPS / steps_per_epoch)
        epochs = min(max(epochs, task.least_epochs), _MAX_EPOCHS)

    use_mirror, mirroring = choose_mirroring(stats, mirror)
    return Plan(
        model=model,
        arch=start.size,
        image_size=image_size,
        batch=batch_size,
        epochs=epochs,
        steps=epochs * steps_per_epoch,
        notes=tuple(task.notes(stats, resized_long_side)),
        weights=start.weights,
        crop=_crop_size(input_short_side, lightweight),
        tile=tile or None,
        repeats=repeats,
        mirror=use_mirror,
        mirroring=mirroring,
    )


def _power_of_two_below(number: float) -> int:
    return 2 ** int(math.log2(max(number, 1)))


def _default_batch_size(task: Task, samples: int, lightweight: bool) -> int:
    """Return a power of two that leaves enough steps in an epoch, within the task's range and the dataset's size."""
    min_steps_per_epoch = 64 if lightweight else 32
    smallest, largest = task.batches
    batch_size = max(_power_of_two_below(samples / min_steps_per_epoch), smallest)
    return min(batch_size, largest, _power_of_two_below(samples))


def _steps_per_epoch(stats: DatasetStats, task: Task, samples: int, batch_size: int) -> int:
    if not task.whole_batches:
        return math.ceil(samples / batch_size)
    if not 2 <= batch_size <= samples:
        raise UserError(
            f"{stats.root}: the segmenter's batch norm needs a batch of 2 or more, and that many training images."
        )
    return samples // batch_size  # the last, incomplete batch is dropped


def _crop_size(short_side: int, lightweight: bool) -> int:
    """Return the side of a segmenter's training crops: a multiple of the stride that fits in a typical image."""
    largest = 256 if lightweight else 512
    fitting = max(short_side // _STRIDE, 1) * _STRIDE
    return min(fitting, largest)
