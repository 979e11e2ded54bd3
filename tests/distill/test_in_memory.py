from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.testing import assert_close

from plgvit_mm import PLGViT
from plgvit_mm.checkpoints.backbone import load_pretrained
from plgvit_mm.distill import ResidentImages, augment

from ..helpers import log_of, plgvit, refusal, scalars_of


def test_the_images_keep_their_colours_and_proportions():
    Path('photos').mkdir()
    for number in range(70):
        Image.fromarray(np.full((20, 20 + number, 3), (number, 100, 200), np.uint8)).save(f'photos/{number:02}.png')
    images = ResidentImages('photos', side=32, workers=0)
    assert images.pixels[:, :, 5, 7].tolist() == [[number, 100, 200] for number in range(70)]
    assert_close(images.aspect_ratios.cpu(), 1 + torch.arange(70) / 20)


def test_a_crop_lies_inside_its_image_in_about_its_true_proportions():
    torch.manual_seed(0)
    down, across = torch.meshgrid(*[torch.arange(200.0)] * 2, indexing='ij')
    ratios = torch.tensor([0.5, 1.0, 3.0]).repeat(20)
    found = augment.random_crops(torch.stack([across, down]).expand(60, -1, -1, -1), ratios, 8)
    wide, high = found[:, 0, 0].diff(), found[:, 1, :, 0].diff()
    assert (wide.std(1) < 1e-3).all() and (high.std(1) < 1e-3).all()  # no step is cut short by an edge
    assert ((ratios * wide[:, 0] / high[:, 0]).abs().log().abs() <= np.log(1.251)).all()
    assert 15 < (wide[:, 0] < 0).sum() < 45


def test_views_are_crops_blends_and_mosaics(monkeypatch):
    monkeypatch.setattr(augment, 'random_colours', lambda rgb: rgb)
    flat = torch.arange(0, 80, 10, dtype=torch.uint8)[:, None, None, None].expand(8, 3, 16, 16)
    corners = augment.random_views(flat, torch.ones(8), 32)[:, 0, ::31, ::31].flatten(1)
    assert 20 < corners[0, 0] < 45
    assert corners[1:].round().tolist() == [*([n] * 4 for n in range(30, 80, 10)), [0, 10, 20, 30], [40, 50, 60, 70]]


def test_nano_learns_from_images_in_memory(shapes, teachers, capsys):
    command = ['distill', shapes, '--in-memory', '--arch', 'nano', '--teacher', teachers / 'vit', '--out', 'w.pth']
    command += ['--batch-size', 8, '--steps', 16, '--work-dir', 'run', '--cfg-options', 'randomness.seed=0']
    command += ['train_dataloader.dataset.workers=0', 'default_hooks.logger.interval=4', 'log_processor.window_size=4']
    assert 'neither --cache' in refusal(capsys, *command, '--views', 8)
    assert 'multiple of 32' in refusal(capsys, *command, '--image-size', 48)
    assert plgvit(*command, 'model.sides=[32,64]') == 0
    assert 'The 13 images take' in log_of('run')
    losses = [line['loss'] for line in scalars_of('run')]
    assert losses[-1] < 0.9 * losses[0]
    assert 'fresh' not in load_pretrained(PLGViT('nano'), 'w.pth')
