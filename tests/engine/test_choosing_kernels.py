"""When a training run tries the GPU kernels, and how its ranks agree on them."""

import signal
from pathlib import Path

import pytest
import torch

from plgvit_mm.engine import kernels, runner
from plgvit_mm.ops import selftest

from ..helpers import plgvit
from .toy import toy_run

GPU = torch.device('cuda', 0)


def test_the_trial_ends_before_the_memory_probe(monkeypatch):
    events = []

    def probe(run, size):
        events.append('probe')
        return run.plan

    monkeypatch.setattr(runner, 'get_device', lambda: 'cuda')
    monkeypatch.setattr(runner, 'choose_kernels', lambda run: events.append('trial'))
    monkeypatch.setattr(runner, 'fit_micro_batch', probe)
    assert plgvit('train', *toy_run('run', extra='largest_input = (16, 16)')) == 0
    assert events == ['trial', 'probe']


def test_a_signal_during_the_trial_ends_the_run_before_any_step(monkeypatch):
    monkeypatch.setattr(runner, 'choose_kernels', lambda run: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match='143'):
        plgvit('train', *toy_run('run'))
    assert list(Path('run').glob('*.pth')) == []


@pytest.mark.parametrize(
    'is_first, here, other, expected, trials',
    [
        (True, True, True, True, 1),
        (False, True, True, True, 1),
        (True, True, False, False, 1),
        (False, False, True, False, 1),
        (False, True, False, False, 0),
    ],
    ids=['first agrees', 'second agrees', 'first is overruled', 'second refuses', 'second does not repeat a failure'],
)
def test_two_ranks_use_the_kernels_only_together(monkeypatch, is_first, here, other, expected, trials):
    requests = []

    def trial(request, cache_file):
        requests.append(request)
        return selftest.Verdict(here, 'the test says so')

    def reduce_over_ranks(value, op):
        if op == 'min':
            return min(value, other)
        return value if is_first else other  # only the first rank has asked by then

    monkeypatch.setattr(selftest, '_known', {})
    monkeypatch.setattr(selftest, '_cache_file', lambda *_: Path('absent.json'))
    monkeypatch.setattr(selftest, '_try_and_cache', trial)
    monkeypatch.setattr(kernels, 'is_main_process', lambda: is_first)
    monkeypatch.setattr(kernels, 'reduce_over_ranks', reduce_over_ranks)
    assert kernels._agreed_verdict(GPU, {}, torch.float32).fused == expected
    assert selftest.verdict(GPU, {}, torch.float32).fused == expected  # what the backbone is told in each step
    assert len(requests) == trials
