"""Each outcome of the kernels' trial, with a small program in the place of the real one."""

import json
import os
import re
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from plgvit_mm import PLGViT
from plgvit_mm.ops import selftest

GPU = torch.device('cuda', 0)
DESIGN = dict(embed_dims=64)
LEAVES_A_FILE = 'open("ran", "w")'


@pytest.fixture(autouse=True)
def said(monkeypatch, tmp_path):
    """Give each test an empty cache, and collect the lines that are shown to the user."""
    lines = []
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))
    monkeypatch.setattr(selftest, '_known', {})
    monkeypatch.setattr(selftest, 'log_to_console', lines.append)
    monkeypatch.setattr(torch.cuda, 'get_device_name', lambda device: 'A100')
    return lines


@pytest.fixture
def ask(monkeypatch):
    """Ask for a verdict as a new process would, with a line of Python as the trial."""

    def verdict(program, gpu='A100', dtype=torch.float16):
        monkeypatch.setattr(selftest, '_known', {})
        monkeypatch.setattr(torch.cuda, 'get_device_name', lambda device: gpu)
        monkeypatch.setattr(selftest, 'TRIAL', [sys.executable, '-c', f'import json, os, time; {program}'])
        return selftest.verdict(GPU, DESIGN, dtype)

    return verdict


def measures(error=0, speed=2):
    return f'print(json.dumps(dict(error=float({error!r}), limit=0.01, speed={speed})))'


@pytest.mark.parametrize(
    'program, fused, reason',
    [
        (measures(0.001, 1.5), True, '1.50×'),
        (measures(0.001, 1.01), False, '1.01×'),
        (measures(0.5, 3), False, 'differ from the plain path'),
        (measures('nan', 3), False, 'differ from the plain path'),
        (f'print("a warning"); print(7); {measures()}; print("{{}}"); print("at exit")', True, '2.00×'),
    ],
    ids=['faster', 'hardly faster', 'wrong', 'NaN', 'extra output'],
)
def test_a_completed_trial_is_announced_and_runs_once(ask, said, program, fused, reason):
    verdict = ask(program)
    assert verdict.fused == fused
    assert reason in verdict.reason
    assert ask(LEAVES_A_FILE) == verdict
    assert not Path('ran').exists()
    assert said == ['Testing the Triton kernels in float16 on this GPU. This can take a few minutes.']


@pytest.mark.parametrize(
    'program, reason',
    [
        ('os.kill(os.getpid(), 15)', 'status -15'),
        ('raise RuntimeError("CUDA out of memory")', 'out of memory'),
        ('raise RuntimeError("device is busy or unavailable")', 'busy or unavailable'),
        ('print("nothing")', 'printed no result'),
    ],
)
def test_a_trial_that_did_not_complete_is_repeated(ask, program, reason):
    verdict = ask(program)
    assert not verdict.fused
    assert reason in verdict.reason
    assert ask(measures()).fused


@pytest.mark.parametrize('has_killpg', [True, False], ids=['POSIX', 'Windows'])
def test_a_trial_that_hangs_is_ended_and_repeated(ask, monkeypatch, has_killpg):
    if not has_killpg:
        monkeypatch.delattr(os, 'killpg')
    with monkeypatch.context() as patch:
        patch.setattr(selftest, 'SECONDS', 0.1)
        assert 'took over 0.1 s' in ask('time.sleep(600)').reason
    assert ask(measures()).fused


def test_another_gpu_or_precision_has_a_trial_of_its_own(ask):
    assert ask(measures(speed=2)).fused
    assert not ask(measures(speed=1), gpu='L4').fused
    assert not ask(measures(speed=1), dtype=torch.float32).fused


@pytest.mark.parametrize('spoil', [Path.unlink, lambda path: path.write_text('[tr')], ids=['deleted', 'damaged'])
def test_the_reason_names_the_cache_file(ask, spoil):
    reason = ask(measures(speed=1)).reason
    spoil(Path(re.search('delete (.*) to test them again', reason)[1]))
    assert ask(measures(speed=2)).fused


def test_prediction_uses_a_cached_verdict_but_starts_no_trial(ask, said):
    with torch.no_grad():
        assert not ask(f'{LEAVES_A_FILE}; {measures()}').fused
    assert not Path('ran').exists()
    assert said == []
    assert selftest.verdict(GPU, DESIGN, torch.float16).fused  # training later in the same process
    with torch.no_grad():
        assert ask(measures(speed=1)).fused


def test_the_version_of_triton_comes_from_its_module(monkeypatch):
    monkeypatch.setitem(sys.modules, 'triton', SimpleNamespace(__version__='9.9', __spec__=True))
    assert selftest._software_versions.__wrapped__()['triton'] == '9.9'


def test_the_trial_has_the_parents_modules_and_not_the_working_folders(monkeypatch, tmp_path):
    library = tmp_path / 'library'
    library.mkdir()
    (library / 'small_trial.py').write_text(f'import json, plgvit_mm\ndef main(request): {measures()}')
    for name in ('json.py', 'plgvit_mm.py'):
        Path(name).write_text('raise SystemExit("shadowed")')
    monkeypatch.setattr(sys, 'path', ['', str(tmp_path), str(library), *sys.path])
    monkeypatch.setattr(selftest, '_program', 'small_trial')
    assert '2.00×' in selftest.verdict(GPU, DESIGN, torch.float16).reason


def test_the_real_trial_reads_the_request_and_prints_a_readable_result(monkeypatch, capsys):
    module = import_module(selftest._program)
    measured = dict(error=0.001, limit=0.01, speed=2)
    calls = []

    def trial(*arguments):
        calls.append(arguments)
        print('an unfinished line', end='')
        return measured

    monkeypatch.setattr(module, 'trial', trial)
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', True)  # so that it is restored
    module.main(json.dumps(dict(device='cpu', design=DESIGN, dtype='float16')))
    assert calls == [(torch.device('cpu'), DESIGN, torch.float16)]
    assert selftest._measurements(capsys.readouterr().out) == measured


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="the design is sized for Triton's interpreter")
def test_the_real_trial_passes_right_kernels_and_fails_wrong_ones(monkeypatch):
    pytest.importorskip('triton', minversion='3.4')
    from plgvit_mm.analysis.speed import kernel_trial
    from plgvit_mm.ops.triton import sampling

    monkeypatch.setattr(kernel_trial, '_speedup', lambda *_: 1.0)
    design = asdict(PLGViT(dict(embed_dims=16, depths=(1, 1, 1, 1), head_dim=8), global_window_size=2).design)
    right = kernel_trial.trial(torch.device('cpu'), dict(design, out_indices=0), torch.float32)
    resize = sampling.resize_forward
    monkeypatch.setattr(sampling, 'resize_forward', lambda *args: 1.1 * resize(*args))
    wrong = kernel_trial.trial(torch.device('cpu'), dict(design, out_indices=0), torch.float32)
    assert right['error'] < right['limit'] < wrong['error']
