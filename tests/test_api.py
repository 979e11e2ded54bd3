import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import plgvit_mm

from . import folders
from .helpers import ROOT
from .inference.square_video import write_video


@pytest.mark.slow
def test_the_manuals_examples():
    for library in ('onnxruntime', 'timm', 'trackers'):
        pytest.importorskip(library)
    folders.voc(Path('data'))
    folders.photo(Path('photo.jpg'), 7)
    write_video('clip.mp4')
    names = {}
    for code in re.findall(r'```python\n(.*?)```', (ROOT / 'docs/python.md').read_text(), re.DOTALL):
        exec(code, names)
    assert names['scores'] == pytest.approx(names['run'].metrics, nan_ok=True)
    assert names['run'].best == Path('work_dirs/my/best.pth')
    first, second, third = names['results']
    assert len(first) > 0
    assert first.to_dict() == second.to_dict() == third.to_dict()
    assert names['predictions'].done == [Path('photo.jpg')]
    assert names['result'].frame == 19
    assert Image.open('found.jpg').width == 320
    np.testing.assert_allclose(names['same'].scores, first.scores, atol=1e-4)
    assert names['features'].feature_info.channels() == [48, 96, 192, 384]
    torch.testing.assert_close(names['features'](torch.zeros(1, 3, 96, 128)), list(names['maps']))


@pytest.mark.parametrize('name', [name for name in plgvit_mm.__all__ if name != '__version__'])
def test_each_name_of_the_api_is_its_function_or_class(name):
    assert getattr(plgvit_mm, name).__name__ == name


def test_the_import_leaves_a_stock_dataset_and_the_model_zoos_alone(shapes):
    import mmdet.datasets
    from mmengine.runner.checkpoint import CheckpointLoader

    dataset = mmdet.datasets.CocoDataset(
        ann_file=str(shapes / 'annotations/instances_val2017.json'),
        data_prefix=dict(img=''),
        metainfo=dict(classes=('triangle', 'disc', 'square')),
    )
    assert dataset.cat_ids == [1, 2, 3]
    for name in ('torchvision://resnet50', 'open-mmlab://resnet50_v1c', 'https://example.org/a.pth'):
        assert CheckpointLoader._get_checkpoint_loader(name).__module__.startswith('mmengine.')
