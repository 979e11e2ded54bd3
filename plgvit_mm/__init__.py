"""PLG-ViT for MMDetection, MMSegmentation and MMPreTrain. ``__all__`` is the API, which docs/python.md describes.

Importing the package is all that a config's ``custom_imports`` needs. The import is instant: registration and the
workarounds in :mod:`plgvit_mm.compat` wait until the library that they concern is imported.
"""

import importlib
from typing import TYPE_CHECKING, Any

from . import compat
from .compat.deferred import register_after
from .errors import UserError
from .version import __version__

if TYPE_CHECKING:
    from .api.checking import check
    from .api.exporting import export
    from .api.initialising import init
    from .api.loading import load
    from .api.testing import test
    from .api.training import train
    from .inference.model import Model
    from .models import PLGViT
    from .tasks.classification import Classification
    from .tasks.detection import Detections
    from .tasks.segmentation import Segmentation

__all__ = [
    'Classification',
    'Detections',
    'Model',
    'PLGViT',
    'Segmentation',
    'UserError',
    '__version__',
    'check',
    'export',
    'init',
    'load',
    'test',
    'train',
]
_HOMES = dict(
    Classification='tasks.classification',
    Detections='tasks.detection',
    Model='inference.model',
    PLGViT='models',
    Segmentation='tasks.segmentation',
    check='api.checking',
    export='api.exporting',
    init='api.initialising',
    load='api.loading',
    test='api.testing',
    train='api.training',
)

compat.install()
for _module in ('models', 'data.formats', 'data.transforms', 'evaluation.agar', 'evaluation.bdd100k', 'distill'):
    register_after('mmengine', f'{__name__}.{_module}')
register_after('mmengine.runner', f'{__name__}.engine')
register_after('mmdet.models', f'{__name__}.distill.partial_labels')
register_after('timm', f'{__name__}.timm_models')


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(importlib.import_module(f'{__name__}.{_HOMES[name]}'), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
