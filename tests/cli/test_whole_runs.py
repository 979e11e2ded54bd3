"""The README's commands, as a user types them."""

import math
import sys

import pytest

from ..cuda import headline
from ..helpers import ROOT, log_of, metrics_of, scalars_of, shell

pytestmark = pytest.mark.slow


def test_mask_rcnn_trains_validates_resumes_and_tests_on_two_cpu_ranks(samples):
    data = ['--data-root', samples / 'coco_tiny']
    options = ['--cfg-options', *headline.SHORT_RUN, *headline.LESS_WORK]
    train = [ROOT / 'tools/dist_train.sh', headline.CONFIG, 2, '--amp', *data, '--work-dir', 'out', *options]
    no_gpu = dict(CUDA_VISIBLE_DEVICES='')

    shell(*train, 'train_cfg.max_epochs=1', **no_gpu)
    assert 'Precision: bfloat16, mixed' in log_of('out')
    assert 'coco/bbox_mAP' in scalars_of('out')[-1]
    assert 'coco/segm_mAP' in scalars_of('out')[-1]

    shell(*train, 'train_cfg.max_epochs=2', '--resume', **no_gpu)
    assert 'resumed epoch: 1, iter: 1' in log_of('out')
    losses = [line['loss'] for line in scalars_of('out') if 'loss' in line]
    assert len(losses) == 2
    assert math.isfinite(sum(losses))

    test = [sys.executable, ROOT / 'tools/test.py', headline.CONFIG, 'out/epoch_2.pth', *data, '--work-dir', 'scored']
    shell(*test, *options, **no_gpu)
    assert 'coco/segm_mAP' in metrics_of('scored')
    assert metrics_of('scored').items() <= scalars_of('out')[-1].items()


def test_an_error_on_every_rank_shows_once_and_without_a_traceback():
    output = shell(ROOT / 'tools/dist_train.sh', 'mask_rcnn_plgvit_t_3x', 3, status=1)
    assert 'cannot be split evenly over 3 ranks' in output
    assert 'Traceback' not in output
