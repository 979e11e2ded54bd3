"""The backbone. It knows no task, and imports neither mmdet nor mmseg."""

from .backbone import PLGViT

__all__ = ['PLGViT']
