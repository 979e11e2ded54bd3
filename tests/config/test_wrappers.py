from types import SimpleNamespace

import pytest
from mmengine.config import ConfigDict

from plgvit_mm.config.wrappers import unwrap_datasets


@pytest.mark.parametrize('make', [ConfigDict, SimpleNamespace], ids=['config', 'built'])
def test_nested_wrappers_give_their_datasets_in_order(make):
    repeated = make(dataset=make(name='second'))
    dataset = make(dataset=make(datasets=[make(name='first'), repeated]))
    assert [inner.name for inner in unwrap_datasets(dataset)] == ['first', 'second']
