"""A Mask R-CNN checkpoint that commit 7a4abcf wrote still predicts the same, and can be tested and resumed."""

import json
from pathlib import Path

import numpy as np

import plgvit_mm

from ..helpers import log_of, plgvit, state_of

HERE = Path(__file__).parent


def test_the_checkpoint_predicts_what_it_did_with_no_config(shapes):
    detections = plgvit_mm.load(HERE / 'tiny.pth').predict(shapes / 'val2017/val_0000.png', threshold=0.05)
    expected = json.loads((HERE / 'tiny.json').read_text())
    assert detections.names == [item['name'] for item in expected]
    assert len(expected) == 5
    np.testing.assert_allclose(detections.boxes, [item['box'] for item in expected], atol=0.02)
    np.testing.assert_allclose(detections.scores, [item['score'] for item in expected], atol=2e-4)


def test_the_checkpoint_is_tested_and_resumed(shapes):
    assert len(plgvit_mm.test(HERE / 'tiny.pth', data_root=shapes, work_dir='scored')) == 12
    flags = ['--data-root', shapes, '--work-dir', 'run', '--resume', HERE / 'tiny.pth']
    assert plgvit('train', HERE / 'tiny.py', *flags, '--cfg-options', 'train_cfg.max_epochs=2') == 0
    assert 'resumed epoch: 1, iter: 2' in log_of('run')
    before = state_of(HERE / 'tiny.pth')
    after = state_of('run/epoch_2.pth')
    assert 0 < max((after[key] - value).abs().max() for key, value in before.items()) < 1e-3
