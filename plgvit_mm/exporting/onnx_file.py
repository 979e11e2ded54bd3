"""Writes a model as an ONNX file with its metadata, after checking it against PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx

from ..checkpoints.embedded import config_for_sharing
from ..checkpoints.sharing import without_private_values
from ..errors import UserError, reraise_as_user_error
from ..files import atomic_write
from ..inference.backends.pytorch import PyTorchBackend
from .conversion import to_onnx
from .detector_graph import DetectorGraph
from .graphs import BackboneGraph, ClassifierGraph, Graph, SegmenterGraph, WholeModelGraph
from .verification import Verifier, synthetic_image

_GRAPH_BY_TASK: dict[str, type[WholeModelGraph]] = dict(
    detection=DetectorGraph,
    instances=DetectorGraph,
    segmentation=SegmenterGraph,
    classification=ClassifierGraph,
)

# These are neither the traced size, nor multiples of a stride or of a window's side.
_CHECKED_SIZES = ((203, 317), (421, 150))


@dataclass(frozen=True)
class OnnxOptions:
    """How to export a model.

    Attributes:
        backbone_only: Whether to export the backbone alone.
        shape: The fixed height and width of the input, or ``None`` to leave them free.
        check_image: A BGR image on which to check the graph, beside the synthetic ones.
        batched: Whether a detector takes any number of images.
        tracer: Whether to use PyTorch's older tracer.
        folder: The folder that the file is meant for, from which ``plgvit test`` will look for the project's data.
    """

    backbone_only: bool = False
    shape: tuple[int, int] | None = None
    check_image: np.ndarray | None = None
    batched: bool = False
    tracer: bool = False
    folder: Path = Path()


def _build_graph(backend: PyTorchBackend, options: OnnxOptions) -> Graph:
    if options.backbone_only:
        return BackboneGraph(backend.model)
    task_name = backend.kind.name
    if task_name not in _GRAPH_BY_TASK:
        raise UserError(f'Export does not cover the task {task_name}. Try --backbone.')
    return _GRAPH_BY_TASK[task_name](backend.model, options.batched)


def _backbone_metadata(backend: PyTorchBackend) -> dict[str, Any]:
    metadata: dict[str, Any] = dict(task='backbone')
    preprocessor = backend.model.data_preprocessor
    if hasattr(preprocessor, 'mean'):
        metadata['mean'] = preprocessor.mean.flatten().tolist()
        metadata['std'] = preprocessor.std.flatten().tolist()
    return metadata


def _metadata(backend: PyTorchBackend, options: OnnxOptions) -> dict[str, Any]:
    if options.backbone_only:
        return _backbone_metadata(backend)
    resizing = without_private_values(backend.transforms[:-1])  # the last step only packs the image for PyTorch
    metadata: dict[str, Any] = dict(task=backend.kind.name, classes=backend.classes, resize=resizing)
    for key in ('mask_values', 'score_thr', 'tile_size', 'value_range', 'trained_on', 'validated_on'):
        if backend.meta.get(key):
            metadata[key] = backend.meta[key]
    config = config_for_sharing(backend.cfg.pretty_text, options.folder)
    if config:
        metadata['cfg'] = config
    return metadata


def _images_to_check(backend: PyTorchBackend, options: OnnxOptions) -> list[np.ndarray]:
    sizes = (options.shape,) if options.shape else _CHECKED_SIZES
    images = [synthetic_image(height, width) for height, width in sizes]
    if options.check_image is not None:
        height, width = options.shape or backend.prepare(options.check_image)['inputs'][0].shape[1:]
        images.append(cv2.resize(options.check_image, (width, height)))
    return images


def export_onnx(backend: PyTorchBackend, out: Path, options: OnnxOptions) -> list[str]:
    """Write the model to ``out``, but only if it passes every check. Return the lines to show to the user."""
    graph = _build_graph(backend, options)
    with reraise_as_user_error(f'{backend.cfg.filename}: cannot export this model', RuntimeError):
        onnx_model = to_onnx(graph, options.shape, options.tracer)
    metadata = _metadata(backend, options)
    onnx.helper.set_model_props(onnx_model, {key: json.dumps(value) for key, value in metadata.items()})
    content = onnx_model.SerializeToString()

    images = _images_to_check(backend, options)
    lines = []
    try:
        with reraise_as_user_error('ONNX Runtime'):
            verifier = Verifier(content, graph, backend)
            for image in images:
                height, width = image.shape[:2]
                lines.append(f'ONNX Runtime against PyTorch at {height}×{width}: {verifier.check(image)}')
    except UserError as error:
        message = f'{out} was not written: {error}.'
        if not options.shape:
            message += ' Try --shape H W: more models can be exported at a fixed size.'
        raise UserError(message) from error

    with atomic_write(out) as stream:
        stream.write(content)
    input_name, *output_names = graph.axes
    lines.append(f'Input: {input_name}. Outputs: {", ".join(output_names)}.')
    return lines
