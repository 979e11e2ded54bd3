import json
from pathlib import Path

import pytest
import torch
from mmengine.device import get_device
from mmengine.device import utils as mmengine_device
from mmengine.registry import RUNNERS

from plgvit_mm import UserError
from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.device import check_gpu, running_on

from ..helpers import log_of, plgvit, refusal
from .toy import toy_run


@pytest.fixture(autouse=True)
def no_choice(monkeypatch):
    monkeypatch.delenv('CUDA_VISIBLE_DEVICES', raising=False)


def fake_driver(monkeypatch, driver, capability):
    """Put an nvidia-smi on the path. With no capability it refuses that query, as old drivers do."""
    answer = f'echo {capability}' if capability else 'exit 2'
    script = f'case $1 in *name) echo Some GPU;; *driver_version) echo {driver};; *compute_cap) {answer};; esac'
    Path('nvidia-smi').write_text(f'#!/bin/sh\n{script}\n')
    Path('nvidia-smi').chmod(0o755)
    monkeypatch.setenv('PATH', str(Path.cwd()), prepend=':')


def fake_gpu(monkeypatch, capability, architectures):
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    monkeypatch.setattr(torch.cuda, 'get_device_capability', lambda: capability)
    monkeypatch.setattr(torch.cuda, 'get_device_name', lambda: 'Some GPU')
    monkeypatch.setattr(torch.cuda, 'get_arch_list', lambda: architectures)


@pytest.mark.parametrize(
    'driver, capability, build',
    [
        ('535.104.05', '8.6', 'cu126'),
        ('470.82', None, 'cu118'),
        ('575.51', '12.0', 'cu128'),
        ('580.65', '12.0', 'cu130'),
        ('580.65', '7.0', 'cu126'),
    ],
)
def test_a_gpu_that_pytorch_cannot_see_stops_the_run(monkeypatch, driver, capability, build):
    fake_driver(monkeypatch, driver, capability)
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    with pytest.raises(UserError, match=f'(?s)Some GPU, driver {driver}.*pip install.*{build}'):
        check_gpu()
    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '')
    check_gpu()


@pytest.mark.parametrize(
    'capability, architectures, build',
    [((7, 0), ['sm_75', 'compute_100'], 'cu126'), ((12, 0), ['sm_50', 'sm_90'], 'cu128')],
)
def test_a_gpu_that_the_wheel_lacks_stops_the_run(monkeypatch, capability, architectures, build):
    fake_driver(monkeypatch, '570.86', None)
    fake_gpu(monkeypatch, capability, architectures)
    with pytest.raises(UserError, match=f'(?s)no kernels for the Some GPU.*{build}'):
        check_gpu()


@pytest.mark.parametrize('capability', [(7, 5), (8, 9), (12, 0)])
def test_a_gpu_that_the_wheel_serves_is_accepted(monkeypatch, capability):
    fake_gpu(monkeypatch, capability, ['sm_75', 'sm_80', 'sm_90a', 'compute_100'])
    assert check_gpu() is None


def test_device_cpu_trains_and_tests_beside_an_unusable_gpu(monkeypatch, capsys):
    fake_driver(monkeypatch, '535.1', '8.6')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    extra = 'test_dataloader = val_dataloader\ntest_evaluator = val_evaluator\ntest_cfg = dict()\n'
    arguments = toy_run('run', 'train_cfg.max_epochs=1', extra=extra)
    assert '--device cpu' in refusal(capsys, 'train', *arguments)

    assert plgvit('train', '--device', 'cpu', *arguments) == 0
    assert plgvit('test', arguments[0], 'run/epoch_1.pth', '--work-dir', 'run', '--device', 'cpu') == 0
    validated, tested = map(json.loads, Path('run/results.jsonl').read_text().splitlines())
    assert tested['metrics']['toy/error'] == pytest.approx(validated['metrics']['toy/error'])


def test_apple_silicon_trains_on_the_cpu_and_says_so(monkeypatch):
    monkeypatch.setattr(mmengine_device, 'DEVICE', 'mps')
    monkeypatch.setattr('plgvit_mm.engine.device._has_apple_gpu', lambda: True)
    assert plgvit('train', *toy_run('run', 'train_cfg.max_epochs=1')) == 0
    assert 'Device: the CPU' in log_of('run')
    assert "Apple's GPU is not used" in log_of('run')
    assert get_device() == 'mps'  # other models in the process keep MMEngine's choice


def test_apple_silicon_trains_on_the_cpu_under_upstreams_script_too(monkeypatch):
    monkeypatch.setattr(mmengine_device, 'DEVICE', 'mps')
    path = toy_run('run', extra="runner_type = 'PLGViTRunner'\nwork_dir = 'run'\nexperiment_name = 'upstream'")[0]
    model = RUNNERS.build(load_config(path)).train()  # as MMDetection's train.py does
    assert next(model.parameters()).device.type == 'cpu'
    assert Path('run/epoch_2.pth').is_file()
    assert get_device() == 'mps'


@pytest.mark.parametrize('name, words', [('gpu', 'cpu, cuda or cuda:N'), ('cuda:99', 'not available')])
def test_an_unknown_device_is_refused(capsys, name, words):
    assert words in refusal(capsys, 'train', '--device', name, *toy_run('run'))
    assert not Path('run').exists()


def test_ranks_cannot_all_take_one_gpu():
    with pytest.raises(UserError, match='each rank takes its own GPU'), running_on('cuda:1', distributed=True):
        pass
