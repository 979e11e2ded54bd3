import math
from pathlib import Path

import pytest
import torch

from ..helpers import log_of, plgvit, refusal, scalars_of, train_shapes
from .toy import toy_run


def test_a_loss_that_is_not_finite_stops_the_run_before_it_saves(capsys):
    assert 'not finite at step 2' in refusal(capsys, 'train', *toy_run('run', 'model.fail_at=2'))
    assert not list(Path('run').glob('*.pth'))


def test_out_of_memory_ends_with_the_settings_that_help(capsys):
    message = refusal(capsys, 'train', *toy_run('run', 'model.fail_at=1', 'model.failure=memory'))
    assert all(text in message for text in ('out of memory', 'train_dataloader.batch_size', 'with_cp=True', '--amp'))


@pytest.mark.skipif(torch.__version__ < '2.3', reason='no mixed precision on the CPU')
@pytest.mark.parametrize('dtype', ['bfloat16', 'float16'])
def test_mixed_precision_is_really_on_and_finite(shapes, dtype):
    options = [f'optim_wrapper.dtype={dtype}', 'train_dataloader.dataset.indices=4']
    assert plgvit('train', *train_shapes(shapes, 'run', *options, flags=['--amp', '--no-validate'])) == 0
    assert f'Precision: {dtype}, mixed' in log_of('run')
    assert math.isfinite(scalars_of('run')[0]['loss'])


@pytest.mark.skipif(torch.__version__ < '2.3', reason='no mixed precision on the CPU')
def test_mixed_precision_that_is_silently_off_stops_the_run(capsys, monkeypatch):
    from plgvit_mm.compat.cpu_amp import CpuAmpOptimWrapper, OptimWrapper

    monkeypatch.setattr(CpuAmpOptimWrapper, 'optim_context', OptimWrapper.optim_context)
    assert 'the model computed in float32' in refusal(capsys, 'train', *toy_run('run', flags=['--amp']))
