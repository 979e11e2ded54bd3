"""The backbone's compute paths and CUDA graphs on a CUDA device, and the tools that check and time them."""

import itertools
import json
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from torch.torch_version import TorchVersion

from plgvit_mm import PLGViT
from plgvit_mm.analysis.speed import agreement, backbones, detectors, kernel_trial
from plgvit_mm.config.loading import load_config
from plgvit_mm.models.arch import ARCHS
from plgvit_mm.ops import dispatch, precision, replay

from ...helpers import plgvit, scrambled, shell
from ..prepare_gpu import run_kernels_once
from . import ON_STANDIN

pytestmark = pytest.mark.slow

CUDA = torch.device('cuda', 0)
SHALLOW = dict(embed_dims=16, depths=(1, 1, 1, 1), head_dim=8)


@pytest.fixture
def kernels(monkeypatch):
    """For a test of the Triton kernels. The stand-in counts their launches, and leaves their outputs unwritten."""
    obstacle = dispatch.triton_unsupported_reason(torch.empty(1, 3, 1, 1, device=CUDA))
    if obstacle:
        pytest.skip(obstacle)
    if ON_STANDIN:
        import triton

        from .. import standin

        def count_launch(kernel, *args, **kwargs):
            standin.OPERATIONS[kernel.__name__] += 1

        monkeypatch.setattr(triton.JITFunction, 'run', count_launch)


@pytest.fixture
def small_check_images(monkeypatch):
    """Crop the images of `plgvit verify` and of the trials, whose size is meant for a real GPU."""
    full_size_images = agreement.Trial.images

    def cropped_images(trial, seed=0):
        return full_size_images(trial, seed)[:, :, :40, :72].contiguous()

    monkeypatch.setattr(agreement.Trial, 'images', cropped_images)


def outputs_and_gradients(impl, device):
    """Run a model that has a frozen weight, a hooked layer and recomputed blocks. Only CUDA computes in float16."""
    torch.manual_seed(0)
    arch = dict(embed_dims=16, depths=(2, 1, 2, 1), head_dim=8)
    model = scrambled(PLGViT(arch, impl=impl, pooling='avg', with_cp=True)).to(device)
    images = torch.randn(2, 3, 64, 96).to(device)
    first_block, second_block = model.stages[0].blocks
    first_block.ffn.fc1.weight.requires_grad_(False)
    second_block.attn.local_branch.qkv.register_forward_hook(lambda *_: None)

    with torch.autocast('cuda'):
        outputs = model(images)
    output_gradients = [torch.randn(output.shape).to(output) for output in outputs]
    torch.autograd.backward(outputs, output_gradients)
    gradients = [weight.grad for weight in model.parameters() if weight.requires_grad]
    return [tensor.cpu() for tensor in (*outputs, *gradients)]


def relative_errors(tensors, references):
    errors = []
    for tensor, reference in zip(tensors, references, strict=True):
        errors.append((tensor - reference).norm() / reference.norm())
    return torch.stack(errors)


def test_the_lean_path_is_as_exact_as_the_plain_one():
    references = outputs_and_gradients('plain', 'cpu')
    plain_errors = relative_errors(outputs_and_gradients('plain', 'cuda'), references)
    lean_errors = relative_errors(outputs_and_gradients('lean', 'cuda'), references)
    assert 1.5 * plain_errors.mean() < 0.005
    assert lean_errors.mean() < 1.5 * plain_errors.mean()
    # The worst is the gradient of a gate, a sum whose terms nearly cancel, and it moves with the hardware's rounding.
    assert lean_errors.max() < 0.05


def count_operations(model):
    """Count the device operations of a forward and backward pass in float16, which are a floor for its launches."""
    from .. import standin

    model = model.to('cuda')
    images = torch.randn(2, 3, 64, 96).to('cuda')
    with torch.no_grad(), torch.autocast('cuda'):
        model(images)
    standin.OPERATIONS.clear()
    with torch.autocast('cuda'):
        outputs = model(images)
    torch.autograd.backward(outputs, [torch.ones_like(output) for output in outputs])
    return standin.OPERATIONS.total()


@pytest.mark.skipif(not ON_STANDIN, reason='only the stand-in counts operations')
def test_the_number_of_operations_is_near_that_of_swin(kernels):
    from mmdet.models.backbones import SwinTransformer

    counts = dict(swin=count_operations(SwinTransformer(drop_path_rate=0.2)))
    for impl in ('plain', 'lean', 'fused'):
        counts[impl] = count_operations(PLGViT(impl=impl, drop_path_rate=0.2))
    print(counts)  # docs/performance.md quotes them
    assert counts['fused'] < 1.2 * counts['swin']
    assert counts['lean'] < 2.2 * counts['swin']
    assert counts['lean'] < counts['plain']


