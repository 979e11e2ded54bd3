import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from ..helpers import log_of, plgvit, refusal, scalars_of
from . import toy
from .toy import toy_run

BY_ITERATION = """
train_cfg = dict(by_epoch=False, max_iters=8, val_interval=1000000)
train_dataloader['sampler'] = dict(type='InfiniteSampler')
param_scheduler = [dict(type='PolyLR', by_epoch=False)]
default_hooks['checkpoint'].update(by_epoch=False, interval=4)
log_processor['by_epoch'] = False
"""


def assert_same_end(one, other):
    ours, theirs = torch.load(one, weights_only=True), torch.load(other, weights_only=True)
    assert_close(ours['state_dict'], theirs['state_dict'], rtol=0, atol=0)
    assert_close(ours['optimizer']['state'], theirs['optimizer']['state'], rtol=0, atol=0)
    assert ours['optimizer'].get('loss_scaler') == theirs['optimizer'].get('loss_scaler')
    assert ours['param_schedulers'] == theirs['param_schedulers']
    assert ours['meta']['iter'] == theirs['meta']['iter']


@pytest.mark.parametrize('amp', [False, True])
def test_resuming_at_an_epochs_end_equals_an_unbroken_run(amp):
    if amp and torch.__version__ < '2.3':
        pytest.skip('no mixed precision on the CPU')
    extra = "optim_wrapper = dict(optimizer=dict(type='AdamW'))\n"
    if amp:
        extra += "optim_wrapper.update(type='AmpOptimWrapper', loss_scale=dict(growth_interval=3))"
    assert plgvit('train', *toy_run('unbroken', extra=extra)) == 0
    assert plgvit('train', *toy_run('resumed', flags=['--resume', 'unbroken/epoch_1.pth'], extra=extra)) == 0
    assert_same_end('unbroken/epoch_2.pth', 'resumed/epoch_2.pth')
    if amp:
        assert torch.load('resumed/epoch_2.pth')['optimizer']['loss_scaler']['scale'] == 2**17


@pytest.mark.parametrize(
    'extra, step, last',
    [('', 1, 'epoch_2.pth'), ('', 2, 'epoch_2.pth'), ('', 3, 'epoch_2.pth'), (BY_ITERATION, 3, 'iter_8.pth')],
    ids=['mid-epoch', 'last-step-of-epoch', 'second-epoch', 'by-iteration'],
)
def test_sigterm_saves_and_resuming_repeats_nothing(extra, step, last):
    assert plgvit('train', *toy_run('unbroken', extra=extra)) == 0
    with pytest.raises(SystemExit, match='143'):
        plgvit('train', *toy_run('first', extra=f"{extra}\ncustom_hooks = [dict(type='ToySignalHook', step={step})]"))
    shutil.move('first', 'moved')
    assert plgvit('train', *toy_run('moved', 'randomness.seed=99', flags=['--resume'], extra=extra)) == 0
    assert_same_end(f'unbroken/{last}', f'moved/{last}')


def test_resuming_at_step_100000_reads_a_few_samples():
    extra = BY_ITERATION + "param_scheduler[0]['end'] = 200000\n"
    assert plgvit('train', *toy_run('run', extra=extra)) == 0
    checkpoint = torch.load('run/iter_8.pth', weights_only=True)
    checkpoint['meta']['iter'] = checkpoint['param_schedulers'][0]['last_step'] = 100_000
    checkpoint['param_schedulers'][0]['_global_step'] = 100_000
    checkpoint['optimizer']['param_groups'][0]['lr'] = 0.005
    torch.save(checkpoint, 'late.pth')
    toy.READ.clear()
    late = toy_run('late', 'train_cfg.max_iters=100002', flags=['--resume', 'late.pth', '--no-validate'], extra=extra)
    assert plgvit('train', *late) == 0
    assert len(toy.READ) == 16
    assert [row['lr'] for row in scalars_of('late')] == pytest.approx([0.005, 0.005 - 5e-8], rel=1e-5)


def test_resume_with_nothing_to_resume_says_so_and_starts():
    assert plgvit('train', *toy_run('run', flags=['--resume'])) == 0
    assert 'nothing to resume' in log_of('run')
    assert Path('run/epoch_2.pth').exists()


def test_weights_alone_cannot_be_resumed(capsys):
    torch.save({'head.bias': torch.ones(1)}, 'bare.pth')
    assert 'bare.pth: cannot resume' in refusal(capsys, 'train', *toy_run('run', flags=['--resume', 'bare.pth']))
