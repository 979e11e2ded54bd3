import json
from pathlib import Path

import pytest
import torch

from plgvit_mm.analysis.speed.timing import Measurement, measure, peak_bytes, times_of
from plgvit_mm.api.benchmark import WORKLOADS
from plgvit_mm.ops import dispatch

from ..helpers import plgvit

CPU = torch.device('cpu')


def test_peak_memory_is_the_most_alive_at_once():
    def job():
        kept = torch.ones(2**20)
        for _ in range(3):
            torch.ones(2**21)
        return kept

    assert peak_bytes(job, CPU) == pytest.approx(3 * 2**22, rel=0.01)


def test_jobs_take_turns():
    order = []
    results = measure({name: lambda name=name: order.append(name) for name in 'ab'}, CPU, 3)
    assert ''.join(order) == 'ab' * 5
    assert len(results['a'].ms) == 3
    assert Measurement([1, 2, 4, 5, 90], 0).spread == 0.75


def test_the_given_clock_times_each_round():
    readings = iter([0, 1, 5, 8])
    assert times_of(dict(job=lambda: None), CPU, 2, clock=lambda: next(readings)) == dict(job=[1000, 3000])


@pytest.mark.slow
def test_every_work_runs_and_is_saved(capsys):
    pytest.importorskip('onnxruntime')
    assert plgvit('benchmark', '--shape', 64, 96, '--rounds', 2, '--no-compile', '--json', 'out.json') == 0
    output, saved = capsys.readouterr().out, json.loads(Path('out.json').read_text())
    assert saved['hardware'] in output
    assert [result['work'] for result in saved['results']] == list(WORKLOADS)
    for result in saved['results']:
        first, *rows = result['rows']
        for row in rows:
            assert row['speed_ratio'] == pytest.approx(sum(first['ms']) / sum(row['ms']))
            assert f'{row["speed_ratio"]:.2f}×' in output
            assert bool(row['peak_bytes']) != result['work'].startswith('onnx')
    names = {result['work']: [row['name'] for row in result['rows']] for result in saved['results']}
    assert names['onnx-backbone'] == names['onnx-detector'] == names['nano-train'] == ['ResNet-18', 'Nano']
    assert names['onnx-int8'] == ['float32', 'int8']


@pytest.mark.slow
def test_verify_passes(capsys):
    assert plgvit('verify') == 0
    assert 'fused: DDP on two ranks' in capsys.readouterr().out


@pytest.mark.slow
def test_verify_notices_a_wrong_path(capsys, monkeypatch):
    monkeypatch.setattr(
        dispatch, 'LEAN', dispatch.LEAN._replace(resize=lambda *args: 1.05 * dispatch.PLAIN.resize(*args))
    )
    assert plgvit('verify', '--impl', 'lean') == 1
    assert 'FAILED' in next(line for line in capsys.readouterr().out.splitlines() if 'float32' in line)
