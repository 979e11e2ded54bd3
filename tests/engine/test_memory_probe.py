"""The memory probe takes any sample, leaves no trace, and gives all ranks one micro-batch size."""

import copy
import random
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks, PolygonMasks
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData, PixelData
from mmseg.models import SegDataPreProcessor
from mmseg.structures import SegDataSample
from torch import nn

from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.memory_probe import _padded_batch, fit_micro_batch
from plgvit_mm.engine.running import build_runner

from ..helpers import environment, shell

LANDSCAPE = (60, 90)
PORTRAIT = (90, 60)


def detection_sample(shape, masks='bitmap', objects=1):
    """A sample whose objects lie in the bottom right corner, which a crop to the other orientation would lose."""
    height, width = shape
    left = width - 20
    top = height - 20
    instances = InstanceData()
    instances.bboxes = torch.tensor([[left, top, width, height]], dtype=torch.float32)[:objects]
    instances.labels = torch.zeros(objects, dtype=torch.long)
    if masks == 'bitmap':
        instances.masks = BitmapMasks(np.ones((objects, height, width), np.uint8), height, width)
    else:
        triangle = np.array([left, top, width, top, width, height], np.float32)
        instances.masks = PolygonMasks([[triangle]] * objects, height, width)
    labels = DetDataSample(metainfo=dict(img_shape=shape))
    labels.gt_instances = instances
    labels.gt_sem_seg = PixelData(sem_seg=torch.ones(1, height, width, dtype=torch.uint8))
    return dict(inputs=torch.ones(3, height, width, dtype=torch.uint8), data_samples=labels)


def loader_of(samples):
    return SimpleNamespace(dataset=samples, collate_fn=pseudo_collate)


def record_inputs(runner, most_images):
    """Give the backbone a GPU that holds `most_images`, and return the list of the shapes that it is given."""
    shapes = []

    def small_gpu(backbone, inputs):
        shapes.append(tuple(inputs[0].shape))
        if len(inputs[0]) > most_images:
            raise torch.cuda.OutOfMemoryError

    runner.model.backbone.register_forward_pre_hook(small_gpu)
    return shapes


@pytest.fixture
def runner(shapes):
    """Mask R-CNN with batch norm in its neck, ready for its first step."""
    options = {'work_dir': 'run', 'model.neck.norm_cfg': dict(type='BN')}
    runner = build_runner(load_config('demo_shapes', options, shapes))
    runner._train_loop = runner.build_train_loop(runner._train_loop)
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    return runner


def test_a_micro_batch_that_does_not_fit_is_halved_and_leaves_no_trace(runner):
    shapes = record_inputs(runner, most_images=2)
    state = copy.deepcopy(runner.model.state_dict())
    assert any(isinstance(layer, nn.BatchNorm2d) for layer in runner.model.modules())
    runner.set_randomness(seed=3)
    expected_draws = (torch.rand(1).item(), np.random.rand(), random.random())
    runner.set_randomness(seed=3)

    assert fit_micro_batch(runner, (160, 192)).micro_batch_sizes() == [2, 2]

    assert shapes == [(4, 3, 160, 192), (2, 3, 160, 192)]
    assert (torch.rand(1).item(), np.random.rand(), random.random()) == expected_draws
    assert all(weight.grad is None for weight in runner.model.parameters())
    torch.testing.assert_close(runner.model.state_dict(), state, atol=0, rtol=0)


@pytest.mark.parametrize(
    'samples, expected',
    [
        ([(LANDSCAPE, 'bitmap', 1), (PORTRAIT, 'bitmap', 1), ((50, 70), 'bitmap', 0)], (64, 96)),
        ([(PORTRAIT, 'polygon', 1), (LANDSCAPE, 'polygon', 1), ((70, 50), 'polygon', 0)], (96, 64)),
        ([(LANDSCAPE, 'bitmap', 0)], (64, 96)),
        ([((64, 128), 'bitmap', 1), (PORTRAIT, 'bitmap', 1)], (64, 128)),
    ],
    ids=['bitmaps', 'polygons', 'no objects', 'larger than declared'],
)
def test_mask_rcnn_is_probed_on_any_samples(runner, samples, expected):
    runner.train_loop.dataloader = loader_of([detection_sample(*sample) for sample in samples])
    shapes = record_inputs(runner, most_images=4)
    assert fit_micro_batch(runner, (64, 96)).micro_batch_sizes() == [4]
    assert shapes == [(4, 3, *expected)]


def test_semantic_maps_are_padded_with_their_images():
    samples = []
    for shape in (LANDSCAPE, PORTRAIT, (50, 70)):
        labels = SegDataSample()
        labels.gt_sem_seg = PixelData(data=torch.ones(1, *shape, dtype=torch.long))
        samples.append(dict(inputs=torch.ones(3, *shape), data_samples=labels))
    batch = SegDataPreProcessor(size=(64, 64))(_padded_batch(loader_of(samples), 3, (64, 96)), training=True)
    assert batch['inputs'].shape == (3, 3, 64, 96)
    assert [labels.gt_sem_seg.shape for labels in batch['data_samples']] == [(64, 96)] * 3
    assert [labels.gt_sem_seg.data.sum() for labels in batch['data_samples']] == [60 * 90, 50 * 70, 60 * 90]


@pytest.mark.slow
def test_ranks_agree_when_only_one_runs_out_of_memory():
    launcher = [sys.executable, '-m', 'torch.distributed.run', '--nproc-per-node=2']
    shell(*launcher, f'--master-port={environment()["PORT"]}', '-m', 'tests.engine.uneven_memory')
    assert Path('passes_0.txt').read_text() == '[2, 2]'
    assert Path('passes_1.txt').read_text() == '[2, 2]'
