"""The teacher's features must follow a photo through its augmentation, and must train the detector's backbone."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from mmcv.transforms import Compose
from mmdet.structures import DetDataSample
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData
from PIL import Image
from torch.testing import assert_close
from torchvision.transforms.functional import to_tensor

from plgvit_mm.config.loading import load_config
from plgvit_mm.distill.feature_loss import LoadTeacherFeatures
from plgvit_mm.distill.teacher import Teacher
from plgvit_mm.errors import UserError

from ..helpers import ROOT


@pytest.fixture(autouse=True)
def mmdet_scope():
    with DefaultScope.overwrite_default_scope('mmdet'):
        yield


def cell_means(pixels):
    """Return the mean colour of each whole cell of 16 pixels, as (rows, columns, 3)."""
    rows = pixels.shape[0] // 16
    columns = pixels.shape[1] // 16
    cells = pixels[: 16 * rows, : 16 * columns].reshape(rows, 16, columns, 16, 3)
    return cells.mean(axis=(1, 3))


@pytest.mark.parametrize('seed', range(8))
def test_the_features_follow_the_resizing_cropping_and_flipping(seed):
    # Each pixel's colour gives its position, and this teacher's features are the colours.
    y, x = np.mgrid[:192, :256]
    bgr = np.stack([x, y, 255 - x], axis=2).astype(np.uint8)
    Path('images').mkdir()
    Path('teacher').mkdir()
    Image.fromarray(bgr[:, :, ::-1]).save('images/a.png')
    np.save('teacher/a.npy', cell_means(bgr).astype(np.float16))

    np.random.seed(seed)
    pipeline = Compose(
        [
            dict(type='LoadImageFromFile'),
            dict(type='mmdet.Resize', scale=(200 + 30 * seed, 1000), keep_ratio=True),
            dict(type='mmdet.RandomCrop', crop_size=(170, 120), allow_negative_crop=True),
            dict(type='mmdet.RandomFlip', prob=float(seed % 2)),
            LoadTeacherFeatures(),
        ]
    )
    sample = pipeline(dict(img_path='images/a.png'))

    features = sample['teacher_features'].permute(1, 2, 0).numpy()
    assert features.shape == (7, 10, 3)
    # The outer cells can lie beyond the centres of the teacher's outer cells.
    np.testing.assert_allclose(features[1:-1, 1:-1], cell_means(sample['img'])[1:-1, 1:-1], atol=1)


def test_missing_features_name_the_tool_that_writes_them():
    with pytest.raises(UserError, match=r'a\.npy.*cache_teacher\.py'):
        LoadTeacherFeatures()(dict(img_path='photos/images/a.jpg'))


def sample_with(features):
    height = 16 * features.shape[1]
    width = 16 * features.shape[2]
    sample = DetDataSample(metainfo=dict(img_shape=(height, width), pad_shape=(64, 96), teacher_features=features))
    sample.gt_instances = InstanceData(bboxes=torch.tensor([[4.0, 4.0, 40.0, 30.0]]), labels=torch.tensor([0]))
    return sample


def test_the_loss_compares_each_photos_cells_and_leaves_out_the_padding():
    torch.manual_seed(0)
    options = {'model.backbone.init_cfg': None, 'model.teacher_channels': 8, 'model.feature_loss_weight': 3.0}
    model = MODELS.build(load_config('pretrain_nano_detector', options).model)
    outputs = []
    model.feature_head.project.register_forward_hook(lambda layer, inputs, output: outputs.append(output))
    whole = 5 + torch.randn(8, 4, 6)
    padded = 5 + torch.randn(8, 2, 3)
    losses = model.loss(torch.randn(2, 3, 64, 96), [sample_with(whole), sample_with(padded)])

    [predictions] = outputs
    predicted = torch.cat([predictions[0].flatten(1), predictions[1, :, :2, :3].flatten(1)], 1)
    target = torch.cat([whole.flatten(1), padded.flatten(1)], 1)
    variance = target.var(1, correction=0, keepdim=True)
    target = (target - target.mean(1, keepdim=True)) / (variance + 0.01 * variance.mean()).sqrt()
    expected = 3 * (1 - torch.cosine_similarity(predicted, target, dim=0).mean())
    assert_close(losses['loss_features'], expected)
    assert set(losses) == {'loss_cls', 'loss_bbox', 'loss_dfl', 'loss_features'}

    stem = model.backbone.stem.conv.weight
    [expected_gradient] = torch.autograd.grad(expected, stem, retain_graph=True)
    losses['loss_features'].backward()
    assert expected_gradient.any()
    assert_close(stem.grad, expected_gradient, atol=1e-4, rtol=1e-3)
    assert all(parameter.grad is None for parameter in model.bbox_head.parameters())


def test_the_tool_stores_the_teachers_last_feature_map_and_keeps_finished_files(teachers):
    write_features = runpy.run_path(str(ROOT / 'tools/cache_teacher.py'))['write_features']
    teacher_folder = str(teachers / 'vit')
    with pytest.raises(UserError, match='no photos'):
        write_features(Path('photos'), teacher_folder)

    Path('photos/images').mkdir(parents=True)
    pixels = np.random.default_rng(0).integers(0, 256, (192, 256, 3), np.uint8)
    Image.fromarray(pixels).save('photos/images/wide.jpg')
    Image.new('L', (300, 900)).save('photos/images/tall.jpg')
    write_features(Path('photos'), teacher_folder)
    assert np.load('photos/teacher/tall.npy').shape == (24, 8, 24)
    batch = to_tensor(Image.open('photos/images/wide.jpg')).unsqueeze(0)
    expected = Teacher(teacher_folder)(batch)[-1][0].permute(1, 2, 0)
    stored = torch.from_numpy(np.load('photos/teacher/wide.npy')).float()
    assert torch.cosine_similarity(stored, expected, dim=2).min() > 0.999  # the tool may compute in bfloat16

    np.save('photos/teacher/wide.npy', np.zeros(1))
    write_features(Path('photos'), teacher_folder)
    assert np.load('photos/teacher/wide.npy').shape == (1,)
    assert sorted(path.name for path in Path('photos/teacher').iterdir()) == ['tall.npy', 'wide.npy']
