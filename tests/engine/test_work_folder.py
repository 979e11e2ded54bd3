import errno
import json
import shutil
import signal
from pathlib import Path

import pytest
import torch

import plgvit_mm
from plgvit_mm.engine.work_folder import locked

from ..helpers import log_of, plgvit, refusal, scalars_of, state_of
from .toy import toy_run

BEST = ['default_hooks.checkpoint.save_best=toy/error', 'default_hooks.checkpoint.rule=less']
COSINE = "param_scheduler = [dict(type='CosineAnnealingLR', convert_to_iter_based=True)]"


def snapshot(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob('[!.]*.p*')}


def learning_rates(folder):
    return [row['lr'] for row in scalars_of(folder) if 'lr' in row]


def test_a_run_is_never_overwritten(capsys):
    assert plgvit('train', *toy_run('run', *BEST)) == 0
    before = snapshot('run')
    assert '--resume' in refusal(capsys, 'train', *toy_run('run', *BEST, 'randomness.seed=1'))
    assert snapshot('run') == before
    assert plgvit('train', *toy_run('run', *BEST, 'randomness.seed=1', flags=['--restart'])) == 0
    assert snapshot('run/earlier_1') == before != snapshot('run')


def test_two_runs_cannot_share_a_folder(capsys):
    with locked('run'):
        assert 'another run is using this folder' in refusal(capsys, 'train', *toy_run('run'))


def test_resuming_a_copy_leaves_the_original_and_keeps_one_best():
    assert plgvit('train', *toy_run('run', *BEST, 'train_cfg.max_epochs=1', extra=COSINE)) == 0
    shutil.copytree('run', 'copy')
    before = snapshot('run')
    assert plgvit('train', *toy_run('copy', *BEST, 'train_cfg.max_epochs=4', flags=['--resume'], extra=COSINE)) == 0
    [best] = Path('copy').glob('best_*.pth')
    errors = [json.loads(line)['metrics']['toy/error'] for line in Path('copy/results.jsonl').read_text().splitlines()]
    assert snapshot('run') == before
    assert best.name == f'best_toy_error_epoch_{errors.index(min(errors)) + 1}.pth'
    assert best.name not in before
    torch.testing.assert_close(state_of('copy/best.pth'), state_of(best), rtol=0, atol=0)


@pytest.mark.parametrize('option', ['train_cfg.max_epochs=4', 'optim_wrapper.optimizer.lr=0.002'])
def test_a_resumed_run_follows_its_new_config(option):
    assert plgvit('train', *toy_run('first', extra=COSINE)) == 0
    assert plgvit('train', *toy_run('whole', option, extra=COSINE)) == 0
    assert plgvit('train', *toy_run('resumed', option, flags=['--resume', 'first/epoch_1.pth'], extra=COSINE)) == 0
    assert learning_rates('resumed') == pytest.approx(learning_rates('whole')[2:])
    assert learning_rates('resumed') != learning_rates('first')[2:]


def test_more_epochs_at_a_negligible_learning_rate_are_refused(capsys):
    steps = "param_scheduler = [dict(type='MultiStepLR', milestones=[1], gamma=0.01)]"
    assert plgvit('train', *toy_run('run', extra=steps)) == 0
    message = refusal(capsys, 'train', *toy_run('run', 'train_cfg.max_epochs=4', flags=['--resume'], extra=steps))
    assert '1.00% of the learning rate' in message


def test_a_wrong_score_to_keep_loses_nothing_and_the_validation_is_redone(capsys):
    message = refusal(capsys, 'train', *toy_run('run', 'default_hooks.checkpoint.save_best=loss', BEST[1]))
    assert "save_best is 'loss', but the scores are toy/error" in message
    assert plgvit('train', *toy_run('run', *BEST, flags=['--resume'])) == 0
    assert [json.loads(line)['step'] for line in Path('run/results.jsonl').read_text().splitlines()] == [2, 4]


def test_ctrl_c_saves():
    hook = f"custom_hooks = [dict(type='ToySignalHook', step=3, number={signal.SIGINT.value})]"
    assert plgvit('train', *toy_run('run', extra=hook)) == 130
    assert torch.load('run/interrupted.pth', weights_only=True)['meta']['iter'] == 3


@pytest.mark.parametrize(
    'option, cause',
    [
        ('train_cfg.val_interval=0', 'must be a positive integer'),
        ('total_batchsize=4', 'Did you mean total_batch_size?'),
        ('train_cfg.max_epoch=4', 'Did you mean train_cfg.max_epochs?'),
        ('default_hooks.checkpoint.keep=1', 'takes no keep'),
    ],
)
def test_a_wrong_option_is_named(capsys, option, cause):
    assert cause in refusal(capsys, 'train', *toy_run('run', option))


def test_an_emptied_image_is_named_and_the_run_saved(shapes):
    shutil.copytree(shapes, 'data')
    Path('data/val2017/val_0003.png').write_bytes(b'')
    with pytest.raises(plgvit_mm.UserError, match='val_0003.png: cannot read'):
        plgvit_mm.train('demo_shapes', data_root='data', work_dir='run', options=dict(check_data=False))
    assert Path('run/interrupted.pth').exists()


def test_the_terminal_gets_a_summary_and_the_log_everything(capsys):
    assert plgvit('train', *toy_run('run')) == 0
    shown = capsys.readouterr().out
    assert len(shown.splitlines()) < 14
    for text in ('Device: ', 'Batch: ', 'toy/error'):
        assert text in shown
    assert 'System environment' in log_of('run')
    assert 'paper' not in shown
    assert "runner_type = 'PLGViTRunner'" in Path('run/toy_run.py').read_text()


@pytest.mark.parametrize('total, rate', [(8, 0.001), (16, 0.002)])
def test_the_learning_rate_scales_with_the_total_batch_and_not_with_the_micro_batch(total, rate):
    options = ['auto_scale_lr.base_batch_size=8', 'train_dataloader.batch_size=2', f'total_batch_size={total}']
    assert plgvit('train', *toy_run('run', *options, flags=['--auto-scale-lr'])) == 0
    assert learning_rates('run')[0] == pytest.approx(rate)


@pytest.mark.parametrize('code', [errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS])
def test_training_works_on_a_file_system_without_locks(monkeypatch, code):
    def refuse(*args):
        raise OSError(code, 'No locks available')

    monkeypatch.setattr('fcntl.flock', refuse)
    assert plgvit('train', *toy_run('run', 'train_cfg.max_epochs=1')) == 0
    assert Path('run/epoch_1.pth').is_file()
