"""The model, image size, batch and schedule that suit a surveyed set. Any of them can be given instead."""

import math

from ..data.facts import Survey
from ..errors import UserError
from ..tasks import BY_NAME, TASK_OF, task_for_labels
from ..tasks.base import Plan

_MIN_STEPS = 3000  # fewer leave a backbone that starts from scratch far from its best
_MOST_REPEATS = 16


def default_model(survey: Survey, task: str | None) -> str:
    """Return the first model of the task, or of the task that suits the labels."""
    kind = BY_NAME[task] if task else task_for_labels(survey)
    return next(iter(kind.models))


def choose(
    found: Survey,
    model: str,
    arch: str = 'tiny',
    image_size: int | None = None,
    batch: int | None = None,
    epochs: int | None = None,
    weights: str | None = None,
    tile: int | None = None,
) -> Plan:
    """``tile`` is a tile's side in the image's own pixels, or 0 for whole images."""
    kind = BY_NAME[TASK_OF[model]]
    nano = arch == 'nano'
    if tile is None and not image_size:
        tile = kind.tile_size(found, nano)
    image_size = image_size or tile or kind.image_size(found, nano)
    repeats = min(math.ceil(found.size[0] * found.size[1] / tile**2), _MOST_REPEATS) if tile else 1
    samples, (least, most) = found.images['train'] * repeats, kind.batches
    short = image_size if tile else image_size * found.size[0] // found.size[1]
    crop = min(256 if nano else 512, max(32, short // 32 * 32))
    # A power of two that gives 32 steps an epoch or more (64 for Nano), and two images or more for batch statistics.
    fitting = 2 ** int(math.log2(samples / (64 if nano else 32)))
    batch = batch or min(max(fitting, least), most, 2 ** int(math.log2(samples)))
    if kind.whole_batches and not 2 <= batch <= samples:
        raise UserError(
            f"{found.root}: the segmenter's batch norm needs a batch of 2 or more, and that many training images."
        )
    per_epoch = samples // batch if kind.whole_batches else math.ceil(samples / batch)
    epochs = epochs or min(max(math.ceil(_MIN_STEPS / per_epoch), kind.least_epochs), 300)
    notes = tuple(kind.notes(found, image_size * found.size[1] // tile if tile else image_size))
    return Plan(model, arch, image_size, batch, epochs, epochs * per_epoch, notes, weights, crop, tile or None, repeats)
