"""What all exported models share: resizing and decoding. This imports neither PyTorch nor OpenMMLab."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ...errors import UserError
from ...tasks import BY_NAME
from ...tasks.result import Result
from .base import Backend
from .config_text import read_test_cfg

Transform = Mapping[str, Any]  # the config of one step of a test pipeline

_OPENCV_INTERPOLATIONS = dict(
    nearest=cv2.INTER_NEAREST, bilinear=cv2.INTER_LINEAR, bicubic=cv2.INTER_CUBIC, area=cv2.INTER_AREA
)


def to_model_input(image: np.ndarray) -> np.ndarray:
    """Convert a BGR image to the input of an exported model: RGB in float32, with the shape ``(1, 3, H, W)``."""
    rgb = image[..., ::-1]
    return np.ascontiguousarray(rgb.transpose(2, 0, 1)[None], np.float32)


# The next functions do what upstream's transforms of the same names do, and round sizes in the same way.


def _as_pair(size: int | Sequence[int]) -> list[int]:
    return np.resize(size, 2).tolist()


def _interpolate(image: np.ndarray, width: int, height: int, transform: Transform) -> np.ndarray:
    method = transform.get('interpolation', 'bilinear')
    if transform.get('backend') == 'pillow':
        return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling[method.upper()]))
    return cv2.resize(image, (width, height), interpolation=_OPENCV_INTERPOLATIONS[method])


def _resize(image: np.ndarray, transform: Transform, zoom: float) -> np.ndarray:
    scale = [round(side * zoom) for side in _as_pair(transform['scale'])]
    if not transform.get('keep_ratio'):
        return _interpolate(image, scale[0], scale[1], transform)
    height, width = image.shape[:2]
    factor = min(max(scale) / max(height, width), min(scale) / min(height, width))
    new_width = max(1, int(width * factor + 0.5))
    new_height = max(1, int(height * factor + 0.5))
    return _interpolate(image, new_width, new_height, transform)


def _resize_edge(image: np.ndarray, transform: Transform) -> np.ndarray:
    height, width = image.shape[:2]
    short_side = min(height, width)
    new_width = int(transform['scale'] * width / short_side)
    new_height = int(transform['scale'] * height / short_side)
    return _interpolate(image, new_width, new_height, transform)


def _center_crop(image: np.ndarray, transform: Transform) -> np.ndarray:
    height, width = image.shape[:2]
    crop_width, crop_height = _as_pair(transform['crop_size'])
    top = max(0, round((height - crop_height) / 2))
    left = max(0, round((width - crop_width) / 2))
    return image[top : top + crop_height, left : left + crop_width]


class ExportedBackend(Backend):
    """The base class of the runtimes for exported models. A subclass opens the file and implements :meth:`run`.

    Args:
        path: The model's file.
        meta: The metadata that ``export`` wrote into the file.
        output_names: The names of the model's outputs.
        fixed_size: The height and width of the input, or an empty list if the model takes any size.
    """

    def __init__(self, path: Path, meta: dict[str, Any], output_names: Collection[str], fixed_size: list[int]) -> None:
        task_name = str(meta.get('task'))
        if task_name not in BY_NAME:
            raise UserError(f'{path}: the file holds no whole model of plgvit export. A backbone alone cannot predict.')
        if task_name == 'detection' and 'masks' in output_names:  # as earlier releases named a Mask R-CNN's task
            task_name = 'instances'
        super().__init__(BY_NAME[task_name], meta, read_test_cfg(meta.get('cfg', '')))
        self.path = path
        self.fixed_size = fixed_size

    @abstractmethod
    def run(self, model_input: np.ndarray, threshold: float = 1.0) -> dict[str, np.ndarray]:
        """Run the model on what :meth:`prepare` returned, and return its outputs by name.

        A detector's outputs must have every object that reaches ``threshold``, and may have weaker ones.
        """

    def _apply(self, transform: Transform, image: np.ndarray, zoom: float) -> np.ndarray:
        name = transform['type'].rpartition('.')[2]  # without a scope such as 'mmdet.'
        if name == 'Resize' and transform.get('scale'):
            return _resize(image, transform, zoom)
        if name == 'ResizeEdge' and transform.get('edge', 'short') == 'short':
            return _resize_edge(image, transform)
        if name == 'CenterCrop':
            return _center_crop(image, transform)
        raise UserError(
            f'{self.path}: the test pipeline has the step {transform["type"]}, which cannot run without OpenMMLab. '
            'Use the checkpoint instead.'
        )

    def prepare(self, image: np.ndarray, zoom: float = 1.0) -> np.ndarray:
        """Resize one BGR image as the test pipeline does, and return the model's input."""
        for transform in self.meta['resize']:
            image = self._apply(transform, image, zoom)
        if self.fixed_size and self.fixed_size != list(image.shape[:2]):
            height, width = self.fixed_size
            image = cv2.resize(image, (width, height))
        return to_model_input(image)

    def predict(self, images: Sequence[np.ndarray], threshold: float, zoom: float = 1.0) -> list[Result]:
        results = []
        for image in images:
            model_input = self.prepare(image, zoom)
            height, width = model_input.shape[2:]
            outputs = self.run(model_input, threshold)
            results.append(self.kind.result_from_outputs(outputs, image, (height, width), self.meta, threshold))
        return results
