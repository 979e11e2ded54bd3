"""A config's task is the one that it names, or else the one that its model has."""

import pytest
from mmengine.config import Config

from plgvit_mm import UserError
from plgvit_mm.tasks import task_for

MASK_RCNN = dict(type='MaskRCNN', roi_head=dict(mask_head=dict(type='FCNMaskHead')))


@pytest.mark.parametrize(
    'scope, model, name',
    [
        ('mmdet', dict(type='GFL', bbox_head=dict(type='GFLHead')), 'detection'),
        ('mmdet', dict(type='MaskRCNN', roi_head=dict(mask_head=None)), 'detection'),
        ('mmdet', MASK_RCNN, 'instances'),
        ('mmdet', dict(type='CascadeRCNN', roi_head=dict(mask_head=[dict(type='FCNMaskHead')])), 'instances'),
        ('mmdet', dict(type='Mask2Former', panoptic_head=dict(type='Mask2FormerHead')), 'instances'),
        ('mmdet', dict(type='RTMDet', bbox_head=dict(type='RTMDetInsSepBNHead')), 'instances'),
        ('mmseg', dict(type='EncoderDecoder'), 'segmentation'),
        ('mmpretrain', dict(type='ImageClassifier'), 'classification'),
    ],
)
def test_the_model_decides_if_the_config_names_no_task(scope, model, name):
    assert task_for(Config(dict(default_scope=scope, model=model))).name == name


def test_the_stored_name_comes_before_the_model():
    assert task_for(Config(dict(default_scope='mmdet', model=MASK_RCNN, task='detection'))).name == 'detection'


@pytest.mark.parametrize('value', ['my experiment', 'segmentation', dict(name='cells')])
def test_another_use_of_the_key_gives_a_warning(value):
    cfg = Config(dict(default_scope='mmdet', model=MASK_RCNN, task=value))
    with pytest.warns(UserWarning, match='the task must be detection or instances'):
        assert task_for(cfg).name == 'instances'


def test_an_unknown_scope_is_refused():
    with pytest.raises(UserError, match='default_scope must be one of mmdet, mmpretrain, mmseg'):
        task_for(Config(dict(default_scope='mmpose', model={}, task='detection')))
