"""The commands on a CUDA device, from the shipped configs and on photos of both orientations."""

import json
import math
import shutil
from pathlib import Path

import mmengine
import pytest
import torch
from PIL import Image

import plgvit_mm
from plgvit_mm import PLGViT

from ...distill.conftest import teachers  # noqa: F401  a fixture
from ...helpers import log_of, metrics_of, plgvit, refusal, scalars_of
from .. import headline
from . import ON_STANDIN

pytestmark = pytest.mark.slow

# The default scale overflows in the first steps on purpose, so a short run would never change a weight.
LOW_LOSS_SCALE = 'optim_wrapper.loss_scale.init_scale=8.0'


def assert_finite_losses(work_dir, steps):
    losses = [line['loss'] for line in scalars_of(work_dir) if 'loss' in line]
    assert len(losses) == steps
    for loss in losses:
        assert 0 < loss < math.inf


def assert_trained_in_float16_on_the_device(work_dir):
    log = log_of(work_dir)
    assert f'Device: {torch.cuda.get_device_name()}' in log
    assert 'Precision: float16, mixed' in log


def test_mask_rcnn_trains_validates_resumes_and_tests(coco):
    options = [*headline.SHORT_RUN]
    if ON_STANDIN:
        options += headline.LESS_WORK
    train = ['train', headline.CONFIG, '--amp', '--data-root', coco, '--work-dir', 'run']

    assert plgvit(*train, '--cfg-options', *options, LOW_LOSS_SCALE, 'train_cfg.max_epochs=1') == 0
    assert_trained_in_float16_on_the_device('run')
    assert 'Kernels in float16: ' in log_of('run')
    assert 'trial failed' not in log_of('run')
    assert 'differ from the plain path' not in log_of('run')
    assert 'coco/segm_mAP' in scalars_of('run')[-1]

    assert plgvit(*train, '--resume', '--cfg-options', *options, LOW_LOSS_SCALE, 'train_cfg.max_epochs=2') == 0
    assert 'resumed epoch: 1, iter: 1' in log_of('run')
    assert_finite_losses('run', steps=2)
    checkpoint = torch.load('run/epoch_2.pth', map_location='cpu', weights_only=True)
    assert checkpoint['optimizer']['state'][0]['step'] == 2

    test = ['test', headline.CONFIG, 'run/epoch_2.pth', '--data-root', coco, '--work-dir', 'scored']
    assert plgvit(*test, '--device', 'cuda:0', '--out', 'predictions.pkl', '--cfg-options', *options) == 0
    for name in ('coco/bbox_mAP', 'coco/segm_mAP'):
        assert metrics_of('scored')[name] == pytest.approx(scalars_of('run')[-1][name], abs=0.002)
    landscape, portrait = mmengine.load('predictions.pkl')
    assert landscape['pred_instances']['masks'][0]['size'] == [427, 640]
    assert portrait['pred_instances']['masks'][0]['size'] == [640, 427]


def test_upernet_trains_and_validates_then_tests_on_the_cpu(ade20k):
    options = ['total_batch_size=2', 'train_cfg.max_iters=1', 'default_hooks.logger.interval=1']
    for split in ('train', 'val', 'test'):
        options.append(f'{split}_dataloader.num_workers=0')
    if ON_STANDIN:
        options += [
            'train_dataloader.dataset.pipeline.2.scale=(256,64)',
            'train_dataloader.dataset.pipeline.3.crop_size=(64,64)',
            'val_dataloader.dataset.pipeline.1.scale=(256,64)',
            'test_dataloader.dataset.pipeline.1.scale=(256,64)',
            'model.data_preprocessor.size=(64,64)',
            'model.backbone.arch=nano',
            'model.decode_head.in_channels=[48,96,192,384]',
            'model.decode_head.channels=32',
            'model.auxiliary_head.in_channels=192',
        ]
    data = ['--data-root', ade20k]

    train = ['train', 'upernet_plgvit_t_160k', '--amp', '--device', 'cuda', *data, '--work-dir', 'run']
    assert plgvit(*train, '--cfg-options', *options, LOW_LOSS_SCALE) == 0
    assert_trained_in_float16_on_the_device('run')
    assert_finite_losses('run', steps=1)

    test = ['test', 'upernet_plgvit_t_160k', 'run/iter_1.pth', *data, '--work-dir', 'scored']
    assert plgvit(*test, '--device', 'cpu', '--out', 'masks', '--cfg-options', *options) == 0
    assert 'Device: the CPU' in log_of('scored')
    assert metrics_of('scored')['aAcc'] == pytest.approx(scalars_of('run')[-1]['aAcc'], abs=0.5)
    assert Image.open('masks/landscape.png').size == (500, 364)
    assert Image.open('masks/portrait.png').size == (364, 500)


