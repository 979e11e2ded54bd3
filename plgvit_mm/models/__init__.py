"""The backbones. They know no task, and import neither mmdet nor mmseg."""

from .backbone import PLGViT
from .timm_backbone import TimmFeatureExtractor

__all__ = ['PLGViT', 'TimmFeatureExtractor']
