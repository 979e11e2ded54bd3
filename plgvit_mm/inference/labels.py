"""Saves detections as a labelled folder, which a labelling tool can correct and ``plgvit init`` can read."""

import itertools
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..data.images import IMAGE_SUFFIXES, write_image
from ..data.writers import WRITERS, LabelledImage
from ..errors import UserError
from ..files import atomic_path
from ..tasks.detection import Detections
from ..tasks.task import Task
from .inputs import shortened

# The label file of an image with one of these names would be taken for a list of classes or of images.
_RESERVED_NAMES = ('classes', 'class_names', 'labels', 'names', 'labelmap', 'train', 'val', 'test')
_CONTROL_CHARACTERS = r'\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff\ufffe\uffff'  # which end a line, or break XML
_JPEG_SUFFIXES = ('.jfif', '.jpe')  # Labelling tools know JPEG files only as .jpg and .jpeg.


def check_can_save_labels(format_name: str, task: Task, classes: Sequence[str]) -> None:
    """Raise a ``UserError`` if a model's results cannot be saved in a label format."""
    if task.result_type is not Detections:
        raise UserError(f"--save {format_name} is for detectors. A segmenter's masks are always saved.")
    for name in classes:
        if format_name in ('yolo', 'voc') and re.search(f'[{_CONTROL_CHARACTERS}]', name):
            raise UserError(f'--save {format_name} cannot hold the class name {name!r}. Use --save coco.')


class LabelFolder:
    """A folder of labels, with a copy of each image.

    The images lie in one folder, and no two share a name without its suffix, because labelling tools need that.

    Args:
        format_name: The label format, such as ``'coco'``.
        root: The folder.
        classes: The name of each label.
    """

    def __init__(self, format_name: str, root: Path, classes: Sequence[str]) -> None:
        self.root = root
        self.classes = classes
        self._writer = WRITERS[format_name]
        self._images: list[LabelledImage] = []
        self._taken_names = set(_RESERVED_NAMES)

    def add(self, source: Path | None, name: str, result: Detections) -> str:
        """Add an image and its detections.

        Args:
            source: The image's file. A frame of a video has none, and is saved as a PNG.
            name: The name for the copy, without a suffix. The folders in it become part of the file's name.
            result: The detections.

        Returns:
            The path of the copy, relative to the folder.
        """
        stem = f'{self._writer.image_folder}/{self._unique_name(name)}'
        if source and source.suffix.lower() in IMAGE_SUFFIXES:
            suffix = source.suffix.lower()
            copy = stem + ('.jpg' if suffix in _JPEG_SUFFIXES else suffix)
            with atomic_path(self.root / copy) as temporary:
                shutil.copyfile(source, temporary)
        else:
            copy = f'{stem}.png'
            write_image(self.root / copy, result.image)

        height, width = result.image.shape[:2]
        self._images.append(dict(img_path=self.root / copy, height=height, width=width, instances=result.instances()))
        return copy

    def close(self) -> None:
        """Write the label files for all images that were added."""
        if self._images:
            self._writer.write(self.root, self._images, self.classes)

    def _unique_name(self, name: str) -> str:
        flat_name = shortened(re.sub(rf'[/\\{_CONTROL_CHARACTERS}]', '_', name).strip().lstrip('.#')) or 'image'
        numbered_names = (f'{flat_name}_{number}' for number in itertools.count(2))
        candidates = itertools.chain([flat_name], numbered_names)
        unique_name = next(candidate for candidate in candidates if candidate.casefold() not in self._taken_names)
        self._taken_names.add(unique_name.casefold())
        return unique_name
