"""Datasets that upstream lacks. They need MMEngine alone, and register in its root registry, which every scope sees."""

from .agar import AGARDataset
from .bdd100k import BDD100KDetDataset
from .class_folders import ClassFolderDataset
from .coco_json import COCOJsonDataset
from .masks import LoadIndexMask, MaskFolderDataset
from .unlabelled import ImageFolderDataset
from .voc import VOCFolderDataset
from .yolo import YOLOFolderDataset

__all__ = [
    'AGARDataset',
    'BDD100KDetDataset',
    'COCOJsonDataset',
    'ClassFolderDataset',
    'ImageFolderDataset',
    'LoadIndexMask',
    'MaskFolderDataset',
    'VOCFolderDataset',
    'YOLOFolderDataset',
]