@pytest.mark.parametrize('speed, expected_path', [(2.0, 'fused'), (0.5, 'lean')])
def test_auto_takes_the_kernels_only_if_they_win_their_trial(kernels, set_trial_speed, speed, expected_path):
    set_trial_speed(speed)
    model = PLGViT(dict(ARCHS['tiny'], depths=(1, 1, 1, 1))).to(CUDA)
    model(torch.randn(1, 3, 64, 96, device=CUDA))
    assert model.path == expected_path


def test_the_kernels_can_be_compiled_ahead(kernels):
    assert run_kernels_once('nano', torch.float16) == 'fused'


def test_cuda_graphs_pass_their_trial(small_check_images, monkeypatch):
    real_record = replay.record
    passes_recorded = []

    def record(passes, device):
        passes_recorded.append(len(passes))
        return real_record(passes, device)

    monkeypatch.setattr(replay, 'record', record)
    design = dict(asdict(PLGViT(SHALLOW).design), graphs_of='lean')
    result = kernel_trial.trial(CUDA, design, torch.float16)
    assert passes_recorded == [2, 1]  # a forward and a backward pass, then a forward pass with no gradients
    assert result['error'] <= result['limit']


@pytest.mark.skipif(not ON_STANDIN, reason='a real GPU runs the whole of `plgvit verify`')
def test_the_first_checks_of_verify_pass(small_check_images, monkeypatch):
    """The later checks start processes of their own, which would have no stand-in."""
    size = next(iter(ARCHS))
    monkeypatch.setitem(ARCHS, size, SHALLOW)
    checks = list(itertools.islice(agreement.checks('lean', CUDA), 3))
    assert [check.name for check in checks] == [f'{size}, float32', f'{size}, float16', f'{size}, bfloat16']
    for check in checks:
        assert check.passed, check


@pytest.mark.skipif(ON_STANDIN, reason='the stand-in cannot run the kernels, or a second process')
def test_verify_passes():
    impls = ['lean']
    if not dispatch.triton_unsupported_reason(torch.empty(1, 3, 1, 1, device=CUDA)):
        impls.append('fused')
    shell(sys.executable, '-m', 'plgvit_mm', 'verify', '--impl', *impls)


def test_the_benchmark_times_every_path_and_its_graph(kernels, monkeypatch):
    monkeypatch.setitem(ARCHS, 'tiny', dict(ARCHS['tiny'], depths=(1, 1, 1, 1)))
    monkeypatch.setattr(backbones, 'find_spec', lambda name: None)  # timm's models add time, and no code of ours
    quick = ['--work', 'infer', '--shape', 64, 96, '--rounds', 2, '--no-compile']
    assert plgvit('benchmark', *quick, '--cuda-graphs', '--json', 'out.json') == 0

    saved = json.loads(Path('out.json').read_text())
    assert saved['hardware'].startswith(torch.cuda.get_device_name())
    [result] = saved['results']
    assert result['precision'] == 'bfloat16'
    names = [row['name'].removeprefix('PLG-ViT-T, ') for row in result['rows']]
    assert names == [backbones.BASELINE, 'plain', 'lean', 'lean, CUDA graph', 'fused', 'fused, CUDA graph']


def test_the_benchmark_trains_its_detector_in_mixed_precision():
    options = {
        'model.backbone.impl': 'lean',
        'model.backbone.arch': dict(SHALLOW, embed_dims=64, _delete_=True),
        'model.roi_head.bbox_head.fc_out_channels': 32,
        'model.train_cfg.rcnn.sampler.num': 8,
    }
    cfg = load_config('mask_rcnn_plgvit_t_1x', options)
    step = detectors.training_job(cfg, detectors.random_batch(1, 64, 96, classes=80), CUDA)
    step()
    assert cfg.optim_wrapper.type == 'AmpOptimWrapper'


def test_autocast_is_also_read_with_the_functions_of_older_pytorch(monkeypatch):
    monkeypatch.setattr(torch, '__version__', TorchVersion('2.1.0'))
    x = torch.zeros(1, device=CUDA)
    assert precision.autocast_dtype(x) is None
    with torch.autocast('cuda', torch.float16):
        assert precision.autocast_dtype(x) == torch.float16
