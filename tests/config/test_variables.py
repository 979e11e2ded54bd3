from pathlib import Path

import pytest

from plgvit_mm import UserError
from plgvit_mm.config.loading import load_config

CONFIG = """
model = dict(type='Model')
metainfo = dict(classes=('cat', 'dog'))
crop_size = (64, 64)
train_pipeline = [dict(type='RandomCrop', crop_size=crop_size), dict(type='RandomFlip', prob=0.5)]
test_pipeline = [dict(type='Resize', scale=(64, 64))]
part = dict(type='Data', metainfo=metainfo, pipeline=train_pipeline)
train_dataloader = dict(dataset=dict(type='Repeat', dataset=dict(type='Concat', datasets=[part, part])))
val_dataloader = dict(dataset=dict(type='Data', metainfo=metainfo, pipeline=test_pipeline))
test_dataloader = val_dataloader
"""


def load(options, extra=''):
    Path('my.py').write_text(CONFIG + extra)
    return load_config('my.py', options)


def training_parts(cfg):
    return cfg.train_dataloader.dataset.dataset.datasets


def test_a_pipeline_step_changes_in_every_dataset_that_uses_it():
    cfg = load({'train_pipeline.1.prob': 0.0, 'test_pipeline.0.scale': (32, 32)})
    assert [part.pipeline[1].prob for part in training_parts(cfg)] == [0.0, 0.0]
    assert cfg.train_pipeline[1].prob == 0.0
    assert cfg.val_dataloader.dataset.pipeline[0].scale == (32, 32)
    assert cfg.test_dataloader.dataset.pipeline[0].scale == (32, 32)


def test_other_variables_apply_too():
    cfg = load({'metainfo.classes': ('dog', 'cat')})
    assert training_parts(cfg)[1].metainfo.classes == ('dog', 'cat')
    assert cfg.test_dataloader.dataset.metainfo.classes == ('dog', 'cat')


def test_a_key_of_the_dataset_wins_over_the_variable():
    cfg = load({'val_dataloader.dataset.pipeline.0.scale': (16, 16), 'test_pipeline.0.scale': (32, 32)})
    assert cfg.val_dataloader.dataset.pipeline[0].scale == (16, 16)
    assert cfg.test_dataloader.dataset.pipeline[0].scale == (32, 32)


def test_an_equal_pipeline_of_another_split_stays():
    cfg = load({'train_pipeline.1.prob': 0.0}, "val_dataloader['dataset']['pipeline'] = list(train_pipeline)")
    assert cfg.val_dataloader.dataset.pipeline[1].prob == 0.5


def test_a_config_without_the_variable_takes_it():
    cfg = load({'test_pipeline.0.scale': (32, 32)}, 'del test_pipeline')
    assert cfg.test_dataloader.dataset.pipeline[0].scale == (32, 32)


@pytest.mark.parametrize('name, step', [('mask_rcnn_plgvit_t_3x', 2), ('demo_shapes', 3), ('upernet_plgvit_t_160k', 4)])
def test_the_flip_of_a_shipped_config_can_be_turned_off(name, step):
    flip = load_config(name, {f'train_pipeline.{step}.prob': 0.0}).train_dataloader.dataset.pipeline[step]
    assert flip.type == 'RandomFlip'
    assert flip.prob == 0.0


def test_a_size_whose_uses_are_unclear_is_refused():
    with pytest.raises(UserError, match=r'only a variable.*datasets\.0\.pipeline\.0\.crop_size'):
        load({'crop_size': (32, 32)})


def test_a_pipeline_that_no_dataset_uses_is_refused():
    with pytest.raises(UserError, match='train_pipeline is only a variable'):
        load({'train_pipeline.0.prob': 0.0}, "train_pipeline = [dict(type='Unused', prob=1.0)]")
