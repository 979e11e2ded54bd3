"""`plgvit compare`: equal schedules, the margin of noise, and reuse of runs."""

import csv
import signal
from pathlib import Path

import pytest
from mmengine.config import Config

import plgvit_mm
from plgvit_mm import UserError
from plgvit_mm.analysis.comparison import identity
from plgvit_mm.analysis.comparison.output import format_comparison, write_csv
from plgvit_mm.analysis.comparison.results import BackboneResult, Comparison
from plgvit_mm.analysis.comparison.schedule import set_steps
from plgvit_mm.api.comparing import compare
from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.stopping import SaveOnTermHook
from plgvit_mm.evaluation.class_report import image_report
from plgvit_mm.evaluation.results_file import read_results
from plgvit_mm.evaluation.training_log import read_logged_values

from .. import folders
from ..evaluation.made_up import classified
from ..helpers import log_of, plgvit, refusal

NO_WORKERS = {f'{split}_dataloader.num_workers': 0 for split in ('train', 'val', 'test')}


def comparison_of(*scores, images=1000, start_weights=None):
    results = []
    for index, seeds in enumerate(scores):
        results.append(BackboneResult(f'net{index}', start_weights, list(seeds), [], [], 60.0, 5.0, 2_000_000))
    return Comparison(results, 'box AP', 600, 'test', images, False, 'a CPU', Path())


def verdicts(comparison):
    return [comparison.verdict(result) for result in comparison.results]


def test_the_margin_is_students_interval_with_the_variance_pooled():
    comparison = comparison_of([50, 52], [48, 50], [40, 42])
    # Each variance is 2, so a difference has a standard error of √2. With 3 degrees of freedom, t is 3.182.
    assert comparison.margin == pytest.approx(3.182 * 2**0.5, rel=1e-3)
    assert verdicts(comparison) == ['highest', 'too close', 'lower']
    assert 'Differences of up to 4.5 points are too small to trust' in format_comparison(comparison)


def test_one_seed_gives_no_verdict():
    comparison = comparison_of([10], [90])
    assert verdicts(comparison) == ['unknown', 'highest']
    assert 'With one seed the noise is unknown' in format_comparison(comparison)


def test_one_image_is_never_a_difference_even_if_the_seeds_agree():
    comparison = comparison_of([100, 100], [96.6666, 96.6666], images=30)
    assert verdicts(comparison) == ['highest', 'too close']


def test_a_gap_that_other_images_could_close_is_too_close_even_if_the_seeds_agree():
    def result(name, wrong):
        images = [classified(f'{index}.png', 0, int(index in wrong)) for index in range(40)]
        resamples = [100 * value for value in image_report(images, dict(classes='ab')).resamples['accuracy']]
        return BackboneResult(name, None, [resamples[0]] * 2, [], [], 60.0, 5.0, 2_000_000, resamples)

    results = [result('best', range(6)), result('near', range(6, 15)), result('far', range(20))]
    comparison = Comparison(results, 'accuracy', 600, 'test', 40, False, 'a CPU', Path())
    assert verdicts(comparison) == ['highest', 'too close', 'lower']
    low, high = comparison.gap_interval(results[1])
    assert low < -7.5 < 0 < high
    assert f'{low:+.1f} to {high:+.1f}' in format_comparison(comparison)


def test_the_csv_file_holds_no_formula():
    write_csv(comparison_of([50, 53], start_weights='=cmd.pth'), Path('table.csv'))
    [row] = csv.DictReader(Path('table.csv').read_text().splitlines())
    assert row['start_weights'] == "'=cmd.pth"
    assert [row['score'], row['seed_0'], row['seed_1']] == ['51.50', '50.00', '53.00']


def twelve_epochs(**more):
    """With 40 images, it has 10 steps an epoch."""
    settings = dict(
        total_batch_size=4,
        train_dataloader=dict(batch_size=2, sampler=dict(type='DefaultSampler', shuffle=True)),
        train_cfg=dict(type='EpochBasedTrainLoop', max_epochs=12, val_interval=3),
        param_scheduler=[
            dict(type='LinearLR', by_epoch=False, end=20),
            dict(type='MultiStepLR', by_epoch=True, begin=0, end=12, milestones=[8, 11]),
            dict(type='CosineAnnealingLR', by_epoch=True, convert_to_iter_based=True),
        ],
    )
    return Config(settings | more)


