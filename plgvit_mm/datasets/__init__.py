"""Datasets that upstream lacks. They need MMEngine alone, and register in its root registry, which every scope sees."""

from .agar import AGARDataset
from .bdd100k import BDD100KDetDataset

__all__ = ['AGARDataset', 'BDD100KDetDataset']
