"""Configs, checkpoints, ONNX files and scores that earlier versions wrote give the results that they gave then."""

from pathlib import Path

import numpy as np
import pytest
import torch

import plgvit_mm

from ..helpers import plgvit, scalars_of
from .outputs import FILES, IMAGES, expected_in, prediction_of, splits_of

DATASET_OF_TASK = dict(detection='yolo', instances='coco', segmentation='masks', classification='folders')
# A pixel on the edge of a mask can change sides with another release of PyTorch.
TOLERANCES = dict(scores=2e-4, boxes=0.02, mask_rows=1)


def assert_same_prediction(model, expected):
    prediction = prediction_of(model, IMAGES / 'photo.png')
    assert prediction.keys() == expected.keys()
    assert prediction['names'] == expected['names']
    for key in expected.keys() - {'names'}:
        assert np.any(expected[key])
        np.testing.assert_allclose(prediction[key], expected[key], atol=TOLERANCES[key], err_msg=key)


@pytest.mark.parametrize('dataset', ['coco', 'folders', 'masks', 'voc', 'yolo'])
@pytest.mark.parametrize('folder', ['init_540002f', 'init_7a4abcf'])
def test_a_config_reads_the_same_images_and_labels_in_each_split(folder, dataset):
    assert splits_of(FILES / folder / f'{dataset}.py', IMAGES / dataset) == expected_in(folder)[dataset]


@pytest.mark.parametrize('task', DATASET_OF_TASK)
def test_a_checkpoint_predicts_the_same_by_itself(task):
    model = plgvit_mm.load(FILES / task / 'epoch_11.pth')
    assert_same_prediction(model, expected_in(task)['prediction'])


@pytest.mark.parametrize('task', DATASET_OF_TASK)
def test_a_checkpoint_predicts_the_same_with_its_config(task):
    """The config inherits from a shipped base config, so this fails if that base changes the model."""
    model = plgvit_mm.load(FILES / task / 'epoch_11.pth', FILES / task / 'small.py')
    assert_same_prediction(model, expected_in(task)['prediction'])


def test_an_onnx_file_predicts_the_same():
    pytest.importorskip('onnxruntime')
    model = plgvit_mm.load(FILES / 'detection/epoch_11.onnx')
    assert_same_prediction(model, expected_in('detection')['onnx_prediction'])


@pytest.mark.parametrize('task, dataset', DATASET_OF_TASK.items())
def test_a_checkpoint_resumes_its_schedule_weights_and_optimiser(task, dataset):
    expected = expected_in(task)
    checkpoint = FILES / task / 'epoch_11.pth'
    run = plgvit_mm.train(FILES / task / 'small.py', data_root=IMAGES / dataset, work_dir='run', resume=checkpoint)

    learning_rates = [line['lr'] for line in scalars_of('run') if 'lr' in line]
    assert learning_rates == pytest.approx(expected['last_learning_rates'])

    before = torch.load(checkpoint, weights_only=True)
    after = torch.load(run.last, weights_only=True)
    key = 'backbone.stem.conv.weight'
    change = (after['state_dict'][key] - before['state_dict'][key]).abs().max()
    assert 0 < change < 1e-3

    optimiser_steps = [int(state['step']) for state in after['optimizer']['state'].values() if 'step' in state]
    assert max(optimiser_steps) == expected['steps']


def test_the_report_reads_stored_scores():
    assert plgvit('report', *(FILES / task for task in DATASET_OF_TASK), '--out-dir', 'report') == 0
    rows = Path('report/tables.md').read_text().splitlines()
    for task in DATASET_OF_TASK:
        (row,) = [row for row in rows if str(FILES / task) in row]
        assert f'| {expected_in(task)["reported_score"]} |' in row
