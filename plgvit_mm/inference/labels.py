"""Saves detections as a labelled folder, which a labelling tool can correct and ``plgvit init`` can read."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.images import write_image
from ..errors import UserError
from ..tasks.detection import Detections
from ..tasks.task import Task


class LabelFolder:
    """A folder of labels. It holds a copy of each image, because labelling tools write their files beside the images.

    Args:
        format_name: The label format, such as ``'coco'``.
        root: The folder, which must not exist yet.
        task: The model's task.
        classes: The name of each label.
    """

    def __init__(self, format_name: str, root: Path, task: Task, classes: Sequence[str]) -> None:
        from ..data.formats import FORMATS  # which imports PyTorch

        if task.result_type is not Detections:
            raise UserError(f"--save {format_name} is for detectors. A segmenter's masks are always saved.")
        if root.exists():
            raise UserError(f'{root}: the folder exists, and may hold your corrections. Move it, or change --out-dir.')
        self.format = FORMATS[format_name]
        self.root = root
        self.classes = classes
        self._items: list[dict[str, Any]] = []

    def add(self, source: Path | None, name: Path, result: Detections) -> None:
        """Add an image and its detections. A frame of a video has no ``source`` file, and is saved as a PNG."""
        suffix = source.suffix if source else '.png'
        target = self.root / 'images' / f'{name}{suffix}'
        target.parent.mkdir(parents=True, exist_ok=True)
        if source:
            shutil.copyfile(source, target)
        else:
            write_image(target, result.image)
        height, width = result.image.shape[:2]
        self._items.append(dict(img_path=target, height=height, width=width, instances=result.instances()))

    def close(self) -> None:
        """Write the label files for all images that were added."""
        if self._items:
            self.format.write(self.root, self._items, self.classes)
