"""Converts an ONNX file from float32 to int8 or float16."""

import re
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from .conversion import without_logged_warnings

# This matches the name or the module of a node inside the model's layers. The other nodes decode boxes.
_LAYER_PATTERN = re.compile(r'[/.](backbone|neck|\w*head)[/.:]')
# The 1×1 convolution of a downsampling block would lose more time to changes of layout than int8 saves.
_FLOAT_LAYER_PATTERN = re.compile(r'downsample[/.]pwconv')
_MATMUL_TYPES = ['MatMul', 'Gemm']
_INT8_TYPES = ['Conv', *_MATMUL_TYPES]
_MIN_INT8_CHANNELS = 16


def _is_in_module(node: onnx.NodeProto, pattern: re.Pattern[str]) -> bool:
    module_names = [entry.value for entry in node.metadata_props if entry.key == 'namespace']
    return any(pattern.search(name) for name in (node.name, *module_names))


def _convertible_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """List the layers' nodes that depend on the image's pixels. Those that depend only on its size must stay exact."""
    values_from_pixels = {graph.input[0].name}
    nodes = []
    for node in graph.node:
        if node.op_type == 'Shape' or values_from_pixels.isdisjoint(node.input):
            continue
        values_from_pixels.update(node.output)
        if _is_in_module(node, _LAYER_PATTERN):
            nodes.append(node)
    return nodes


def to_float16(source: Path, target: Path) -> None:
    """Write a copy whose layers compute in float16. Its input, outputs and box decoding stay in float32."""
    model = onnx.load(source)
    converted_names = {node.name for node in _convertible_nodes(model.graph)}
    other_names = [node.name for node in model.graph.node if node.name not in converted_names]
    onnx.save(convert_float_to_float16(model, keep_io_types=True, node_block_list=other_names), target)


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, model_inputs: list[np.ndarray]) -> None:
        self._feeds = iter([dict(image=model_input) for model_input in model_inputs])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _names_to_quantise(graph: onnx.GraphProto) -> list[str]:
    """Name the full convolutions and linear layers. Depthwise filters and attention gain nothing, and lose the most."""
    weight_shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    names = []
    for node in _convertible_nodes(graph):
        if node.op_type not in _INT8_TYPES or _is_in_module(node, _FLOAT_LAYER_PATTERN):
            continue
        weight_shape = weight_shapes.get(node.input[1])  # attention multiplies two activations, and has no weight
        if weight_shape and min(weight_shape[:2]) >= _MIN_INT8_CHANNELS:
            names.append(node.name)
    return names


def to_int8(source: Path, target: Path, calibration_inputs: list[np.ndarray]) -> None:
    """Write a copy whose large layers compute in int8, with the ranges of values that these inputs give."""
    node_names = _names_to_quantise(onnx.load(source).graph)
    with without_logged_warnings():  # they advise preprocessing the graph
        quantization.quantize_static(
            source,
            target,
            _CalibrationReader(calibration_inputs),
            op_types_to_quantize=_INT8_TYPES,  # only their inputs and outputs are calibrated
            nodes_to_quantize=node_names,
            per_channel=True,
            reduce_range=True,  # The weights get seven bits, or sums would saturate on processors without VNNI.
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            # A linear layer then adds its bias and writes float32 in one operation, with no rounding of its output.
            extra_options=dict(OpTypesToExcludeOutputQuantization=_MATMUL_TYPES),
        )
