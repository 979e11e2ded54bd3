"""From a config to a run: batch size, precision, checkpoints and the checks around them."""

from .. import datasets, distill, evaluation  # noqa: F401  registers them
from .optim import MergedGroupsConstructor
from .runner import PLGViTRunner

__all__ = ['MergedGroupsConstructor', 'PLGViTRunner']
