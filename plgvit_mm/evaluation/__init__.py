"""What upstream's metrics lack. They take the ground truth from the dataset, so no second file can disagree with it."""

from .agar import AGARMetric
from .bdd100k import BDD100KMetric
from .instances import InstanceMetric

__all__ = ['AGARMetric', 'BDD100KMetric', 'InstanceMetric']
