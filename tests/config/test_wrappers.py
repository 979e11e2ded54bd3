from pathlib import Path
from types import SimpleNamespace

import pytest
from mmengine.config import ConfigDict

from plgvit_mm.config.loading import load_config
from plgvit_mm.config.wrappers import unwrap_datasets


@pytest.mark.parametrize('make', [ConfigDict, SimpleNamespace], ids=['config', 'built'])
def test_nested_wrappers_give_their_datasets_in_order(make):
    repeated = make(dataset=make(name='second'))
    dataset = make(dataset=make(datasets=[make(name='first'), repeated]))
    assert [inner.name for inner in unwrap_datasets(dataset)] == ['first', 'second']


def test_data_root_reaches_a_dataset_that_the_config_put_into_an_inherited_list():
    Path('my.py').write_text(
        "_base_ = 'plgvit_mm::pretrain_nano_detector.py'\n"
        'datasets = _base_.train_dataloader.dataset.datasets\n'
        "datasets[0] = dict(type='RepeatDataset', times=2, dataset=datasets[0])\n"
        'del datasets\n'
    )
    cfg = load_config('my.py', data_root='moved')
    repeated, plain = cfg.train_dataloader.dataset.datasets
    assert repeated['dataset']['data_root'] == str(Path('moved').absolute())
    assert plain['data_root'] == str(Path('moved').absolute())
