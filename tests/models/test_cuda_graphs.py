"""The backbone's use of CUDA graphs.

Without a GPU, these tests replace the recording by a function that reruns its pass into the same tensors.
tests/cuda/device/test_backbone.py runs the real recording.
"""

import copy
from dataclasses import asdict

import pytest
import torch
from torch.testing import assert_close

from plgvit_mm import PLGViT, UserError
from plgvit_mm.analysis.speed import kernel_trial
from plgvit_mm.models import cuda_graphs
from plgvit_mm.ops import replay, selftest

from ..helpers import scrambled

DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
SHALLOW = dict(embed_dims=16, depths=(1, 1, 1, 1), head_dim=8)


@pytest.fixture(autouse=True)
def replays(monkeypatch):
    """Has an entry for each pass that was replayed."""
    seen = []
    real = replay.record

    def rerun(work):
        kept = [tensor.detach().clone() for tensor in work()]
        return lambda: [target.copy_(source.detach()) for target, source in zip(kept, work(), strict=True)]

    def record(passes, device):
        recorded = real(passes, device) if DEVICE == 'cuda' else list(map(rerun, passes))
        return [lambda work=work: seen.append(work) or work() for work in recorded]

    monkeypatch.setattr(replay, 'record', record)
    monkeypatch.setattr(cuda_graphs, 'DEVICE', DEVICE)
    monkeypatch.setattr(cuda_graphs, 'STREAK', 2)
    monkeypatch.setattr(selftest, 'verdict', lambda *_: selftest.Verdict(True, 'the test says so'))
    return seen


def pair(**options):
    eager = scrambled(PLGViT(SHALLOW, impl='lean', **options)).to(DEVICE)
    graphed = PLGViT(SHALLOW, impl='lean', cuda_graphs=True, **options).to(DEVICE)
    graphed.load_state_dict(eager.state_dict())
    return graphed, eager


def images(side=40):
    return torch.randn(2, 3, side, 48, device=DEVICE)


def loss(model, x):
    return sum(out[:, :3].square().mean() for out in model(x))


@pytest.mark.parametrize('frozen_stages', [-1, 1])
def test_training_with_summed_gradients_and_other_sizes_is_the_same(replays, frozen_stages):
    models = pair(frozen_stages=frozen_stages)
    optimisers = [torch.optim.SGD(model.parameters(), 0.01) for model in models]
    for sides in ((40, 40), (40, 40), (56, 40)):
        batches = list(map(images, sides))
        for model, optimiser in zip(models, optimisers, strict=True):
            optimiser.zero_grad()
            for x in batches:
                loss(model, x).backward()
            optimiser.step()
    assert len(replays) == 2 * 4
    assert_close(*(model.state_dict() for model in models), atol=1e-4, rtol=1e-4)


def test_two_calls_before_one_backward_pass_keep_their_activations(replays):
    models = pair()
    batches = [images() for _ in range(3)]
    for model in models:
        sum(loss(model, x) for x in batches).backward()
    assert len(replays) == 2
    assert_close(*([weight.grad for weight in model.parameters()] for model in models), atol=1e-4, rtol=1e-4)
    total = loss(models[0], batches[0])
    total.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match='one backward pass'):
        total.backward()


@torch.no_grad()
def test_results_outlive_later_calls_and_follow_new_weights_and_hooks(replays):
    graphed, eager = pair()
    batches = [images() for _ in range(3)]
    assert_close([graphed(x) for x in batches], [eager(x) for x in batches])
    assert len(replays) == 2
    assert copy.deepcopy(graphed)._graphs.recordings == {}
    for model in (graphed, eager):
        model.norm0.bias.data = model.norm0.bias + 1
    assert_close([graphed(x) for x in batches], [eager(x) for x in batches])
    graphed.norm1.register_forward_hook(lambda *arguments: 0 * arguments[2])
    assert not graphed(batches[0])[1].any()
    assert len(replays) == 4


@torch.no_grad()
def test_an_input_that_has_autocasts_type_is_recorded_under_autocast(replays):
    graphed, eager = pair()
    x = images().bfloat16()
    with torch.autocast(DEVICE, torch.bfloat16):
        assert_close([graphed(x) for _ in range(2)][-1], eager(x))
    assert len(replays) == 1


def test_graphs_that_failed_their_trial_are_not_used(replays, monkeypatch):
    monkeypatch.setattr(selftest, 'verdict', lambda *_: selftest.Verdict(False, 'their trial failed'))
    model = pair()[0]
    for _ in range(3):
        model(images())
    assert not replays
    with pytest.raises(UserError, match='with_cp'):
        PLGViT(SHALLOW, cuda_graphs=True, with_cp=True)


def test_the_trial_fails_a_replay_that_ignores_its_input(replays, monkeypatch):
    design = dict(asdict(PLGViT(SHALLOW).design), graphs_of='lean')
    right = kernel_trial.trial(torch.device(DEVICE), dict(design), torch.float32)
    monkeypatch.setattr(replay.Recording, '__call__', lambda self, x: replay._Replay.apply(self, *self.weights))
    wrong = kernel_trial.trial(torch.device(DEVICE), dict(design), torch.float32)
    assert replays
    assert right['error'] < right['limit'] < wrong['error']
