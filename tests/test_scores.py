"""What `plgvit init` writes must learn real images: an epoch of each task, against its known score."""

import pytest

import plgvit_mm

pytestmark = pytest.mark.slow

# The set, init's arguments, the metric, its value on `val` with seed 0, and a margin for another CPU's rounding.
EXPECTED = [
    ('bccd', dict(image_size=224), 'coco/bbox_mAP_50', 0.531, 0.031),
    ('camvid', dict(image_size=128, ignore_value=[11]), 'mIoU', 41.2, 3.8),
    ('eurosat5', dict(image_size=64), 'accuracy/top1', 97.3, 3.0),
]


@pytest.mark.parametrize('name, arguments, metric, expected, margin', EXPECTED, ids=[row[0] for row in EXPECTED])
def test_a_short_run_gets_its_score(samples, name, arguments, metric, expected, margin):
    options = {'randomness.seed': 0, 'train_dataloader.num_workers': 0}
    run = plgvit_mm.train(plgvit_mm.init(samples / name, 'my.py', epochs=1, **arguments), options=options)
    assert run.metrics[metric] > expected - margin
