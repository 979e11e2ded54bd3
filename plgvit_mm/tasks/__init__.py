"""The tasks: detection, instance segmentation, semantic segmentation and classification.

A config names its task in the top-level key ``task``, and checkpoints and exported files keep that name.
Importing this package does not import PyTorch, because exported models use it too.
"""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..errors import UserError
from .classification import ClassificationTask
from .detection import DetectionTask, InstanceTask
from .segmentation import SegmentationTask
from .task import Task

if TYPE_CHECKING:
    from mmengine.config import Config

    from ..data.discovery.stats import DatasetStats

# The table of tasks. A new task needs one entry here.
BY_NAME: dict[str, Task] = {
    task.name: task for task in (DetectionTask(), InstanceTask(), SegmentationTask(), ClassificationTask())
}

# The values of ``default_scope`` that have a task.
TASKS = frozenset(task.scope for task in BY_NAME.values())


def _task_names_by_model() -> dict[str, str]:
    task_names = {}
    for task in BY_NAME.values():
        for model in task.models:
            task_names[model] = task.name
    return task_names


# The name of the task for each model that ``plgvit init`` offers.
TASK_OF = _task_names_by_model()


def _predicts_masks(settings: object) -> bool:
    """Return whether the config of an MMDetection model, or of any of its parts, has a head that predicts masks."""
    if not isinstance(settings, Mapping):
        return False
    if settings.get('mask_head') or settings.get('panoptic_head'):
        return True
    if 'RTMDetIns' in str(settings.get('type')):  # its box head predicts the masks too
        return True
    return any(_predicts_masks(part) for part in settings.values())


def _task_from_model(cfg: 'Config') -> Task:
    """Work out the task of a config that does not name one, such as a config of upstream or of an earlier release."""
    scope = cfg.get('default_scope')
    if scope == 'mmdet':
        return BY_NAME['instances' if _predicts_masks(cfg.get('model')) else 'detection']
    if scope == 'mmseg':
        return BY_NAME['segmentation']
    if scope == 'mmpretrain':
        return BY_NAME['classification']
    raise UserError(f'{cfg.filename}: default_scope must be one of {", ".join(sorted(TASKS))}.')


def task_for(cfg: 'Config') -> Task:
    """Return the task that a config names in its key ``task``. If it names none, the model decides."""
    name = cfg.get('task')
    scope = cfg.get('default_scope')
    possible_names = [task.name for task in BY_NAME.values() if task.scope == scope]
    if name in possible_names:
        return BY_NAME[name]

    task = _task_from_model(cfg)
    if name is not None:
        # This is not an error, because a stored config or checkpoint may use a variable of this name for anything.
        warnings.warn(
            f'{cfg.filename}: task={name!r} is ignored. With default_scope={scope!r}, the task must be '
            f'{" or ".join(possible_names)}. The model is used for the task {task.name!r}.',
            stacklevel=1,
        )
    return task


def task_for_labels(stats: 'DatasetStats') -> Task:
    """Return the task that suits the labels of a dataset best."""
    from ..data.formats import FORMATS  # which imports PyTorch

    task_names = FORMATS[stats.format].tasks
    if 'instances' in task_names and stats.outlined > 0.5:
        return BY_NAME['instances']
    return BY_NAME[task_names[0]]
