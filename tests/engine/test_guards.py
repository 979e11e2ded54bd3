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
    from plgvit_mm.engine.cpu_amp import CpuAmpOptimWrapper, OptimWrapper

    monkeypatch.setattr(CpuAmpOptimWrapper, 'optim_context', OptimWrapper.optim_context)
    assert 'the model computed in float32' in refusal(capsys, 'train', *toy_run('run', flags=['--amp']))


@pytest.mark.skipif(torch.__version__ < '2.3', reason='no mixed precision on the CPU')
@pytest.mark.parametrize('fast', [False, True])
def test_mixed_precision_warns_where_the_cpu_only_emulates_it(fast, monkeypatch, recwarn):
    monkeypatch.setattr(torch.backends.cpu, 'get_cpu_capability', lambda: 'AVX512')
    monkeypatch.setattr('plgvit_mm.ops.precision.has_fast_bfloat16', lambda _: fast)
    assert plgvit('train', *toy_run('run', flags=['--amp'])) == 0
    assert any('several times slower' in str(warning.message) for warning in recwarn) != fast


HALF = dict(flags=['--amp'], extra="optim_wrapper.update(dtype='float16', loss_scale=dict(init_scale=4.0))")


@pytest.mark.skipif(torch.__version__ < '2.3', reason='no mixed precision on the CPU')
def test_one_overflow_in_float16_is_skipped_and_many_stop_the_run(capsys):
    assert plgvit('train', *toy_run('run', 'model.fail_at=2', **HALF)) == 0
    saved = torch.load('run/epoch_2.pth', weights_only=True)
    assert saved['optimizer']['loss_scaler']['scale'] == 2
    assert 'overflowed at step 2' in log_of('run')
    assert all(value.isfinite().all() for value in saved['state_dict'].values())
    always = ['model.fail_at=2', 'model.failure=lasting', 'train_dataloader.dataset.size=400']
    assert 'at step 21 (loss), for the 20th time' in refusal(capsys, 'train', *toy_run('other', *always, **HALF))
