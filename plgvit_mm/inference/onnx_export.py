"""Checking a model's graph, and saving it with what its user needs to know."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx

from ..errors import UserError, blame
from ..files import replacing
from ..tasks.graphs import BackboneGraph
from .onnx_check import Verifier, made_up_image
from .onnx_graph import to_onnx
from .predictor import Predictor

_CHECKED = ((203, 317), (421, 150))  # neither the traced size, nor multiples of a stride or a window


def _description(predictor: Predictor, backbone_only: bool) -> dict[str, Any]:
    if backbone_only:
        step = predictor.model.data_preprocessor
        return dict(
            task='backbone', **{n: getattr(step, n).flatten().tolist() for n in ('mean', 'std') if hasattr(step, n)}
        )
    known = dict(task=predictor.task, classes=predictor.classes, resize=predictor.steps[:-1])
    more = {key: predictor.meta.get(key) for key in ('mask_values', 'score_thr', 'tile_size', 'value_range')}
    return known | {key: value for key, value in more.items() if value} | dict(cfg=predictor.cfg.pretty_text)


def export_onnx(
    predictor: Predictor,
    out: Path,
    backbone_only: bool,
    shape: tuple[int, int] | None,
    photo: np.ndarray | None,
    batched: bool = False,
    tracer: bool = False,
) -> Iterator[str]:
    """Yield a line for each check. The file is written only if all pass."""
    graph = BackboneGraph(predictor.model) if backbone_only else predictor.kind.graph(predictor.model, batched)
    with blame(f'{predictor.cfg.filename}: cannot export this model', RuntimeError):
        model = to_onnx(graph, shape, tracer)
    described = _description(predictor, backbone_only)
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in described.items()})
    content = model.SerializeToString()
    images = [made_up_image(*size) for size in ([shape] if shape else _CHECKED)]
    if photo is not None:
        height, width = shape or predictor.prepare(photo)['inputs'][0].shape[1:]
        images.append(cv2.resize(photo, (width, height)))
    try:
        with blame('ONNX Runtime'):
            verifier = Verifier(content, predictor, backbone_only)
            for image in images:
                yield f'ONNX Runtime against PyTorch at {image.shape[0]}×{image.shape[1]}: {verifier.check(image)}'
    except UserError as error:
        hint = '' if shape else ' --shape H W fixes the size, which more models allow.'
        raise UserError(f'{out} was not written: {error}.{hint}') from error
    with replacing(out) as stream:
        stream.write(content)
    first, *outputs = graph.axes
    yield f'Input: {first}. Outputs: {", ".join(outputs)}.'
