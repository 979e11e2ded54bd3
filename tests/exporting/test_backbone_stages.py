"""The stages that export writes compute what the model's own stages do, at any size."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from plgvit_mm import PLGViT
from plgvit_mm.exporting.graphs import BackboneGraph
from plgvit_mm.models.block import Stage

from ..helpers import scrambled

ARCH = dict(embed_dims=16, depths=(1, 1, 2, 1), head_dim=4)
SHAPES = [(1, 1, 1), (3, 5, 70), (2, 61, 43), (1, 96, 96)]  # batch size, height and width


def backbone_and_graph(**options):
    backbone = scrambled(PLGViT(ARCH, impl='plain', window_size=3, global_window_size=4, **options)).eval()
    return backbone, BackboneGraph(SimpleNamespace(backbone=backbone)).eval()


@pytest.mark.parametrize(
    'options, stages_kept',
    [
        ({}, 0),
        (dict(pooling='max'), 0),
        (dict(pooling='avg'), 0),
        (dict(global_branch='none'), 0),
        (dict(rel_pos_bias=False), 0),
        (dict(downsample='patch'), 0),
        (dict(global_branch='ppm'), 3),
        (dict(channel_split=False), 3),
        (dict(ffn='mlp'), 4),
    ],
    ids=str,
)
@torch.no_grad()
def test_each_design_keeps_its_function(options, stages_kept):
    backbone, graph = backbone_and_graph(**options)
    assert sum(isinstance(stage, Stage) for stage in graph.model.stages) == stages_kept
    for batch, height, width in SHAPES:
        images = torch.randn(batch, 3, height, width)
        assert_close(graph(images), backbone(images), rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_the_file_takes_any_size_and_computes_shapes_once_for_each_stage():
    onnxruntime = pytest.importorskip('onnxruntime')
    from plgvit_mm.exporting.conversion import to_onnx

    backbone, graph = backbone_and_graph()
    model = to_onnx(graph, None, tracer=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for batch, height, width in SHAPES:
        images = torch.randn(batch, 3, height, width)
        outputs = session.run(None, dict(input=images.numpy()))
        for output, expected in zip(outputs, backbone(images), strict=True):
            np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-4)

    in_blocks = Counter(node.op_type for node in model.graph.node if '/blocks.' in node.name)
    assert in_blocks['Gemm'] == 4 * 6 + 4  # a block has six linear layers, or four without the global branch
    assert in_blocks['Range'] == in_blocks['Pad'] == 0
