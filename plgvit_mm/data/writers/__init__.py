"""Writes labels in the layouts that labelling tools import. It needs neither PyTorch nor MMEngine."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from . import coco, labelme, voc, yolo
from .common import LabelledImage


class Writer(NamedTuple):
    """How to write one label format.

    Attributes:
        image_folder: Where the images must be, below the dataset's folder. No two may differ only in their suffix.
        write: A function that takes the dataset's folder, the images and the class names, and writes the label files.
    """

    image_folder: str
    write: Callable[[Path, Sequence[LabelledImage], Sequence[str]], None]


WRITERS = dict(
    coco=Writer(coco.IMAGE_FOLDER, coco.write),
    yolo=Writer(yolo.IMAGE_FOLDER, yolo.write),
    voc=Writer(voc.IMAGE_FOLDER, voc.write),
    labelme=Writer(labelme.IMAGE_FOLDER, labelme.write),
)

__all__ = ['WRITERS', 'LabelledImage', 'Writer']
