"""Starting weights from a public teacher and unlabelled images."""

from .distiller import FeatureDistiller
from .output import BackboneOutputHook

__all__ = ['BackboneOutputHook', 'FeatureDistiller']
