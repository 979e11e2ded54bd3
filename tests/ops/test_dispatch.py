import pytest
import torch
from torch.testing import assert_close

from plgvit_mm import PLGViT

from ..helpers import gradients, python, scrambled

SHALLOW = dict(embed_dims=16, depths=(1, 1, 1, 1), head_dim=8)


@pytest.mark.skipif(torch.cuda.is_available(), reason='there `plgvit verify` does this')
@pytest.mark.parametrize(
    'options, hooked, whole',
    [
        (dict(with_cp=True, drop_path_rate=0.9), None, True),
        (dict(global_branch='none', rel_pos_bias=False, frozen_stages=0), None, True),
        ({}, 'attn.global_branch', False),
        (dict(global_branch='ppm', ffn='mlp'), None, False),
    ],
)
def test_the_fused_model_is_the_plain_model(options, hooked, whole):
    pytest.importorskip('triton', minversion='3.4')
    results = []
    for impl in ('plain', 'fused'):
        torch.manual_seed(0)
        model = scrambled(PLGViT(SHALLOW, global_window_size=2, out_indices=(0, 1), impl=impl, **options))
        block = model.stages[1].blocks[0]
        x = torch.randn(3, 3, 17, 29)
        if hooked:
            block.get_submodule(hooked).register_forward_hook(lambda *arguments: 2 * arguments[2])
        nodes = []
        block.register_forward_hook(lambda *arguments, nodes=nodes: nodes.append(arguments[2].grad_fn))
        results.append(gradients(model, x))
        assert model.path == impl
        assert ('Block' in nodes[0].name()) == (whole and impl == 'fused')
        with torch.no_grad():
            results[-1] += model.eval()(x)
    assert_close(*results, atol=2e-3, rtol=1e-3)


@pytest.mark.skipif(torch.cuda.is_available(), reason='needs a machine with no GPU')
def test_kernels_that_cannot_run_are_reported_and_replaced():
    code = "import torch, plgvit_mm; m = plgvit_mm.PLGViT(impl='fused'); m(torch.ones(1, 3, 32, 32)); print(m.path)"
    output = python(code, TRITON_INTERPRET='0')
    assert "runs on the lean path (impl='fused'), since the kernels need" in output
    assert output.endswith('lean\n')


def saved_bytes(model, x):
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(x)
    return sum(storages.values())


@pytest.mark.parametrize('impl', ['lean', 'auto'])
def test_little_is_saved_for_the_backward_pass(impl):
    x = torch.randn(1, 3, 448, 448)
    arch = dict(embed_dims=64, depths=(2, 1, 1, 1))
    assert saved_bytes(PLGViT(arch, impl=impl), x) < 0.55 * saved_bytes(PLGViT(arch, impl='plain'), x)


@pytest.mark.slow
@pytest.mark.skipif(torch.__version__ < '2.8', reason='dynamic shapes are incomplete')
def test_compiling_gives_one_graph_and_few_of_them_for_ten_sizes():
    graphs = []
    model = scrambled(PLGViT(SHALLOW))
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(1) or graph)
    for step in range(10):
        x = torch.randn(2, 3, 480 + 32 * step, 800 - 27 * step)
        assert_close(compiled(x), model(x), atol=1e-3, rtol=1e-3)
    assert len(graphs) <= 3


@pytest.mark.skipif(torch.__version__ < '2.8', reason='it is checked with a recent compiler only')
@torch.no_grad()
def test_a_block_that_is_compiled_by_itself_gives_one_graph():
    model = scrambled(PLGViT(SHALLOW, out_indices=0))
    x = torch.randn(1, 3, 32, 40)
    expected = model(x)
    block = model.stages[0].blocks[0]
    block.forward = torch.compile(block.forward, fullgraph=True, backend='eager')
    assert_close(model(x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize('impl', ['plain', 'lean', 'auto'])
@pytest.mark.parametrize('options', [{}, dict(global_branch='ppm')])
def test_gradients_have_their_weights_strides(impl, options):
    """Otherwise DDP warns on every rank, even where only a dimension of size 1 differs."""
    model = PLGViT(SHALLOW, impl=impl, **options)
    sum(maps.square().mean() for maps in model(torch.randn(2, 3, 96, 128))).backward()
    assert [name for name, weight in model.named_parameters() if weight.grad.stride() != weight.stride()] == []
