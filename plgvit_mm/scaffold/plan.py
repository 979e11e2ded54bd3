"""The model, image size, batch and schedule that suit a surveyed set. Any of them can be given instead."""

import math
from dataclasses import dataclass

from ..errors import UserError
from .survey import Survey

TASK_OF = dict(
    faster_rcnn='detection',
    retinanet='detection',
    mask_rcnn='instances',
    upernet='segmentation',
    classifier='classification',
)
_MIN_STEPS = 3000  # fewer leave a backbone that starts from scratch far from its best
_SMALLEST_OBJECT = 16  # pixels: half of the smallest anchor


@dataclass(frozen=True)
class Plan:
    model: str
    arch: str
    image_size: int  # the long side; for a classifier, both
    batch: int
    epochs: int
    steps: int
    notes: tuple[str, ...]

    @property
    def task(self) -> str:
        return TASK_OF[self.model]


def _model(found: Survey, task: str | None) -> str:
    if found.format in ('masks', 'folders'):
        return 'upernet' if found.format == 'masks' else 'classifier'
    if task == 'instances' and not found.outlined:
        raise UserError(f'{found.root}: the labels have boxes but no outlines to learn from. Use --task detection.')
    return 'mask_rcnn' if task == 'instances' or (task is None and found.outlined > 0.5) else 'faster_rcnn'


def _image_size(found: Survey, task: str) -> int:
    """The images' own size, within what the task's usual recipe spans."""
    short, long = found.size
    if task == 'classification':
        side, low, high = short, 64, 224
    elif task == 'segmentation':
        side, low, high = long, 128, 1024
    else:
        side, low, high = max(long, round(2 * _SMALLEST_OBJECT / max(found.object_side, 1e-6))), 320, 1344
    return min(max(side, low), high)


def choose(
    found: Survey,
    task: str | None = None,
    model: str | None = None,
    arch: str = 'tiny',
    image_size: int | None = None,
    batch: int | None = None,
    epochs: int | None = None,
) -> Plan:
    detected = _model(found, task)
    model, images, notes = model or detected, found.images['train'], []
    task = TASK_OF[model]
    image_size = image_size or _image_size(found, task)
    largest = 64 if task == 'classification' else 16
    # A power of two that gives about 32 steps an epoch, and two images or more for batch statistics.
    batch = batch or min(max(2 ** int(math.log2(images / 32)), largest // 4), largest, 2 ** int(math.log2(images)))
    if task == 'segmentation' and not 2 <= batch <= images:
        raise UserError(
            f"{found.root}: UPerNet's batch norm needs a batch of 2 or more, and that many training images."
        )
    per_epoch = images // batch if task == 'segmentation' else math.ceil(images / batch)
    least = 30 if task in ('classification', 'segmentation') else 12
    epochs = epochs or min(max(math.ceil(_MIN_STEPS / per_epoch), least), 300)
    if 0 < (side := found.object_side * image_size) < _SMALLEST_OBJECT:
        notes.append(f'At this size half of the objects are under {side:.0f} pixels. Raise --image-size, or cut tiles.')
    if task == 'instances' and found.outlined < 0.95:
        notes.append(f'{1 - found.outlined:.0%} of the objects have no outline but a box. --task detection uses all.')
    return Plan(model, arch, image_size, batch, epochs, epochs * per_epoch, tuple(notes))
