"""`--time`, `--patience` and the estimate, on a clock that moves by a second with each step."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from mmengine.config import Config
from mmengine.dataset import BaseDataset
from mmengine.runner import Runner
from PIL import Image

from plgvit_mm.cli.options import duration
from plgvit_mm.engine import record
from plgvit_mm.engine.hooks import time_budget

from ..helpers import log_of, plgvit, refusal, scalars_of
from .test_resume import BY_ITERATION
from .toy import ToyMetric, ToyModel, toy_run

HALVING = "param_scheduler = [dict(type='MultiStepLR', milestones=[1], gamma=0.5)]\n"


@pytest.fixture(autouse=True)
def seconds(monkeypatch):
    now = [0.0]
    forward = ToyModel.forward

    def slow(self, inputs, data_samples, mode):
        now[0] += 1.0 if mode == 'loss' else 0.1
        return forward(self, inputs, data_samples, mode)

    monkeypatch.setattr(ToyModel, 'forward', slow)
    monkeypatch.setattr(time_budget, 'time', SimpleNamespace(monotonic=lambda: now[0]))
    return now


def learning_rates(work_dir):
    return [line['lr'] for line in scalars_of(work_dir) if 'lr' in line]


def last_of(work_dir):
    return torch.load(Path(work_dir, 'last_checkpoint').read_text(), weights_only=True)['meta']


@pytest.mark.parametrize('epochs, budget', [(2, 21), (200, 21), (2, 20)], ids=['longer', 'shorter', 'whole-epochs'])
def test_the_schedule_fills_the_budget(seconds, epochs, budget):
    extra = HALVING.replace('[1]', f'[{epochs // 2}]')
    run = toy_run('run', f'train_cfg.max_epochs={epochs}', flags=['--time', f'{budget}s'], extra=extra)
    assert plgvit('train', *run) == 0
    logged = learning_rates('run')
    assert seconds[0] == pytest.approx(budget, abs=1.01)
    assert logged == sorted(logged, reverse=True)
    assert set(logged) == {0.01, 0.005}
    assert logged.count(0.01) == pytest.approx(len(logged) / 2 + 1.5, abs=1)  # two steps do not count
    assert last_of('run')['iter'] == len(logged)
    assert 'toy/error' in scalars_of('run')[-1]


def test_the_clock_starts_at_the_first_step(seconds, monkeypatch):
    assert plgvit('train', *toy_run('prompt', flags=['--time', '10s'])) == 0
    before_train = record.RecordHook.before_train

    def slow_start(self, runner):
        seconds[0] += 100
        before_train(self, runner)

    monkeypatch.setattr(record.RecordHook, 'before_train', slow_start)
    assert plgvit('train', *toy_run('delayed', flags=['--time', '10s'])) == 0
    assert last_of('delayed')['iter'] == last_of('prompt')['iter']


def test_a_schedule_by_iteration_too(seconds):
    assert plgvit('train', *toy_run('run', flags=['--time', '20s'], extra=BY_ITERATION)) == 0
    logged = learning_rates('run')
    assert seconds[0] == pytest.approx(20, abs=1.01)
    assert last_of('run')['iter'] == len(logged)
    assert logged == sorted(logged, reverse=True)
    assert (logged[0], logged[-1]) == (0.01, pytest.approx(0, abs=0.0015))


def test_a_resumed_run_keeps_its_budget_and_its_position(seconds):
    assert plgvit('train', *toy_run('unbroken', flags=['--time', '21s'], extra=HALVING)) == 0
    with pytest.raises(SystemExit, match='143'):
        stop = HALVING + "custom_hooks = [dict(type='ToySignalHook', step=7)]"
        plgvit('train', *toy_run('run', flags=['--time', '21s'], extra=stop))
    assert plgvit('train', *toy_run('run', flags=['--resume'], extra=HALVING)) == 0
    assert last_of('run')['iter'] == last_of('unbroken')['iter']
    assert learning_rates('run').count(0.01) == pytest.approx(learning_rates('unbroken').count(0.01), abs=1)
    before = seconds[0]
    assert plgvit('train', *toy_run('run', flags=['--resume'], extra=HALVING)) == 0
    assert seconds[0] == before
    assert 'already finished' in log_of('run')


@pytest.mark.parametrize('first_flags', [[], ['--time', '21s']], ids=['no-budget', 'same-budget'])
def test_a_run_from_another_runs_weights_gets_its_whole_budget(seconds, first_flags):
    assert plgvit('train', *toy_run('first', flags=first_flags, extra=HALVING)) == 0
    start = Path('first/last_checkpoint').read_text()
    before = seconds[0]
    assert plgvit('train', *toy_run('second', flags=['--time', '21s', '--from', start], extra=HALVING)) == 0
    assert seconds[0] - before == pytest.approx(21, abs=1.01)
    assert learning_rates('second')[0] == 0.01


def test_the_length_is_said_early():
    assert plgvit('train', *toy_run('run', 'train_cfg.max_epochs=10', 'train_cfg.val_interval=10')) == 0
    assert 'will take about 14 s: 14 more steps at 1.00 s' in log_of('run')


@pytest.mark.parametrize(
    'text, wanted', [('90s', 90), ('20m', 1200), ('20min', 1200), ('1H30M', 5400), ('1.5d', 129600)]
)
def test_times(text, wanted):
    assert duration(text) == wanted


@pytest.mark.parametrize('text', ['', '20', '0m', '1m1h', 'infs', '1,5h', '400d'])
def test_an_unclear_time_is_refused(text, capsys):
    with pytest.raises(SystemExit, match='2'):
        plgvit('train', 'any.py', f'--time={text}')
    assert 'such as 20m' in capsys.readouterr().err


def test_patience_counts_validations_since_the_best_across_a_resume(monkeypatch, capsys):
    errors = iter([5, 6, 4, 4, 5, 4.5, 1])
    monkeypatch.setattr(ToyMetric, 'compute_metrics', lambda self, results: dict(error=next(errors)))
    assert 'needs a score to watch' in refusal(capsys, 'train', *toy_run('run', flags=['--patience', 3]))
    best = "default_hooks['checkpoint'].update(save_best='toy/error', rule='less')\ntrain_cfg['max_epochs'] = 9\n"
    with pytest.raises(SystemExit, match='143'):
        stop = best + "custom_hooks = [dict(type='ToySignalHook', step=9)]"
        plgvit('train', *toy_run('run', flags=['--patience', 3], extra=stop))
    assert plgvit('train', *toy_run('run', flags=['--patience', 3, '--resume'], extra=best)) == 0
    assert last_of('run')['epoch'] == 6
    assert Path('run/best_toy_error_epoch_3.pth').exists()


def test_a_validation_by_tiles_is_reckoned_by_its_tiles():
    Image.new('RGB', (250, 100)).save('wide.png')
    dataset = BaseDataset(lazy_init=True, serialize_data=False)
    dataset.load_data_list = lambda: [dict(img_path='wide.png')] * 12
    run = dict(val_loop=True, val_dataloader=SimpleNamespace(dataset=dataset), plan=SimpleNamespace(total=4))
    assert time_budget.validation_steps(SimpleNamespace(**run, cfg={})) == 1
    assert time_budget.validation_steps(SimpleNamespace(**run, cfg=dict(tile_size=100))) == 3


def test_a_long_validation_by_tiles_uses_images_from_the_whole_split():
    dataset = BaseDataset(lazy_init=True, serialize_data=False)
    dataset.load_data_list = lambda: [dict(img_path=f'{number}.png') for number in range(91)]
    runner = SimpleNamespace(
        cfg=Config(dict(tile_size=100, val_dataloader=dict(batch_size=1, sampler=dict(type='DefaultSampler')))),
        val_loop=SimpleNamespace(),
        val_dataloader=SimpleNamespace(dataset=dataset),
        build_dataloader=Runner.build_dataloader,
        seed=0,
    )
    time_budget.shorten_validation(runner, 0.11)
    paths = [item['img_path'] for item in runner.val_loop.dataloader.dataset.data_list]
    assert paths == [f'{number}.png' for number in range(0, 91, 10)]
