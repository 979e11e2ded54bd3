"""The Runner's hooks, its start, and the scores that it writes."""

from pathlib import Path

import pytest
import torch

from plgvit_mm.config.loading import load_config, set_work_dir
from plgvit_mm.engine.running import build_runner
from plgvit_mm.evaluation.results_file import read_results

from ..helpers import log_of, plgvit
from .toy import toy_run

WITH_TEST_SET = 'test_dataloader = val_dataloader\ntest_evaluator = val_evaluator\ntest_cfg = dict()\n'


def toy_runner(**options):
    config_path = toy_run('run', extra=WITH_TEST_SET)[0]
    cfg = load_config(config_path, options)
    set_work_dir(cfg, 'run')
    return build_runner(cfg)


def scored_steps():
    return [(record.split, record.step) for record in read_results('run')]


def test_our_hooks_take_their_places_among_mmengines(monkeypatch):
    runner = toy_runner(time_budget=60)
    names = []
    monkeypatch.setattr(runner, 'load_or_resume', lambda: names.extend(type(hook).__name__ for hook in runner.hooks))
    monkeypatch.setattr('plgvit_mm.engine.loops.ResumingEpochLoop.run', lambda loop: None)
    runner.train()
    assert names == [
        'TimeBudgetHook',
        'RuntimeInfoHook',
        'FiniteLossHook',
        'IterTimerHook',
        'DistSamplerSeedHook',
        'PrecisionHook',
        'DurationHook',
        'LoggerHook',
        'ParamSchedulerHook',
        'SafeCheckpointHook',
        'ProgressHook',
        'RecordHook',
        'SaveOnTermHook',
        'ValidateOnResumeHook',
    ]


def test_one_runner_trains_and_then_tests_its_trained_weights():
    runner = toy_runner()
    runner.train()
    metrics = runner.test()
    _, validation, test = read_results('run')
    assert (validation.split, test.split) == ('val', 'test')
    assert metrics['toy/error'] == pytest.approx(validation.metrics['toy/error'])
    assert test.run == validation.run


def test_the_config_of_a_resumed_run_can_be_tested():
    """Upstream's test.py sets load_from, and leaves resume=True in the work folder's copy of the config."""
    toy_runner().train()
    first_validation = read_results('run')[0]
    metrics = toy_runner(resume=True, load_from='run/epoch_1.pth').test()
    assert metrics['toy/error'] == pytest.approx(first_validation.metrics['toy/error'])
    assert scored_steps() == [('val', 2), ('val', 4), ('test', 2)]


def test_a_test_does_not_count_as_the_validation_that_was_cut_off():
    toy_runner().train()
    Path('run/results.jsonl').unlink()
    toy_runner(load_from='run/epoch_2.pth').test()
    toy_runner(resume=True).train()
    assert scored_steps() == [('test', 4), ('val', 4)]


def test_a_line_that_was_cut_short_is_written_again():
    toy_runner().train()
    results = Path('run/results.jsonl')
    results.write_text(results.read_text()[:-30])
    toy_runner(resume=True).train()
    assert scored_steps() == [('val', 2), ('val', 4)]


def test_a_damaged_results_file_does_not_keep_a_run_from_resuming():
    toy_runner().train()
    Path('run/results.jsonl').write_text('damaged\n')
    toy_runner(resume=True).train()
    assert 'line 1 is not valid JSON' in log_of('run')
    assert 'Step 4 was saved but never validated' in log_of('run')


def test_a_run_resumes_at_the_same_image_with_half_the_batch_size():
    stop = "custom_hooks = [dict(type='ToySignalHook', step=3)]"
    with pytest.raises(SystemExit, match='143'):
        plgvit('train', *toy_run('run', extra=stop))
    assert plgvit('train', *toy_run('run', 'total_batch_size=4', flags=['--resume'])) == 0
    assert 'Resuming at step 6,' in log_of('run')
    assert 'differs from the saved run in its batch size.' in log_of('run')
    assert torch.load('run/epoch_2.pth', weights_only=True)['meta']['iter'] == 8
