import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors import safe_open

from plgvit_mm import PLGViT
from plgvit_mm.checkpoints.backbone import load_pretrained
from plgvit_mm.distill import CachedViews, cache
from plgvit_mm.distill.teacher import Teacher
from plgvit_mm.shipped import find_weights

from ..helpers import ROOT, log_of, plgvit, refusal, scalars_of


def views_of(shapes, teacher, folder='cache', views=20):
    return CachedViews(str(shapes), folder, dict(name=str(teacher)), views, crop=64)


@pytest.mark.parametrize('name', ['vit', 'cnn'])
def test_the_cache_holds_the_teachers_maps_of_its_views(shapes, teachers, name):
    views = views_of(shapes, teachers / name)
    last = Teacher(str(teachers / name))(torch.from_numpy(views.pixels[:]) / 255)[3]
    last = F.adaptive_avg_pool2d(last, 6).permute(0, 2, 3, 1)
    found = torch.from_numpy(views.features[..., -last.shape[3] :]).float()
    assert F.cosine_similarity(found, F.layer_norm(last, last.shape[3:]), 3).mean() > 0.99


def test_a_crop_and_its_maps_show_the_same_place(shapes, teachers, monkeypatch):
    monkeypatch.setattr(cache, '_mild_random_colours', lambda rgb: rgb)
    views = views_of(shapes, teachers / 'vit', views=1)
    places = np.mgrid[:96, :96]
    views.pixels[0, :2] = places
    views.features[0, ..., :2] = places.reshape(2, 6, 16, 6, 16).mean((2, 4)).transpose(1, 2, 0)
    mirrored = set()
    for _ in range(20):
        crop, maps = views[0].values()
        assert (F.avg_pool2d(crop[:2], 16) - maps[:2])[:, 1:-1, 1:-1].abs().max() < 0.05
        mirrored.add(bool(crop[1, 0, 0] > crop[1, 0, -1]))
    assert mirrored == {False, True}


def test_an_unfinished_cache_is_finished_alike(shapes, teachers):
    whole = views_of(shapes, teachers / 'vit')
    shutil.copytree('cache', 'part')
    for name in ('pixels', 'features'):
        np.load(f'part/{name}.npy', 'r+')[16:] = 0
    Path('part/cache.json').write_text(json.dumps(dict(whole.index, done=16)))
    part = views_of(shapes, teachers / 'vit', 'part')
    assert np.array_equal(part.pixels, whole.pixels)
    assert np.array_equal(part.features, whole.features)


def test_nano_learns_from_a_cache_whose_size_is_said_first(shapes, teachers, capsys, monkeypatch):
    start = find_weights('plgvit_mm::nano')
    command = ['distill', shapes, '--arch', 'nano', '--teacher', teachers / 'vit', '--out', 'w.safetensors', '--force']
    command += ['--image-size', 32, '--batch-size', 4, '--steps', 16, '--work-dir', 'run', '--cfg-options']
    command += ['train_dataloader.num_workers=0', 'default_hooks.logger.interval=4', 'randomness.seed=0']
    command += ['model.backbone.init_cfg.type=Pretrained', f'model.backbone.init_cfg.checkpoint={start}']
    with monkeypatch.context() as patch:
        patch.setattr(shutil, 'disk_usage', lambda folder: SimpleNamespace(free=10**8))
        assert 'needs 0.8 GB, and the disk has 0.1 GB' in refusal(capsys, *command, '--views', 100_000)
    assert not list(Path('run/cache').iterdir())
    assert plgvit(*command, '--views', 8) == 0
    assert 'The cache of 8 views takes' in log_of('run')
    losses = [line['loss'] for line in scalars_of('run')]
    assert losses[-1] < 0.9 * losses[0]
    assert 'fresh' not in load_pretrained(PLGViT('nano'), 'w.safetensors')
    with safe_open('w.safetensors', 'pt') as saved:
        assert json.loads(saved.metadata()['distilled']).items() >= dict(steps=16, images=13).items()
        assert str(ROOT) not in str(saved.metadata())
    assert 'other images or settings' in refusal(capsys, *command, '--views', 9)
