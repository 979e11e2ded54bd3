"""Runs an exported model in ONNX Runtime. This imports neither PyTorch nor OpenMMLab."""

import json
import os
import re
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ...errors import UserError
from .exported import ExportedBackend

_CPU = 'CPUExecutionProvider'
_CUDA = 'CUDAExecutionProvider'
_SCORE_THRESHOLD = 'score_threshold'  # the constant in a detector's graph below which it drops an object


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


def session_options() -> onnxruntime.SessionOptions:
    """Return the options for a session that logs only errors, and that obeys ``OMP_NUM_THREADS`` as PyTorch does."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = int(os.environ.get('OMP_NUM_THREADS') or 0)
    return options


def _read_metadata(session: onnxruntime.InferenceSession) -> dict[str, Any]:
    meta = {}
    for key, text in session.get_modelmeta().custom_metadata_map.items():
        if not key.startswith('onnx.'):  # quantisation adds such keys, and their values are not JSON
            meta[key] = json.loads(text)
    return meta


class OnnxBackend(ExportedBackend):
    """An ONNX file of ``plgvit export``.

    Args:
        path: The file.
        device: ``'cpu'``, ``'cuda'`` or ``'cuda:N'``. By default, a GPU if ONNX Runtime can use one.
    """

    def __init__(self, path: Path, device: str | None = None) -> None:
        if not path.is_file():
            raise UserError(f'{path}: no such file.')
        providers = _providers_for(device)
        options = session_options()
        try:
            self.session = onnxruntime.InferenceSession(path, options, providers)
            meta = _read_metadata(self.session)
        except Exception as error:  # ONNX Runtime's errors have no common base class
            raise UserError(f'{path}: not a readable ONNX file of plgvit export: {error}') from error
        if providers != [_CPU]:
            _check_runs_on_gpu(self.session, device)

        self._output_names = [output.name for output in self.session.get_outputs()]
        input_size = self.session.get_inputs()[0].shape[2:]
        fixed_size = [side for side in input_size if isinstance(side, int)]  # a free axis has a name, not a number
        super().__init__(path, meta, self._output_names, fixed_size)
        self._providers = providers
        self._zero = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32))  # a session does not copy it
        self._unfiltered_session: onnxruntime.InferenceSession | None = None
        self._lock = threading.Lock()

    def _session_for(self, threshold: float) -> onnxruntime.InferenceSession:
        """Return the usual session, or for a threshold below the graph's own, one that keeps objects of any score."""
        if threshold >= self.detector.min_score:
            return self.session
        with self._lock:
            if self._unfiltered_session is None:
                options = session_options()
                options.add_initializer(_SCORE_THRESHOLD, self._zero)
                self._unfiltered_session = onnxruntime.InferenceSession(self.path, options, self._providers)
            return self._unfiltered_session

    def run(self, model_input: np.ndarray, threshold: float = 1.0) -> dict[str, np.ndarray]:
        outputs = self._session_for(threshold).run(self._output_names, dict(image=model_input))
        return dict(zip(self._output_names, outputs, strict=True))