def test_steps_scale_every_part_of_the_schedule():
    cfg = twelve_epochs()
    set_steps(cfg, 60, training_images=40)
    assert cfg.train_cfg == dict(type='IterBasedTrainLoop', max_iters=60, val_interval=15)
    assert cfg.param_scheduler == [
        dict(type='LinearLR', by_epoch=False, end=10),
        dict(type='MultiStepLR', by_epoch=False, begin=0, end=60, milestones=[40, 55]),
        dict(type='CosineAnnealingLR', by_epoch=False),
    ]
    assert cfg.default_hooks.checkpoint.interval == 15
    assert cfg.train_dataloader.sampler == dict(type='InfiniteSampler', shuffle=True)


@pytest.mark.parametrize(
    'settings, message',
    [
        (dict(param_scheduler=dict(type='ExponentialLR', gamma=0.9)), 'the scheduler ExponentialLR'),
        (dict(custom_hooks=[dict(type='PipelineSwitchHook', switch_epoch=9)]), 'switch_epoch of PipelineSwitchHook'),
    ],
)
def test_steps_refuse_what_they_cannot_scale(settings, message):
    with pytest.raises(UserError, match=message):
        set_steps(twelve_epochs(**settings), 60, training_images=40)


@pytest.mark.parametrize(
    'arguments, message',
    [
        (dict(backbones='nano'), 'a list of names'),
        (dict(backbones=['nano', 'nano']), 'listed twice'),
        (dict(backbones=['nano'], steps=0), 'steps must be a positive integer'),
        (dict(backbones=['nano'], seeds=1.5), 'seeds must be a positive integer'),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        compare('my.py', **arguments)


def small_config(layout):
    folders.WRITERS[layout](Path('data'))
    plgvit_mm.init('data', 'my.py', epochs=2, image_size=64, batch_size=2)
    return 'my.py'


def test_a_wrong_name_is_found_before_any_training(capsys):
    error = refusal(capsys, 'compare', small_config('folders'), '--backbones', 'nano', 'nanoo')
    assert "'nanoo' is not a backbone" in error
    assert not Path('work_dirs').exists()


def test_each_change_of_settings_gets_another_folder():
    config = small_config('folders')
    Path('start.pth').write_text('first')

    def name(steps=5, device='cpu', **options):
        cfg = load_config(config, dict(options, load_from='start.pth'))
        set_steps(cfg, steps, training_images=6)
        return identity.folder_name('nano', cfg, {'train': identity.read_split(cfg, 'train')}, device)

    assert name() == name()
    names = [name(), name(steps=6), name(device='cuda'), name(total_batch_size=4)]
    Path('start.pth').write_text('other')
    names.append(name())
    folders.photo(Path('data/train/cat/9.jpg'), 9)
    plgvit_mm.init(update=config)
    names.append(name())
    assert len(set(names)) == 6


def test_an_interrupted_comparison_goes_on_and_finished_runs_are_kept(capsys, monkeypatch):
    config = small_config('folders')
    arguments = dict(steps=5, seeds=1, options=NO_WORKERS)

    def press_ctrl_c(hook, runner, *args, **kwargs):
        if runner.iter == 2:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SaveOnTermHook, 'before_train_iter', press_ctrl_c)
        compare(config, ['nano'], **arguments)

    comparison = compare(config, ['nano'], **arguments)
    [result] = comparison.results
    run = result.checkpoints[0].parent
    assert 'Resuming at step 3' in log_of(run)
    assert read_results(run)[-1].step == 5
    assert result.scores == [max(record.metrics['accuracy/top1'] for record in read_results(run))]
    assert result.interval[0] <= result.score <= result.interval[1]
    assert result.start_weights == read_results(run)[-1].run.start_weights
    assert 'both chose each checkpoint and scored it' in capsys.readouterr().out
    assert Path('work_dirs/my_compare/comparison.png').read_bytes().startswith(b'\x89PNG')

    log = log_of(run)
    assert compare(config, ['nano'], **arguments).results[0].training_seconds == result.training_seconds
    assert log_of(run) == log


@pytest.mark.slow
def test_two_detectors_get_the_same_steps_and_each_seed_its_own_run():
    pytest.importorskip('timm')
    config = small_config('voc')
    options = [f'{key}=0' for key in NO_WORKERS]
    backbones = ['nano', 'timm/resnet18.a1_in1k']
    assert plgvit('compare', config, '--backbones', *backbones, '--steps', 2, '--cfg-options', *options) == 0
    rows = list(csv.DictReader(Path('work_dirs/my_compare/comparison.csv').read_text().splitlines()))
    assert [row['backbone'] for row in rows] == backbones
    assert 'resnet18.a1_in1k' in rows[1]['start_weights']
    assert 11e6 < int(rows[1]['parameters']) < 12e6
    runs = list(Path('work_dirs/my_compare').glob('*/seed_*'))
    assert [read_results(run)[-1].step for run in runs] == [2] * 4
    assert len({read_logged_values(run, 'loss')[2] for run in runs}) == 4
