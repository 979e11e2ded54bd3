"""The weights that a user's run starts from."""

from pathlib import Path

import pytest
import torch
from mmengine.registry import MODELS

from plgvit_mm import PLGViT
from plgvit_mm.checkpoints.classes import fit_classes, match_classes
from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.building import in_scope

from ..folders import CLASSES, initialised
from ..helpers import log_of, narrow, plgvit, refusal, state_of


def start_of(*flags):
    assert plgvit('init', 'data', '--out', 'my.py', '--force', *flags) == 0
    cfg = load_config('my.py')
    backbone = cfg.model.backbone
    return (
        backbone.arch,
        backbone.get('init_cfg', {}).get('checkpoint'),
        cfg.load_from,
        cfg.optim_wrapper.paramwise_cfg.backbone_lr_mult,
    )


def test_init_picks_the_size_that_has_weights_and_a_rate_for_the_start(capsys):
    initialised('voc', '--model', 'retinanet')
    assert 'the backbone of plgvit_mm::nano-detector, which comes with the package' in capsys.readouterr().out
    detector = 'plgvit_mm::nano-detector'
    assert start_of() == ('nano', None, detector, 0.25)
    assert start_of('--model', 'retinanet') == ('nano', detector, None, 0.25)
    assert start_of('--pretrained', 'plgvit_mm::nano') == ('nano', 'plgvit_mm::nano', None, 0.25)
    assert start_of('--pretrained', detector) == ('nano', detector, None, 0.25)
    assert start_of('--scratch') == ('nano', None, None, 1)
    assert start_of('--size', 'tiny') == ('tiny', None, None, 1)
    torch.save(PLGViT('tiny').half().state_dict(), 'tiny.pth')
    assert start_of('--pretrained', 'tiny.pth') == ('tiny', str(Path('tiny.pth').absolute()), None, 0.25)
    assert 'for --size tiny, not nano' in refusal(capsys, 'init', 'data', '--size', 'nano', '--pretrained', 'tiny.pth')
    torch.save(narrow().state_dict(), 'narrow.pth')
    assert 'narrow.pth: these are not the weights' in refusal(capsys, 'init', 'data', '--pretrained', 'narrow.pth')
    assert 'no such weights' in refusal(capsys, 'init', 'data', '--pretrained', 'plgvit_mm::tiny')


# The rows that each output layer gets of a model with the first and last class swapped. None is a fresh row.
ROWS = dict(
    gfl={'bbox_head.gfl_cls': [2, None, 0]},
    retinanet={'bbox_head.retina_cls': [row for anchor in range(9) for row in (3 * anchor + 2, None, 3 * anchor)]},
    mask_rcnn={
        'roi_head.bbox_head.fc_cls': [2, None, 0, 3],
        'roi_head.bbox_head.fc_reg': [8, 9, 10, 11, None, None, None, None, 0, 1, 2, 3],
        'roi_head.mask_head.conv_logits': [2, None, 0],
    },
    upernet={'decode_head.conv_seg': [2, None, 0], 'auxiliary_head.conv_seg': [2, None, 0]},
    classifier={'head.fc': [2, None, 0]},
)


@pytest.mark.parametrize('name', ROWS)
def test_from_keeps_each_class_by_its_name(trained, name):
    config, checkpoint = trained(name)
    saved = torch.load(checkpoint, weights_only=True)
    saved['meta']['dataset_meta']['classes'] = (CLASSES[2], 'fox', CLASSES[0])
    torch.save(saved, 'other.pth')
    still = ['--no-validate', '--cfg-options', 'optim_wrapper.optimizer.lr=0.0', 'randomness.seed=1']
    assert plgvit('train', config, '--from', 'other.pth', '--work-dir', 'next', *still) == 0
    assert f'knows: {CLASSES[0]}, {CLASSES[2]}. New classes: {CLASSES[1]}.' in log_of('next')
    before, after = saved['state_dict'], state_of('next/epoch_1.pth')
    for key in before:
        if rows := ROWS[name].get(key.removesuffix('.weight')):
            matches = [[n for n, old in enumerate(before[key]) if torch.allclose(old, row)] for row in after[key]]
            assert matches == [[] if row is None else [row] for row in rows]
        elif key.endswith('weight'):
            assert torch.equal(before[key], after[key])


def test_from_takes_another_number_of_classes_and_never_replaces_its_source(trained, capsys):
    config, checkpoint = trained('classifier')
    assert 'another --work-dir' in refusal(
        capsys, 'train', config, '--from', checkpoint, '--work-dir', checkpoint.parent
    )
    assert 'no such file' in refusal(capsys, 'train', config, '--from', 'absent.pth')
    saved = torch.load(checkpoint, weights_only=True)
    saved['meta']['dataset_meta']['classes'] = (CLASSES[1], 'fox')
    saved['state_dict'].update({'head.fc.weight': torch.randn(2, 128), 'head.fc.bias': torch.tensor([7.0, 8.0])})
    torch.save(saved, 'other.pth')
    still = ['--no-validate', '--cfg-options', 'optim_wrapper.optimizer.lr=0.0']
    assert plgvit('train', config, '--from', 'other.pth', '--work-dir', 'next', *still) == 0
    assert state_of('next/epoch_1.pth')['head.fc.bias'].tolist() == [0, 7, 0]


def test_classes_match_across_spellings_and_the_same_spelling_wins():
    old = ['tv', 'potted plant', 'motorcycle', 'couch', 'Cat', 'cat']
    new = ['cat', 'tvmonitor', 'pottedplant', 'eel', 'Motorbike', 'SOFA']
    assert match_classes(old, new) == {0: 5, 1: 0, 2: 1, 4: 2, 5: 3}


@pytest.mark.parametrize(
    'config, layers',
    [
        ('rtmdet_plgvit_t_300e', [f'bbox_head.rtm_cls.{level}' for level in range(3)]),
        (
            'dino_plgvit_t_12e',
            [*(f'bbox_head.cls_branches.{n}' for n in range(7)), 'dn_query_generator.label_embedding'],
        ),
        ('mask2former_plgvit_t_50e', ['panoptic_head.cls_embed']),
    ],
)
def test_from_carries_the_classes_of_the_other_shipped_heads(config, layers):
    cfg = load_config(config)
    cfg.model.backbone.arch = 'nano'
    with in_scope(cfg):
        saved = MODELS.build(cfg.model).state_dict()
    head = cfg.model.get('bbox_head') or cfg.model.panoptic_head
    count = head.get('num_classes') or head.num_things_classes + head.num_stuff_classes
    old = [f'class {index}' for index in range(count)]
    fresh = {key: torch.zeros_like(tensor) for key, tensor in saved.items()}
    fitted = fit_classes(saved, fresh, old, old[::-1])
    assert {key.rpartition('.')[0] for key in fitted} == set(layers)
    for key, tensor in fitted.items():
        assert torch.equal(tensor[:count], saved[key][:count].flip(0))
        assert torch.equal(tensor[count:], saved[key][count:])  # the background, where there is one


def test_from_leaves_a_box_layer_that_all_classes_share():
    saved = {'roi_head.bbox_head.0.fc_reg.bias': torch.arange(4.0)}
    assert fit_classes(saved, saved, ['a', 'b'], ['b', 'a']) == {}
