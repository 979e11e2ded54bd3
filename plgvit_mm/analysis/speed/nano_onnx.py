"""Builds the benchmark's jobs for ONNX Runtime. The models have random weights, and take images of any size."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from mmengine.model import BaseModel

from ...exporting.conversion import to_onnx
from ...exporting.detector_graph import DetectorGraph
from ...exporting.graphs import BackboneGraph, Graph
from ...exporting.quantisation import to_int8
from ...inference.backends.onnx_runtime import session_options
from .detectors import initialised_model
from .nano import BASELINE, NANO, detector_config
from .timing import Job

Shape = tuple[int, int, int]  # batch size, height and width


@torch.no_grad()
def _detector(backbone: str) -> BaseModel:
    model = initialised_model(detector_config(backbone)).eval()
    # Untrained biases are all equal. The exporter would merge them, and layers with a shared bias cannot be quantised.
    for parameter in model.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=1e-3)
    return model


def _exported(graph: Graph) -> bytes:
    return to_onnx(graph, shape=None, tracer=True).SerializeToString()


def _exported_detector(backbone: str, shape: Shape) -> bytes:
    return _exported(DetectorGraph(_detector(backbone), batched=shape[0] > 1))


def _random_images(shape: Shape) -> np.ndarray:
    batch_size, height, width = shape
    return np.random.default_rng(0).uniform(0, 255, (batch_size, 3, height, width)).astype(np.float32)


def _job(content: bytes, images: np.ndarray) -> Job:
    options = session_options()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry('session.force_spinning_stop', '1')  # or its idle threads slow the next job
    session = onnxruntime.InferenceSession(content, options, ['CPUExecutionProvider'])
    return partial(session.run, None, {session.get_inputs()[0].name: images})


def backbone_jobs(shape: Shape) -> dict[str, Job]:
    """Return a job for each bare backbone."""
    normalised_images = _random_images(shape) / 64 - 2
    jobs = {}
    for backbone in (BASELINE, NANO):
        jobs[backbone] = _job(_exported(BackboneGraph(_detector(backbone))), normalised_images)
    return jobs


def detector_jobs(shape: Shape) -> dict[str, Job]:
    """Return a job for the whole detector on each backbone, from pixels to boxes after NMS."""
    images = _random_images(shape)
    return {backbone: _job(_exported_detector(backbone, shape), images) for backbone in (BASELINE, NANO)}


def int8_jobs(shape: Shape) -> dict[str, Job]:
    """Return the jobs for Nano's detector in float32 and in int8."""
    images = _random_images(shape)
    full = _exported_detector(NANO, shape)
    with tempfile.TemporaryDirectory() as folder:
        full_file = Path(folder, 'fp32.onnx')
        reduced_file = Path(folder, 'int8.onnx')
        full_file.write_bytes(full)
        to_int8(full_file, reduced_file, [images])
        reduced = reduced_file.read_bytes()
    return {'float32': _job(full, images), 'int8': _job(reduced, images)}
