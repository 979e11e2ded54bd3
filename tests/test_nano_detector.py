"""The detector that comes with the package: using it, starting from it, and packing it."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.datasets import CocoDataset
from safetensors.torch import load_file

import plgvit_mm
from plgvit_mm.checkpoints.files import read_checkpoint
from plgvit_mm.config.loading import load_config
from plgvit_mm.errors import UserError
from plgvit_mm.evaluation.matching import box_iou
from plgvit_mm.shipped import find_weights

from .configs.recipe import lr_curve
from .folders import initialised, photo
from .helpers import ROOT, log_of, plgvit, state_of

DETECTOR = 'plgvit_mm::nano-detector'
COCO_CLASSES = list(CocoDataset.METAINFO['classes'])
# With a learning rate of 0, a run's checkpoint holds the weights that it started from.
STILL = {'optim_wrapper.optimizer.lr': 0.0, 'train_dataloader.num_workers': 0}
STEM = 'backbone.stem.conv.weight'
NECK = 'neck.fpn_convs.0.conv.weight'
SCORES = 'bbox_head.gfl_cls.weight'


@pytest.fixture(scope='module')
def shipped():
    return {key: tensor.float() for key, tensor in load_file(find_weights(DETECTOR)).items()}


def write_config(**options):
    initialised('voc', '--epochs', 1, '--image-size', 64, **options)


def weights_after_training(**arguments):
    arguments.setdefault('options', STILL)
    return state_of(plgvit_mm.train('my.py', work_dir='run', validate=False, **arguments).last)


def test_it_predicts_cocos_classes_with_no_training(shipped):
    model = plgvit_mm.load(DETECTOR)
    assert list(model.classes) == COCO_CLASSES
    assert torch.equal(model.backend.model.state_dict()[SCORES], shipped[SCORES])
    assert model.backend.prepare(np.zeros((480, 640, 3), np.uint8))['inputs'][0].shape == (3, 240, 320)
    photo(Path('photo.jpg'), 0)
    assert plgvit('infer', DETECTOR, 'photo.jpg') == 0
    assert len(Path('predictions/predictions.jsonl').read_text().splitlines()) == 1


def test_it_finds_the_people_in_photos_that_it_has_not_seen(samples):
    labels = json.loads((samples / 'coco_tiny/annotations/instances_train2017.json').read_text())
    people = [label for label in labels['annotations'] if label['category_id'] == 1]
    model = plgvit_mm.load(DETECTOR)
    for image_id in (522418, 574769, 562150):  # each shows one person
        [person] = [label for label in people if label['image_id'] == image_id]
        x, y, width, height = person['bbox']
        true_box = np.array([x, y, x + width, y + height])
        result = model.predict(samples / f'coco_tiny/train2017/{image_id:012}.jpg')
        best_box = result.boxes[result.names.index('person')]
        assert box_iou(best_box[None], true_box[None]).item() > 0.5


def test_its_export_goes_to_the_current_folder(shipped):
    exported = plgvit_mm.export(DETECTOR, format='safetensors')
    assert exported.path == Path('nano-detector_backbone.safetensors')
    assert torch.equal(load_file(exported.path)['stem.conv.weight'], shipped[STEM])


def test_init_starts_from_it_and_matches_classes_by_name(shipped, capsys):
    write_config(classes=('Aeroplane', 'Dining_Table', 'eel'))
    assert 'Classes that it knows: Aeroplane, Dining_Table. New classes: eel.' in capsys.readouterr().out
    weights = weights_after_training()
    assert f'Starting weights: {DETECTOR}.' in log_of('run')
    assert torch.equal(weights[STEM], shipped[STEM])
    assert torch.equal(weights[NECK], shipped[NECK])
    assert torch.equal(weights[SCORES][0], shipped[SCORES][COCO_CLASSES.index('airplane')])
    assert torch.equal(weights[SCORES][1], shipped[SCORES][COCO_CLASSES.index('dining table')])
    assert not any(torch.equal(weights[SCORES][2], row) for row in shipped[SCORES])


def test_a_segmenter_starts_from_its_backbone(shipped):
    initialised('masks', '--epochs', 1, '--image-size', 64)
    assert torch.equal(weights_after_training()[STEM], shipped[STEM])


def test_a_classifier_starts_from_the_distilled_backbone(shipped):
    initialised('folders', '--epochs', 1, '--image-size', 64)
    distilled = load_file(find_weights('plgvit_mm::nano'))['stem.conv.weight'].float()
    assert not torch.equal(distilled, shipped[STEM])
    assert torch.equal(weights_after_training()[STEM], distilled)


def test_resuming_begins_with_it_and_goes_on_from_the_work_folder(shipped):
    write_config()
    assert torch.equal(weights_after_training(options={**STILL, 'resume': True})[NECK], shipped[NECK])
    saved = torch.load('run/epoch_1.pth', weights_only=True)
    saved['state_dict'][NECK].fill_(0.5)
    torch.save(saved, 'run/epoch_1.pth')
    weights = weights_after_training(resume=True, options={**STILL, 'train_cfg.max_epochs': 2})
    assert weights[NECK].unique().tolist() == [0.5]


def test_from_and_restart_choose_their_own_start(shipped):
    write_config()
    other = read_checkpoint(DETECTOR)
    other['state_dict'][NECK] = torch.full_like(shipped[NECK], 0.5)
    torch.save(other, 'other.pth')
    assert weights_after_training(start='other.pth')[NECK].unique().tolist() == [0.5]
    assert torch.equal(weights_after_training(restart=True)[NECK], shipped[NECK])


def test_pretrained_replaces_it(shipped):
    write_config()
    weights = weights_after_training(pretrained='plgvit_mm::nano')
    assert torch.equal(weights[STEM], load_file(find_weights('plgvit_mm::nano'))['stem.conv.weight'].float())
    assert not torch.equal(weights[NECK], shipped[NECK])


def test_packing_keeps_the_averaged_weights_and_no_path(shipped):
    pack = runpy.run_path(str(ROOT / 'tools/pack_weights.py'))['pack']
    options = {'model.backbone.init_cfg.checkpoint': '/private/start.pth'}
    cfg = load_config('pretrain_nano_detector', options, '/private/photos')
    meta = dict(cfg=cfg.pretty_text, dataset_meta=dict(classes=COCO_CLASSES), plgvit=dict(score_thr=0.41))
    checkpoint = dict(meta=meta, state_dict=dict(shipped), ema_state_dict={f'module.{NECK}': shipped[NECK] + 1})
    checkpoint['state_dict']['feature_head.count'] = torch.ones(())
    torch.save(checkpoint, 'stage.pth')
    pack('stage.pth', Path('packed.safetensors'))

    packed = read_checkpoint('packed.safetensors')
    assert packed['state_dict'].keys() == shipped.keys()
    assert packed['state_dict'][NECK].dtype == torch.float16
    assert torch.equal(packed['state_dict'][NECK].float(), shipped[NECK])
    assert 'private' not in json.dumps(packed['meta'])
    model = plgvit_mm.load('packed.safetensors')
    assert type(model.backend.model).__name__ == 'GFL'
    assert type(model.backend.model.bbox_head).__name__ == 'GFLHead'
    assert model.threshold == 0.41

    checkpoint['state_dict'][NECK] = torch.full_like(shipped[NECK], 1e6)
    torch.save(checkpoint, 'stage.pth')
    with pytest.raises(UserError, match='not finite in float16'):
        pack('stage.pth', Path('packed.safetensors'))


def test_the_last_stage_of_pretraining_has_larger_crops_and_decays_to_zero():
    cfg = load_config('pretrain_nano_detector_last_stage', {'train_cfg.max_iters': 1001})
    for photo_set in cfg.train_dataloader.dataset.datasets:
        transforms = {transform.type: transform for transform in photo_set.pipeline}
        assert transforms['RandomResize'].scale == (432, 336)
        assert transforms['RandomCrop'].crop_size == (384, 288)
    curve = lr_curve(cfg, steps_per_epoch=None)
    assert curve[500] == pytest.approx(0.002)
    assert curve[-1] == pytest.approx(0)
