"""An int8 file runs in ONNX Runtime's integer kernels, which are those that use VNNI where the CPU has it."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from plgvit_mm import PLGViT
from plgvit_mm.exporting.graphs import IMAGE_AXES, Graph

from ..helpers import scrambled

onnx = pytest.importorskip('onnx')
onnxruntime = pytest.importorskip('onnxruntime')


class FirstStage(Graph):
    axes = dict(image=IMAGE_AXES, features={0: 'batch', 2: 'rows', 3: 'columns'})

    def forward(self, image):
        return self.model.backbone(image)


@pytest.mark.parametrize('tracer', [True, pytest.param(False, marks=pytest.mark.slow)])
def test_each_linear_layer_is_one_integer_operation(tracer):
    from plgvit_mm.exporting.conversion import to_onnx
    from plgvit_mm.exporting.quantisation import to_int8

    backbone = scrambled(PLGViT(dict(embed_dims=32, depths=(1, 1, 1, 1), head_dim=16), out_indices=0)).eval()
    onnx.save(to_onnx(FirstStage(nn.ModuleDict(dict(backbone=backbone))), None, tracer), 'fp32.onnx')
    image = torch.randn(1, 3, 48, 64)
    to_int8(Path('fp32.onnx'), Path('int8.onnx'), [image.numpy()])

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = 'optimised.onnx'
    [features] = onnxruntime.InferenceSession('int8.onnx', options).run(None, dict(image=image.numpy()))
    operations = Counter(node.op_type for node in onnx.load('optimised.onnx').graph.node)
    assert operations['QGemm'] == 6
    assert operations['Gemm'] == 0
    assert operations['QLinearConv'] == 1  # the stride-2 convolution. The 1×1 convolution stays in float32.
    assert operations['DequantizeLinear'] == 1  # after that convolution

    expected = backbone(image)[0].detach().numpy()
    [full_features] = onnxruntime.InferenceSession('fp32.onnx').run(None, dict(image=image.numpy()))
    np.testing.assert_allclose(full_features, expected, rtol=1e-4, atol=1e-4)
    assert np.linalg.norm(features - expected) < 0.1 * np.linalg.norm(expected)
