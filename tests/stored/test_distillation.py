"""The runs that commit 540002f's ``plgvit distill`` started can be continued, and their checkpoints fine-tuned."""

import shutil

import pytest
import torch
from mmengine.config import Config
from mmengine.registry import MODELS

import plgvit_mm

from ..helpers import plgvit, scalars_of, state_of
from .outputs import FILES, IMAGES, expected_in

RUNS = FILES / 'distillation'
EXPECTED = expected_in('distillation')
# A run from memory saves the same tensors as a run from a cache, so one file serves both.
CHECKPOINTS = dict(folder=RUNS / 'folder.pth', cache=RUNS / 'cache.pth', in_memory=RUNS / 'cache.pth')


@pytest.fixture
def teacher():
    """Put the teacher and the student's config where the stored runs name them."""
    pytest.importorskip('transformers')
    shutil.copytree(RUNS / 'teacher', 'teacher')
    shutil.copy(RUNS / 'student.py', 'student.py')


def assert_continued(source):
    learning_rates = [line['lr'] for line in scalars_of('run')]
    assert learning_rates == pytest.approx(EXPECTED[source]['last_learning_rates'])
    key = 'stem.conv.weight'
    change = (state_of('weights.pth')[key] - state_of(CHECKPOINTS[source])[f'backbone.{key}']).abs().max()
    assert 0 < change < 0.01


@pytest.mark.parametrize('source', EXPECTED)
def test_the_same_command_resumes_a_checkpoint(teacher, source):
    flags = ['--out', 'weights.pth', '--work-dir', 'run', '--resume', CHECKPOINTS[source]]
    assert plgvit('distill', IMAGES / 'folders', *flags, *EXPECTED[source]['flags']) == 0
    assert_continued(source)


@pytest.mark.parametrize('source', EXPECTED)
def test_the_stored_config_resumes_a_checkpoint(teacher, source):
    options = {'default_hooks.output.out': 'weights.pth'}
    if source == 'cache':
        options['train_dataloader.dataset.cache'] = 'cache'
    config = RUNS / f'{source}.py'
    checkpoint = CHECKPOINTS[source]
    plgvit_mm.train(config, data_root=IMAGES / 'folders', work_dir='run', resume=checkpoint, options=options)
    assert_continued(source)


@pytest.mark.parametrize('source', ['folder', 'cache'])
def test_a_checkpoint_gives_the_same_losses(teacher, source):
    model_cfg = Config.fromfile(str(RUNS / f'{source}.py')).model
    model = MODELS.build(dict(model_cfg, _scope_='mmpretrain')).eval()
    model.load_state_dict(state_of(CHECKPOINTS[source]))
    images = torch.arange(2 * 3 * 64 * 64).sin().view(2, 3, 64, 64)
    if source == 'cache':
        images = 127 * images + 128
    cached_features = torch.arange(2 * 24 * 4 * 4).cos().view(2, 24, 4, 4)
    losses = model(images, cached_features, mode='loss')
    values = {name: loss.item() for name, loss in losses.items()}
    assert values == pytest.approx(EXPECTED[source]['losses'], abs=1e-3)


@pytest.mark.parametrize('source', ['folder', 'cache'])
def test_a_checkpoint_serves_as_pretrained_weights(source):
    arguments = dict(Config.fromfile(str(RUNS / 'student.py')).model.backbone)
    del arguments['type']
    checkpoint = CHECKPOINTS[source]
    backbone = plgvit_mm.PLGViT(**arguments, init_cfg=dict(type='Pretrained', checkpoint=str(checkpoint)))
    backbone.init_weights()
    saved = state_of(checkpoint)
    for key, value in backbone.state_dict().items():
        assert torch.equal(value, saved[f'backbone.{key}']), key
