"""Object detection, and instance segmentation, which adds a mask to each box."""

from .result import Detections
from .task import DetectionTask, InstanceTask

__all__ = ['DetectionTask', 'Detections', 'InstanceTask']
