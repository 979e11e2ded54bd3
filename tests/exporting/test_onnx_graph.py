"""The graph that each of PyTorch's exporters writes is one that ONNX Runtime can optimise."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from plgvit_mm.exporting.graphs import BackboneGraph

onnx = pytest.importorskip('onnx')
onnxruntime = pytest.importorskip('onnxruntime')


class Gelus(nn.Module):
    """Two real GELUs, and a third whose gate is also used elsewhere, so that it must stay as it is."""

    out_indices = (0, 1)

    def forward(self, x):
        gate = 0.5 * (torch.erf(x.sin() / 2**0.5) + 1)
        return F.gelu(F.gelu(x) - 1), x.sin() * gate + gate


@pytest.mark.parametrize('tracer', [True, False])
def test_onnx_runtime_runs_each_gelu_as_one_operation(tracer):
    from plgvit_mm.exporting.conversion import to_onnx

    model = to_onnx(BackboneGraph(SimpleNamespace(backbone=Gelus())), (8, 9), tracer)
    onnx.checker.check_model(model)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = 'optimised.onnx'
    x = torch.randn(2, 3, 8, 9)
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, dict(input=x.numpy()))
    for output, expected in zip(outputs, Gelus()(x), strict=True):
        np.testing.assert_allclose(output, expected, atol=1e-5)
    operations = [node.op_type for node in onnx.load('optimised.onnx').graph.node]
    assert operations.count('Erf') == 1
    assert sum(name.endswith('Gelu') for name in operations) == 2
