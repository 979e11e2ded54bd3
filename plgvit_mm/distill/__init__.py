"""Distillation: train a backbone on unlabelled images to reproduce the features of a public teacher model.

There is one model, :class:`FeatureDistiller`. Its images come from one of three datasets: ``ImageFolderDataset``,
:class:`CachedViews` or :class:`ResidentImages`. Importing this package registers its classes with MMEngine.
"""

from .cache import CachedViews
from .distiller import FeatureDistiller
from .in_memory import ResidentImages
from .output import BackboneOutputHook

__all__ = ['BackboneOutputHook', 'CachedViews', 'FeatureDistiller', 'ResidentImages']
