"""PLG-ViT for MMDetection, MMSegmentation and MMPreTrain.

Importing the package is all that a config's ``custom_imports`` needs. The import is instant:
registration and the workarounds in :mod:`plgvit_mm.compat` wait until MMEngine is imported.
"""

from typing import TYPE_CHECKING, Any

from . import compat
from .version import __version__

if TYPE_CHECKING:
    from .models import PLGViT

__all__ = ['PLGViT', '__version__']

compat.install()
compat.import_after('mmengine', 'plgvit_mm.models')
compat.import_after('mmengine.runner', 'plgvit_mm.engine')


def __getattr__(name: str) -> Any:
    if name == 'PLGViT':
        from .models import PLGViT

        return PLGViT
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
