"""An exported model in int8 or float16, with what that costs in score and gains in size and speed."""

import copy
import logging
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from mmengine.registry import DATASETS
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from ..data.images import square
from ..engine import running, testing
from ..engine.config import datasets_of
from ..engine.layout import check_layout
from ..errors import UserError, blame
from ..files import replacing
from .model import Model
from .onnx_export import export_onnx
from .onnx_predictor import OnnxPredictor
from .predictor import Predictor
from .scoring import for_exported

_CALIBRATED = 32  # training images
_LAYERS = re.compile(r'[/.](backbone|neck|\w*head)[/.:]')  # in a node's name or origin. The rest decodes boxes.


def _inputs(predictor: Predictor, exported: OnnxPredictor) -> list[np.ndarray]:
    with predictor.scope(), blame(f'{predictor.cfg.filename}: train_dataloader'):
        datasets = [DATASETS.build(dict(settings, pipeline=[])) for settings in datasets_of(predictor.cfg, 'train')]
    paths = [dataset.get_data_info(index)['img_path'] for dataset in datasets for index in range(len(dataset))]
    if not paths:
        raise UserError(f'{predictor.cfg.filename}: --precision needs the training images, and the config names none.')
    images, side = map(Model(exported).read, paths[:: len(paths) // _CALIBRATED + 1]), exported.meta.get('tile_size')
    if side:
        return [
            exported.prepare(square(x, max(0, x.shape[1] - side) // 2, max(0, len(x) - side) // 2, side))
            for x in images
        ]
    return list(map(exported.prepare, images))


def _on_pixels(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The layers' nodes that depend on the image's values. Those that follow from its size alone must stay exact."""
    values, nodes = {graph.input[0].name}, []
    for node in graph.node:
        if node.op_type != 'Shape' and values & set(node.input):
            values.update(node.output)
            origins = [entry.value for entry in node.metadata_props if entry.key == 'namespace']
            nodes += [node] if any(map(_LAYERS.search, (node.name, *origins))) else []
    return nodes


def _to_float16(source: Path, target: Path) -> None:
    model = onnx.load(source)
    halved = {node.name for node in _on_pixels(model.graph)}
    kept = [node.name for node in model.graph.node if node.name not in halved]
    onnx.save(convert_float_to_float16(model, keep_io_types=True, node_block_list=kept), target)


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs: list[np.ndarray]) -> None:
        self.inputs = iter(inputs)

    def get_next(self) -> Any:
        return next((dict(image=x) for x in self.inputs), None)


def _to_int8(source: Path, target: Path, inputs: list[np.ndarray]) -> None:
    """Full convolutions and linear layers. Depthwise filters and attention gain nothing, and lose the most."""
    graph = onnx.load(source).graph
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    layers = [node for node in _on_pixels(graph) if node.op_type in ('Conv', 'MatMul', 'Gemm')]
    chosen = [node.name for node in layers if min(shapes.get(node.input[1], [0])[:2]) >= 16]
    logging.disable(logging.WARNING)  # its advice to preprocess the graph
    try:
        kinds = dict(activation_type=quantization.QuantType.QUInt8, weight_type=quantization.QuantType.QInt8)
        # Seven bits of weight, or sums saturate on processors without VNNI.
        quantization.quantize_static(
            source, target, _Reader(inputs), per_channel=True, reduce_range=True, nodes_to_quantize=chosen, **kinds
        )
    finally:
        logging.disable(logging.NOTSET)


def _score(predictor: Predictor, file: Path) -> float:
    cfg = copy.deepcopy(predictor.cfg)
    testing.complete(cfg)
    cfg.test_dataloader, cfg.test_evaluator, cfg.work_dir = cfg.val_dataloader, cfg.val_evaluator, str(file.parent)
    testing.for_testing(cfg, str(file))
    for_exported(cfg, file)
    cfg.verbose = None
    metrics = running.test(cfg)
    best = cfg.get('default_hooks', {}).get('checkpoint', {}).get('save_best')
    return metrics[
        next(key for key in (best, predictor.kind.best, *metrics) if isinstance(key, str) and key in metrics)
    ]


def export_reduced(predictor: Predictor, out: Path, precision: str, *settings: Any) -> Iterator[str]:
    """``settings`` are the last of :func:`export_onnx`'s. Yield its lines, then the comparison."""
    if not predictor.cfg.get('val_dataloader'):
        raise UserError(
            f'{predictor.cfg.filename}: --precision needs a validation split, to show what it costs. '
            'After a run with --no-validate, give its config before the checkpoint.'
        )
    check_layout(predictor.cfg, ('train', 'val'))
    # MMEngine keeps its log file open, and Windows cannot delete an open file.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        files = {name: Path(folder, f'{name}.onnx') for name in ('fp32', precision)}
        yield from export_onnx(predictor, files['fp32'], False, *settings)
        inputs = _inputs(predictor, OnnxPredictor(files['fp32']))
        with blame(f'{out}: cannot convert to {precision}'):
            _to_int8(files['fp32'], files['int8'], inputs) if precision == 'int8' else _to_float16(*files.values())
        sessions = {name: OnnxPredictor(file).session for name, file in files.items()}
        times: dict[str, list[float]] = {name: [] for name in files}
        for x in inputs[:12]:
            for name, session in sessions.items():  # in turns, so that a change of load meets both
                start = time.perf_counter()
                session.run(None, dict(image=x))
                times[name].append(time.perf_counter() - start)
        yield f'\n{"":<6}{"Score on val":>14}{"MB":>8}{"ms an image":>14}'
        for name, file in files.items():
            milliseconds = 1000 * statistics.median(times[name])
            yield f'{name:<6}{_score(predictor, file):>14.3f}{file.stat().st_size / 1e6:>8.1f}{milliseconds:>14.1f}'
        with replacing(out) as stream:
            stream.write(files[precision].read_bytes())
