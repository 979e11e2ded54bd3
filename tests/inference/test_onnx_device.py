"""ONNX Runtime's GPU build, simulated: it lists CUDA whether or not CUDA starts."""

from pathlib import Path
from unittest.mock import MagicMock

import pytest

import plgvit_mm

onnxruntime = pytest.importorskip('onnxruntime')
CPU = 'CPUExecutionProvider'
CUDA = 'CUDAExecutionProvider'


@pytest.fixture
def runtime(monkeypatch):
    Path('model.onnx').touch()
    runtime = MagicMock()
    runtime.get_available_providers.return_value = [CUDA, CPU]
    metadata = dict(task='"classification"', classes='["cat"]')
    runtime.InferenceSession.return_value.get_modelmeta.return_value.custom_metadata_map = metadata
    for name in ('get_available_providers', 'preload_dlls', 'InferenceSession'):
        monkeypatch.setattr(onnxruntime, name, getattr(runtime, name), raising=False)
    return runtime


def test_cuda_that_does_not_start_is_an_error_or_by_default_a_warning(runtime):
    runtime.InferenceSession.return_value.get_providers.return_value = [CPU]
    with pytest.raises(plgvit_mm.UserError, match='--device cuda: ONNX Runtime could not start CUDA'):
        plgvit_mm.load('model.onnx', device='cuda')
    with pytest.warns(UserWarning, match='runs on the CPU'):
        plgvit_mm.load('model.onnx')


def test_cuda_is_loaded_first_and_cannot_fall_back_later(runtime):
    session = runtime.InferenceSession.return_value
    session.get_providers.return_value = [CUDA, CPU]
    plgvit_mm.load('model.onnx', device='cuda:1')
    calls = [call[0] for call in runtime.mock_calls]
    assert calls.index('preload_dlls') < calls.index('InferenceSession')
    assert runtime.InferenceSession.call_args.args[2] == [(CUDA, dict(device_id='1')), CPU]
    session.disable_fallback.assert_called_once()