def copy_images(coco, split, indices, folder):
    """Make a small dataset of some of a split's images, as a user would bring it. Return the images' paths."""
    labels = json.loads((coco / f'annotations/instances_{split}2017.json').read_text())
    labels['images'] = [labels['images'][index] for index in indices]
    image_ids = {image['id'] for image in labels['images']}
    labels['annotations'] = [item for item in labels['annotations'] if item['image_id'] in image_ids]
    (folder / 'annotations').mkdir(parents=True, exist_ok=True)
    (folder / f'annotations/{split}.json').write_text(json.dumps(labels))

    (folder / split).mkdir()
    paths = []
    for image in labels['images']:
        path = folder / split / image['file_name']
        shutil.copyfile(coco / f'{split}2017' / image['file_name'], path)
        paths.append(path)
    return paths


def test_the_detector_of_init_trains_in_little_memory_and_predicts(coco, monkeypatch):
    copy_images(coco, 'train', [0, 4, 1, 5], Path('data'))
    landscape, portrait = copy_images(coco, 'val', [0, 6], Path('data'))
    sizes = ['--image-size', 128, '--batch-size', 4, '--epochs', 1, '--tile', 0]
    assert plgvit('init', 'data', '--out', 'mine.py', '--task', 'detection', *sizes) == 0

    real_forward = PLGViT.forward
    training_batch_sizes = []

    def forward_with_memory_for_two_images(backbone, images):
        if backbone.training:
            training_batch_sizes.append(len(images))
            if len(images) > 2:
                raise torch.cuda.OutOfMemoryError('CUDA out of memory.')
        return real_forward(backbone, images)

    monkeypatch.setattr(PLGViT, 'forward', forward_with_memory_for_two_images)
    options = [LOW_LOSS_SCALE, 'train_dataloader.pin_memory=False', 'val_dataloader.pin_memory=False']
    assert plgvit('train', 'mine.py', '--amp', '--work-dir', 'run', '--cfg-options', *options) == 0
    assert_trained_in_float16_on_the_device('run')
    assert training_batch_sizes[:2] == [4, 2]
    assert max(training_batch_sizes[2:]) == 2

    checkpoint = 'run/epoch_1.pth'
    assert plgvit('infer', checkpoint, landscape, portrait, '--device', 'cuda', '--amp', '--score-thr', 0) == 0
    assert len(Path('predictions/predictions.jsonl').read_text().splitlines()) == 2

    on_device = plgvit_mm.load(checkpoint, device='cuda').predict(portrait, threshold=0)
    on_cpu = plgvit_mm.load(checkpoint, device='cpu').predict(portrait, threshold=0)
    assert max(on_device.scores) == pytest.approx(max(on_cpu.scores), rel=0.02)


def distill_command(coco, teacher):
    copy_images(coco, 'train', [0, 4, 1, 5], Path('data'))
    command = ['distill', 'data/train', '--arch', 'nano', '--teacher', teacher, '--out', 'weights.pth', '--amp']
    return [*command, '--batch-size', 4, '--steps', 3, '--image-size', 64, '--work-dir', 'run']


@pytest.mark.parametrize('source', [['--in-memory'], ['--views', 8]], ids=['in memory', 'cached'])
def test_distillation(coco, teachers, set_trial_speed, source):  # noqa: F811
    set_trial_speed(0.5)
    options = ['default_hooks.logger.interval=1', 'train_dataloader.num_workers=0', 'train_dataloader.pin_memory=False']
    options.append('model.backbone.cuda_graphs=True')
    assert plgvit(*distill_command(coco, teachers / 'vit'), *source, '--cfg-options', *options) == 0
    assert_trained_in_float16_on_the_device('run')
    assert 'CUDA graphs in float16: off' in log_of('run')
    assert_finite_losses('run', steps=3)
    assert Path('weights.pth').is_file()


def test_distillation_refuses_images_that_would_fill_the_device(coco, teachers, monkeypatch, capsys):  # noqa: F811
    monkeypatch.setattr(torch.cuda, 'mem_get_info', lambda: (10**6, 10**9))
    message = refusal(capsys, *distill_command(coco, teachers / 'vit'), '--in-memory')
    assert 'leave out --in-memory' in message
