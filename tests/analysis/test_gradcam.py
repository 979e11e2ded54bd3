import cv2
import numpy as np
import pytest
import torch
from mmengine.structures import BaseDataElement

from plgvit_mm.analysis.gradcam import grad_cam
from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.building import build_model

from ..helpers import plgvit, refusal


class ColourClassifier:
    """Class n is the mean of channel n, so the right heat map is that channel."""

    def data_preprocessor(self, batch, training):
        return dict(batch, inputs=torch.nn.functional.pad(batch['inputs'][0][None], (0, 24, 0, 24)))

    def backbone(self, x):
        return [torch.nn.functional.avg_pool2d(x, 4)]

    def head(self, maps):
        return maps[0].mean((2, 3))


@pytest.mark.parametrize('label, rows, columns', [(None, (8, 24), (160, 200)), (2, (56, 72), (16, 32))])
def test_the_heat_lies_on_the_evidence_in_a_non_square_image(label, rows, columns):
    image = torch.zeros(3, 40, 104)
    image[1, 4:12, 80:100] = image[2, 28:36, 8:16] = 1
    batch = dict(inputs=[image], data_samples=[BaseDataElement(metainfo=dict(ori_shape=(80, 208)))])
    heat, explained = grad_cam(ColourClassifier(), batch, label)
    assert heat.shape == (80, 208)
    assert explained == (label or 1)
    assert [(axis.min(), axis.max() + 1) for axis in np.nonzero(heat > 0.5)] == [rows, columns]


@pytest.mark.parametrize('name', ['plgvit_t_in1k', 'upernet_plgvit_t_160k', 'demo_shapes', 'retinanet_plgvit_t_1x'])
def test_every_task_saves_a_map_of_the_images_shape(name, capsys):
    cfg = load_config(name)
    cfg.model.backbone.arch = dict(embed_dims=32 if name == 'demo_shapes' else 64, depths=(1, 1, 1, 1), head_dim=16)
    cfg.test_dataloader.dataset.pipeline[1].scale = 96 if 'in1k' in name else (160, 96)
    cfg.dump('small.py')
    torch.save(build_model(cfg).state_dict(), 'small.pth')
    cv2.imwrite('wide.png', np.random.default_rng(0).integers(0, 255, (70, 190, 3), np.uint8))
    assert plgvit('gradcam', 'small.py', 'small.pth', 'wide.png', '--class', '1') == 0
    assert cv2.imread('gradcam/wide.png.gradcam.png').shape == (70, 190, 3)
    assert 'no such class' in refusal(capsys, 'gradcam', 'small.py', 'small.pth', 'wide.png', '--class', 'yeti')
