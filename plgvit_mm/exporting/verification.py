"""Compares an ONNX graph in ONNX Runtime with the unchanged PyTorch model, which runs as it does in validation."""

import cv2
import numpy as np
import onnxruntime
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.structures import BaseDataElement

from ..inference.backends.exported import to_model_input
from ..inference.backends.onnx_runtime import session_options
from ..inference.backends.pytorch import PyTorchBackend, pipeline_input
from .detector_graph import DetectorGraph
from .graphs import Graph, WholeModelGraph, compare_arrays


def synthetic_image(height: int, width: int) -> np.ndarray:
    """Return an image of noisy blobs. Flat areas would give detections with equal scores, in no defined order."""
    rng = np.random.default_rng(height * width)
    coarse_colours = rng.uniform(0, 255, (height // 24 + 2, width // 24 + 2, 3))
    blobs = cv2.resize(coarse_colours, (width, height))
    noisy = blobs + rng.normal(0, 12, blobs.shape)
    return noisy.clip(0, 255).astype(np.uint8)


class Verifier:
    """Checks one exported graph against its model.

    Detectors are compared without a score threshold, so that even a barely trained one has detections to compare.

    Args:
        content: The serialised ONNX model.
        graph: The module that it was exported from.
        backend: The PyTorch model.
    """

    def __init__(self, content: bytes, graph: Graph, backend: PyTorchBackend) -> None:
        self.graph = graph
        self.backend = backend
        options = session_options()
        if isinstance(graph, DetectorGraph):
            # ONNX Runtime does not copy the value, so it must live as long as the session.
            self._zero = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32))
            options.add_initializer('score_threshold', self._zero)
        self.session = onnxruntime.InferenceSession(content, options, ['CPUExecutionProvider'])

    @torch.no_grad()
    def check(self, image: np.ndarray) -> str:
        """Run both on one BGR image at its own size. Say how close they are, or raise a ``UserError``."""
        if isinstance(self.graph, WholeModelGraph):
            return self.graph.compare(self._run_onnx(image), self._run_pytorch(image))
        return self._check_backbone(image)

    def _check_backbone(self, image: np.ndarray) -> str:
        channels = self.session.get_inputs()[0].shape[1]
        roughly_normalised = to_model_input(image) / 64 - 2
        batch = np.resize(roughly_normalised, (2, channels, *image.shape[:2]))
        outputs = self.session.run(None, dict(input=batch))
        return compare_arrays(outputs, self.backend.model.backbone(torch.from_numpy(batch)))

    def _run_onnx(self, image: np.ndarray) -> list[np.ndarray]:
        model_input = to_model_input(image)
        if 'images' not in self.graph.axes:
            return self.session.run(None, dict(image=model_input))
        # A detector for batches gets the image after a mirrored copy, which shows whether it keeps the two apart.
        batch = np.concatenate([model_input[..., ::-1], model_input])
        *outputs, image_indices = self.session.run(None, dict(image=batch))
        return [output[image_indices == 1] for output in outputs]

    def _run_pytorch(self, image: np.ndarray) -> BaseDataElement:
        item = dict(pipeline_input(image), scale_factor=(1.0, 1.0))
        with self.backend.scope(), self.backend.using_threshold(0.0):
            pack = Compose(self.backend.transforms[-1:])  # only the last step, so that the image keeps its size
            [sample] = self.backend.model.test_step(pseudo_collate([pack(item)]))
        return sample
