"""`init --backbone`, and changing the backbone of a loaded config."""

import copy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import plgvit_mm
from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.building import build_model
from plgvit_mm.errors import UserError
from plgvit_mm.models import TimmFeatureExtractor
from plgvit_mm.scaffold.backbones import with_backbone

from ..folders import CLASSES, initialised
from ..helpers import log_of, plgvit, refusal, state_of

timm = pytest.importorskip('timm')

SMALL = 'test_resnet.r160_in1k'
LAYOUTS = dict(
    gfl='voc',
    faster_rcnn='voc',
    retinanet='voc',
    mask_rcnn='coco',
    semantic_fpn='masks',
    upernet='masks',
    classifier='folders',
)
NO_WORKERS = {f'{split}_dataloader.num_workers': 0 for split in ('train', 'val', 'test')}


@pytest.fixture
def offline(monkeypatch):
    """Make timm's downloads fail."""

    def download(*args, **kwargs):
        raise ConnectionError('no route to the hub')

    monkeypatch.setattr('timm.models._hub.hf_hub_download', download)


def write_data(model, *flags):
    options = dict(outlines=True) if model == 'mask_rcnn' else {}
    initialised(LAYOUTS[model], '--model', model, *flags, **options)


def config_for(model, backbone):
    written = plgvit_mm.init('data', f'{Path(backbone).stem}.py', model=model, backbone=backbone, force=True)
    return load_config(written.config)


def backbone_dependent(cfg):
    return cfg.model, cfg.get('data_preprocessor'), cfg.load_from, cfg.optim_wrapper


