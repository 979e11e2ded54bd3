"""Converts a module to an ONNX graph, with PyTorch's current exporter where it is installed, or the older tracer."""

import io
import logging
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import onnx
import torch
from torch import Tensor

from ..log import log_to_console
from .graphs import BackboneGraph, DynamicAxes, Graph
from .verification import synthetic_image

_TRACER_OPSET = 17
_EXPORTER_OPSET = 18  # the lowest that the current exporter writes
_EXAMPLE_SIZE = (300, 420)
_GELU_OPERATIONS = ['Div', 'Erf', 'Add', 'Mul', 'Mul']


@contextmanager
def without_logged_warnings() -> Iterator[None]:
    """Return a context in which the ``logging`` module drops warnings and all lower levels."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _with_tracer(graph: Graph, example: Tensor, axes: DynamicAxes) -> onnx.ModelProto:
    input_name, *output_names = axes
    options: dict[str, Any] = dict(input_names=[input_name], output_names=output_names, dynamic_axes=axes)
    if torch.__version__ >= '2.5':
        options['dynamo'] = False
    buffer: Any = io.BytesIO()
    torch.onnx.export(graph, (example[:1],), buffer, opset_version=_TRACER_OPSET, **options)
    return onnx.load_from_string(buffer.getvalue())


def _reorder_gelus(graph: onnx.GraphProto) -> None:
    """Turn ``x * (0.5 * (1 + erf))`` into ``(x * (1 + erf)) * 0.5``, which ONNX Runtime runs as one operation."""
    consumers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)

    for node in graph.node:
        # Follow the node's output for as long as only one node uses it.
        chain = [node]
        while len(chain) < len(_GELU_OPERATIONS):
            next_nodes = consumers[chain[-1].output[0]]
            if len(next_nodes) != 1:
                break
            chain.append(next_nodes[0])
        if [link.op_type for link in chain] != _GELU_OPERATIONS:
            continue

        divide, _, add, first_multiply, second_multiply = chain
        x = divide.input[0]
        if first_multiply.input[1] == add.output[0] and second_multiply.input[0] == x:
            half = first_multiply.input[0]
            first_multiply.input[0] = x
            second_multiply.input[:] = [first_multiply.output[0], half]


def _name_axes(graph: onnx.GraphProto, axes: DynamicAxes) -> None:
    for value in (*graph.input, *graph.output):
        for axis, axis_name in axes[value.name].items():
            value.type.tensor_type.shape.dim[axis].dim_param = axis_name


def _remove_stack_traces(graph: onnx.GraphProto) -> None:
    """Keep only the name of each node's module. The rest of its metadata is stack traces, with the user's paths."""
    for node in graph.node:
        kept = {entry.key: entry.value for entry in node.metadata_props if entry.key == 'namespace'}
        onnx.helper.set_metadata_props(node, kept)


def _with_current_exporter(graph: Graph, example: Tensor, axes: DynamicAxes) -> onnx.ModelProto:
    input_name, *output_names = axes
    dynamic_shape = dict.fromkeys(axes[input_name], torch.export.Dim.DYNAMIC)
    # The exporter takes an axis of size 1 to be fixed, so the example keeps both images if the batch size is free.
    if 0 not in dynamic_shape:
        example = example[:1]
    with without_logged_warnings():  # they list the optional packages that it could use
        program: Any = torch.onnx.export(
            graph,
            (example,),
            dynamo=True,
            opset_version=_EXPORTER_OPSET,
            dynamic_shapes=(dynamic_shape,),
            input_names=[input_name],
            output_names=output_names,
            verbose=False,
        )
    model = program.model_proto
    _reorder_gelus(model.graph)
    _name_axes(model.graph, axes)
    _remove_stack_traces(model.graph)
    return model


def _example_batch(graph: Graph, height: int, width: int) -> Tensor:
    """Return two inputs for the graph."""
    if isinstance(graph, BackboneGraph):
        return torch.randn(2, getattr(graph.model, 'in_channels', 3), height, width)
    image = torch.from_numpy(synthetic_image(height, width)).permute(2, 0, 1).float()
    return image.repeat(2, 1, 1, 1)


def _with_fixed_size(axes: DynamicAxes) -> DynamicAxes:
    """Return the axes that stay dynamic when the height and the width are fixed."""
    remaining = {}
    for name, axis_names in axes.items():
        remaining[name] = {axis: label for axis, label in axis_names.items() if label in ('batch', 'objects')}
    return remaining


def to_onnx(graph: Graph, shape: tuple[int, int] | None, tracer: bool) -> onnx.ModelProto:
    """Convert a graph to an ONNX model.

    Args:
        graph: The module to convert.
        shape: The fixed height and width of the input, or ``None`` to leave them free.
        tracer: Whether to use the older tracer even where the current exporter is installed.
    """
    height, width = shape or _EXAMPLE_SIZE
    example = _example_batch(graph, height, width)
    axes = _with_fixed_size(graph.axes) if shape else graph.axes
    has_current_exporter = torch.__version__ >= '2.9' and find_spec('onnxscript') is not None
    graph.eval()
    with warnings.catch_warnings(), torch.no_grad():
        # The warnings are about values that may have been frozen. The check at other sizes settles that.
        warnings.simplefilter('ignore')
        if has_current_exporter and not tracer:
            log_to_console(
                "Exporting with PyTorch's current exporter, which takes a minute or more. --tracer takes seconds."
            )
            try:
                return _with_current_exporter(graph, example, axes)
            except torch.onnx.OnnxExporterError as error:
                log_to_console(
                    f'The current exporter cannot convert this model ({type(error).__name__}), so the tracer is used.'
                )
        return _with_tracer(graph, example, axes)
