import json
from pathlib import Path

import pytest

from plgvit_mm.config.loading import load_config
from plgvit_mm.config.recipe import experiment_of, recipe_of
from plgvit_mm.evaluation.training_curves import score_curve

from ..helpers import plgvit, refusal

NAME = 'retinanet_plgvit_t_1x_bdd100k'


def report(options=None, scored=None, **trained):
    run = dict(recipe=recipe_of(load_config(NAME, options)), start_weights='in1k.pth', images=69_853, steps=9) | trained
    line = dict(experiment=NAME, run=run, step=9, images=10_000, tta=False, metrics={'bdd100k/AP': 32.46}) | (
        scored or {}
    )
    Path('run').mkdir()
    Path('run/results.jsonl').write_text(json.dumps(line) + '\n{"cut off by a ki')
    assert plgvit('report', 'run') == 0
    return Path('report/tables.md').read_text()


def test_a_run_on_the_recipe_stands_beside_the_paper():
    text = report({'model.backbone.with_cp': True, 'train_dataloader.batch_size': 1})
    for row in ('## Table 3', '| this run | 32.5 |', '| paper | 33.0 |', '| difference | -0.5 |'):
        assert row in text
    assert 'Off recipe' not in text
    assert 'Started from in1k.pth' in text


@pytest.mark.parametrize(
    'change, note',
    [
        (dict(start_weights=None), 'no pretraining'),
        (dict(images=900), 'trained on other data (900 images, not about 70,000)'),
        (dict(scored=dict(images=50)), 'scored on other data (50 images, not 10,000)'),
        (dict(scored=dict(step=4)), 'unfinished (step 4 of 9)'),
        (dict(scored=dict(run=None)), 'no record of its training'),
        (dict(options={'train_cfg.max_epochs': 3}), 'a shorter schedule (3, not 12)'),
        (dict(options={'total_batch_size': 8}), 'batch 8, not 16'),
        (dict(options={'optim_wrapper.optimizer.lr': 1}), 'another optimiser'),
        (dict(options={'model.backbone.window_size': 8}), 'another model'),
    ],
    ids=str,
)
def test_each_departure_is_marked(change, note):
    assert f'**Off recipe:** {note}.' in report(**change)


def test_a_config_belongs_to_the_experiment_that_it_inherits():
    Path('parent.py').write_text(f"_base_ = 'plgvit_mm::{NAME}.py'")
    Path('child.py').write_text("_base_ = './parent.py'")
    Path('stock.py').write_text("_base_ = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'")
    assert [experiment_of(load_config(name)) for name in ('child.py', 'stock.py')] == [NAME, None]


def test_a_folder_with_no_scores_is_named(capsys):
    assert 'elsewhere: no results.jsonl' in refusal(capsys, 'report', 'elsewhere')


@pytest.mark.parametrize(
    'line, message',
    [('{"step": \n', 'line 1 is not valid JSON'), ('[1]\n', 'not a JSON object'), ('{"run": null}\n', 'experiment')],
)
def test_a_damaged_results_file_is_named(line, message, capsys):
    Path('results.jsonl').write_text(line)
    error = refusal(capsys, 'report', '.')
    assert 'results.jsonl: ' in error
    assert message in error


def test_a_test_score_does_not_replace_a_point_of_the_validation_curve():
    shared = dict(experiment=None, run=None, images=5, tta=False)
    lines = [
        dict(shared, step=1, metrics={'coco/bbox_mAP': 0.25}),
        dict(shared, step=2, metrics={'coco/bbox_mAP': 0.5}, split='val'),
        dict(shared, step=2, metrics={'coco/bbox_mAP': 0.75}, split='test'),
    ]
    Path('results.jsonl').write_text(''.join(json.dumps(line) + '\n' for line in lines))
    assert score_curve(Path())[:2] == ('box AP', {1: 25, 2: 50})


def write_run(name, *scores):
    """Each score is the kind of the line, the name of the data and the AP."""
    lines = []
    for split, data, ap in scores:
        line = dict(experiment=None, run=None, step=2, images=5, tta=False, metrics={'coco/bbox_mAP': ap}, split=split)
        lines.append(dict(line, data=dict(name=data, split='validation', id=f'id-of-{data}')))
    Path(name).mkdir()
    Path(name, 'results.jsonl').write_text(''.join(json.dumps(line) + '\n' for line in lines))


def test_only_scores_on_the_same_data_share_a_table():
    write_run('weak', ('val', 'plates', 0.2), ('test', 'easy', 0.9))
    write_run('strong', ('val', 'plates', 0.4))
    assert plgvit('report', 'weak', 'strong') == 0
    _, plates, easy = Path('report/tables.md').read_text().split('## Not in the paper: ')
    assert plates.startswith('plates, validation, 5 images')
    assert '(weak) | this run | 20.0 |' in plates
    assert '(strong) | this run | 40.0 |' in plates
    assert '(weak) | this run | 90.0 |' in easy
    assert 'strong' not in easy


def test_tests_alone_give_no_validation_curve():
    write_run('run', ('test', 'easy', 0.9))
    assert score_curve(Path('run')) is None


def test_earlier_tables_are_kept(capsys):
    write_run('run', ('val', 'plates', 0.2))
    Path('report').mkdir()
    Path('report/tables.md').write_text('mine')
    assert '--force' in refusal(capsys, 'report', 'run', '--out-dir', 'report')
    assert plgvit('report', 'run') == 0
    assert Path('report/tables.md').read_text() == 'mine'
    assert '20.0' in Path('report_2/tables.md').read_text()
