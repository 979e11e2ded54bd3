"""What `plgvit init` writes must learn real images: an epoch of each task, against its known score."""

from pathlib import Path

import pytest

import plgvit_mm

from ..helpers import metrics_of, plgvit, scalars_of
from . import folders

pytestmark = pytest.mark.slow

# The set, init's arguments, the metric, its value on `val` with seed 0, and a margin for another CPU's rounding.
EXPECTED = [
    ('bccd', dict(image_size=224), 'coco/bbox_mAP_50', 0.598, 0.1),
    ('camvid', dict(image_size=128, ignore_value=[11]), 'mIoU', 40.8, 4.0),
    ('eurosat5', dict(image_size=64), 'accuracy/top1', 97.1, 3.0),
]


@pytest.mark.parametrize('name, arguments, metric, expected, margin', EXPECTED, ids=[row[0] for row in EXPECTED])
def test_a_short_run_gets_its_score(samples, name, arguments, metric, expected, margin):
    options = {'randomness.seed': 0, 'train_dataloader.num_workers': 0}
    run = plgvit_mm.train(plgvit_mm.init(samples / name, 'my.py', epochs=1, **arguments), options=options)
    assert run.metrics[metric] > expected - margin


def test_the_study_chooses_a_rate_for_each_arm_and_keeps_finished_runs(capsys):
    pytest.importorskip('huggingface_hub')
    folders.folders(Path('data/eurosat5'))
    for number in range(9, 30):
        folders.photo(Path(f'data/eurosat5/train/{folders.CLASSES[number % 3]}/{number}.jpg'), number)
    study = ('study', 'data', '--sets', 'eurosat5', '--arms', 'resnet18', '--seeds', 1, '--budget', 0.01, '--jobs', 1)
    assert plgvit(*study) == 0
    table, arm = Path('work_dirs/study/study.md').read_text(), Path('work_dirs/study/eurosat5/resnet18')
    tried = {float(run.name[5:]): scalars_of(run)[-1]['accuracy/top1'] for run in arm.glob('search/rate_*')}
    _, _, title, rate, score, *_ = (cell.strip() for cell in table.splitlines()[2].split('|'))
    assert len(tried) == 3 and tried[min(tried, key=lambda one: abs(one - float(rate)))] == max(tried.values())
    assert title == 'ResNet-18' and score.startswith(
        f'top-1 {metrics_of(arm / "full/seed_0/test")["accuracy/top1"]:.1f}'
    )
    capsys.readouterr()
    assert plgvit(*study) == 0 and capsys.readouterr().out == table
