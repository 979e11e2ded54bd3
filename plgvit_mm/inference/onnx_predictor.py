"""An exported model in ONNX Runtime, with its resizing. This imports neither PyTorch nor OpenMMLab."""

import json
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from PIL import Image

from ..errors import UserError
from ..tasks import BY_NAME
from ..tasks.base import Result

_CPU = 'CPUExecutionProvider'
_CUDA = 'CUDAExecutionProvider'
_OPENCV = dict(nearest=cv2.INTER_NEAREST, bilinear=cv2.INTER_LINEAR, bicubic=cv2.INTER_CUBIC, area=cv2.INTER_AREA)


def _resized(image: np.ndarray, width: int, height: int, step: Mapping[str, Any]) -> np.ndarray:
    method = step.get('interpolation', 'bilinear')
    if step.get('backend') == 'pillow':
        return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling[method.upper()]))
    return cv2.resize(image, (width, height), interpolation=_OPENCV[method])


def _applied(image: np.ndarray, step: Mapping[str, Any], zoom: float) -> np.ndarray | None:
    """As upstream's step of that name rounds."""
    (height, width), kind = image.shape[:2], step['type'].rpartition('.')[2]
    if kind == 'Resize' and step.get('scale'):
        scale = [round(side * zoom) for side in np.resize(step['scale'], 2).tolist()]
        factor = min(max(scale) / max(height, width), min(scale) / min(height, width))
        size = [max(1, int(side * factor + 0.5)) for side in (width, height)] if step.get('keep_ratio') else scale
        return _resized(image, size[0], size[1], step)
    if kind == 'ResizeEdge' and step.get('edge', 'short') == 'short':
        columns, rows = (int(step['scale'] * side / min(height, width)) for side in (width, height))
        return _resized(image, columns, rows, step)
    if kind == 'CenterCrop':
        columns, rows = np.resize(step['crop_size'], 2).tolist()
        top, left = max(0, round((height - rows) / 2)), max(0, round((width - columns) / 2))
        return image[top : top + rows, left : left + columns]
    return None


def _providers_for(device: str | None) -> list[str | tuple[str, dict[str, str]]]:
    """Return ONNX Runtime's execution providers for a device name. With no name, prefer the GPU."""
    has_cuda = _CUDA in onnxruntime.get_available_providers()
    if device == 'cpu' or (device is None and not has_cuda):
        return [_CPU]
    if not has_cuda or not re.fullmatch(r'cuda(:\d+)?', device or 'cuda'):
        raise UserError(f'--device {device}: not available to ONNX Runtime. For a GPU, install onnxruntime-gpu.')
    # CUDA libraries that pip installed are not on the loader's path. Releases before 1.21 lack this function.
    if hasattr(onnxruntime, 'preload_dlls'):
        onnxruntime.preload_dlls()
    gpu_index = (device or '').partition(':')[2] or '0'
    return [(_CUDA, dict(device_id=gpu_index)), _CPU]


def _check_runs_on_gpu(session: onnxruntime.InferenceSession, device: str | None) -> None:
    """ONNX Runtime falls back to the CPU when CUDA fails to start, or fails later. Do not let that pass unseen."""
    if _CUDA in session.get_providers():
        session.disable_fallback()
        return
    problem = (
        'ONNX Runtime could not start CUDA. Check the driver, and install the libraries that it needs with: '
        "pip install 'onnxruntime-gpu[cuda,cudnn]'"
    )
    if device is not None:
        raise UserError(f'--device {device}: {problem}')
    warnings.warn(f'The model runs on the CPU, because {problem}', stacklevel=1)


class OnnxPredictor:
    """``meta`` is what ``export`` wrote into the file."""

    def __init__(self, path: Path, device: str | None = None) -> None:
        if not path.is_file():
            raise UserError(f'{path}: no such file.')
        providers = _providers_for(device)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = int(os.environ.get('OMP_NUM_THREADS') or 0)  # as PyTorch does
        try:
            self.session = onnxruntime.InferenceSession(path, options, providers)
            described = self.session.get_modelmeta().custom_metadata_map
            self.meta = {key: json.loads(text) for key, text in described.items() if not key.startswith('onnx.')}
        except Exception as error:  # ONNX Runtime's errors share no class
            raise UserError(f'{path}: not a readable ONNX file of plgvit export: {error}') from error
        if len(providers) > 1:
            _check_runs_on_gpu(self.session, device)
        if self.meta.get('task') not in BY_NAME:
            raise UserError(f'{path}: it holds no whole model of plgvit export.')
        self.path, self.kind = path, BY_NAME[self.meta['task']]
        self.shape = [side for side in self.session.get_inputs()[0].shape[2:] if isinstance(side, int)]

    def prepare(self, image: np.ndarray, zoom: float = 1.0) -> np.ndarray:
        """The graph's input for one BGR image."""
        for step in self.meta['resize']:
            if (changed := _applied(image, step, zoom)) is None:
                raise UserError(f'{self.path}: its step {step["type"]} needs upstream. Use the checkpoint instead.')
            image = changed
        if self.shape and self.shape != list(image.shape[:2]):
            image = cv2.resize(image, self.shape[::-1])
        return np.ascontiguousarray(image[None, ..., ::-1].transpose(0, 3, 1, 2), np.float32)

    def results(self, images: Sequence[np.ndarray], threshold: float, zoom: float = 1.0) -> list[Result]:
        names, results = [output.name for output in self.session.get_outputs() if output.name != 'images'], []
        for image in images:
            outputs = self.session.run(names, dict(image=(x := self.prepare(image, zoom))))
            outputs = outputs if self.kind.thresholded else [output[0] for output in outputs]
            results.append(self.kind.from_graph(outputs, image, x.shape[2:], self.meta, threshold))
        return results