@pytest.mark.parametrize('model', LAYOUTS)
def test_every_model_runs_on_timm_and_with_backbone_equals_init(model, offline):
    write_data(model)
    ours = load_config('my.py')
    theirs = config_for(model, f'timm/{SMALL}')
    theirs.train_dataloader.dataset.index = ours.train_dataloader.dataset.index  # Each config has its own.
    assert theirs.train_dataloader == ours.train_dataloader
    assert theirs.optim_wrapper == ours.optim_wrapper

    built = build_model(copy.deepcopy(theirs))  # building adds keys to a classifier's config
    assert built.data_preprocessor.mean.flatten().tolist() == [127.5, 127.5, 127.5]
    features = built.extract_feat(torch.zeros(1, 3, 64, 96))
    if model == 'upernet':
        assert built.decode_head(features).shape == (1, len(CLASSES), 16, 24)
    elif model == 'classifier':
        assert built.head(features).shape == (1, len(CLASSES))
    else:
        stride = 8 if model in ('gfl', 'retinanet') else 4
        assert features[0].shape == (1, 64, 64 // stride, 96 // stride)

    changed = load_config('my.py')
    with_backbone(changed, f'timm/{SMALL}')
    assert backbone_dependent(changed) == backbone_dependent(theirs)
    with_backbone(changed, 'nano')
    assert backbone_dependent(changed) == backbone_dependent(ours)


def test_with_backbone_gives_a_larger_size_its_heads_and_learning_rates():
    write_data('gfl')
    cfg = load_config('my.py')
    with_backbone(cfg, 'tiny')
    assert backbone_dependent(cfg) == backbone_dependent(config_for('gfl', 'tiny'))
    assert cfg.model.neck.out_channels == 128
    assert cfg.optim_wrapper.optimizer.lr == 0.002
    assert cfg.optim_wrapper.paramwise_cfg.backbone_lr_mult == 1


def test_with_backbone_keeps_what_the_user_edited():
    write_data('gfl')
    edits = {'optim_wrapper.optimizer.lr': 0.003, 'model.bbox_head.feat_channels': 32}
    cfg = load_config('my.py', edits)
    with_backbone(cfg, f'timm/{SMALL}')
    assert cfg.optim_wrapper.optimizer.lr == 0.003
    assert cfg.model.bbox_head.feat_channels == 32
    with_backbone(cfg, 'tiny')
    assert cfg.optim_wrapper.optimizer.lr == 0.001


def test_with_backbone_refuses_a_model_that_init_does_not_write():
    with pytest.raises(UserError, match='not in RTMDet'):
        with_backbone(load_config('rtmdet_plgvit_t_300e'), 'nano')


def test_a_timm_detector_trains_resumes_predicts_and_exports_with_no_network(offline, capsys):
    weights = timm.create_model(SMALL).state_dict()
    save_file(weights, 'start.safetensors')
    flags = ['--backbone', f'timm/{SMALL}', '--pretrained', 'start.safetensors', '--image-size', 96, '--epochs', 1]
    write_data('gfl', *flags)
    options = {**NO_WORKERS, 'optim_wrapper.paramwise_cfg.backbone_lr_mult': 0.0}
    run = plgvit_mm.train('my.py', work_dir='run', options=options)
    trained = state_of(run.last)
    assert torch.equal(trained['backbone.model.layer4.0.conv1.weight'], weights['layer4.0.conv1.weight'])
    assert not torch.equal(trained['backbone.model.bn1.running_mean'], weights['bn1.running_mean'])

    Path('start.safetensors').unlink()
    run = plgvit_mm.train('my.py', work_dir='run', resume=True, options={**options, 'train_cfg.max_epochs': 2})
    assert run.last.name == 'epoch_2.pth'
    result = plgvit_mm.load(run.last).predict(np.zeros((50, 70, 3), np.uint8))
    assert tuple(result.classes) == CLASSES
    assert plgvit('test', run.last, '--cfg-options', 'test_dataloader.num_workers=0') == 0
    assert plgvit('export', run.last, '--out', 'backbone.safetensors') == 0
    assert plgvit('init', 'data', '--backbone', f'timm/{SMALL}', '--pretrained', 'backbone.safetensors') == 0
    pytest.importorskip('onnxruntime')
    assert plgvit('export', run.last, '--tracer', '--out', 'my.onnx') == 0


def test_hub_weights_that_cannot_be_downloaded_are_explained(offline, capsys):
    write_data('gfl', '--backbone', 'timm/test_resnet')
    assert load_config('my.py').model.backbone.init_cfg.checkpoint == f'timm/{SMALL}'
    message = refusal(capsys, 'train', 'my.py')
    assert f'timm/{SMALL}: cannot download its weights' in message
    assert 'no route to the hub' in message


@pytest.mark.parametrize(
    'flags, cause',
    [
        (['--backbone', 'resnet18'], "'resnet18' is not a backbone"),
        (['--backbone', 'timm/resnet18.a1_in1'], 'Did you mean timm/resnet18.a1_in1k'),
        (['--backbone', 'timm/hf-hub:timm/resnet18.a1_in1k'], 'has no model of that name'),
        (['--backbone', 'timm/test_vit'], 'has them only at [16]'),
        (['--backbone', 'timm/maxvit_pico_rw_256', '--scratch'], 'does not take every image size'),
        (['--backbone', 'timm/mobilenetv2_035'], 'no weights for this model'),
        (['--backbone', f'timm/{SMALL}', '--pretrained', 'plgvit_mm::nano'], f'do not fit timm/{SMALL}'),
        (['--backbone', f'timm/{SMALL}', '--size', 'tiny'], 'name different backbones'),
    ],
)
def test_a_backbone_that_cannot_serve_is_refused(capsys, offline, flags, cause):
    Path('data').mkdir()
    assert cause in refusal(capsys, 'init', 'data', *flags)


def test_the_lack_of_timm_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, 'timm', None)
    with pytest.raises(UserError, match='timm is not installed'):
        TimmFeatureExtractor(SMALL)


@pytest.mark.parametrize('name', ['test_convnext', 'test_mambaout'])  # renamed stages, and channels last
def test_a_classifiers_file_gives_the_classifiers_feature_maps(name):
    classifier = timm.create_model(name).eval()
    save_file(classifier.state_dict(), 'start.safetensors')
    backbone = TimmFeatureExtractor(name, (1, 3), dict(type='Pretrained', checkpoint='start.safetensors')).eval()
    backbone.init_weights()
    image = torch.randn(1, 3, 64, 96)
    expected = classifier.forward_intermediates(image, indices=[-3, -1], intermediates_only=True)
    torch.testing.assert_close(list(backbone(image)), expected)


@pytest.mark.slow
def test_training_starts_from_the_weights_on_the_hub():
    write_data('classifier', '--backbone', 'timm/resnet18.a1_in1k', '--epochs', 1)
    options = {**NO_WORKERS, 'optim_wrapper.paramwise_cfg.backbone_lr_mult': 0.0}
    run = plgvit_mm.train('my.py', work_dir='run', options=options)
    assert 'Starting weights: timm/resnet18.a1_in1k.' in log_of('run')
    expected = timm.create_model('resnet18.a1_in1k', pretrained=True).layer4[1].conv2.weight
    assert torch.equal(state_of(run.last)['backbone.model.layer4.1.conv2.weight'], expected)
