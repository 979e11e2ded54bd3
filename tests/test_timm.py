"""PLG-ViT through ``timm.create_model``."""

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from plgvit_mm import UserError
from plgvit_mm.shipped import find_weights

timm = pytest.importorskip('timm')


@pytest.fixture(scope='module')
def shipped():
    return {key: value.float() for key, value in load_file(find_weights('plgvit_mm::nano')).items()}


def nano_from(file, **options):
    return timm.create_model('plgvit_nano', pretrained=True, pretrained_cfg_overlay=dict(file=file), **options)


def test_timm_lists_the_sizes_and_the_weights():
    assert timm.list_models('plgvit*') == ['plgvit_base', 'plgvit_nano', 'plgvit_small', 'plgvit_tiny']
    assert timm.list_pretrained('plgvit*') == ['plgvit_nano']


def test_the_classifier_has_the_shipped_weights(shipped):
    model = timm.create_model('plgvit_nano', pretrained=True, num_classes=5)
    assert_close(model.backbone.stem.conv.weight, shipped['stem.conv.weight'])
    assert model(torch.zeros(1, 3, 32, 32)).shape == (1, 5)


def test_feature_info_describes_the_feature_maps():
    model = timm.create_model('plgvit_nano', pretrained=True, features_only=True, out_indices=(0, 2))
    assert [tuple(x.shape) for x in model(torch.zeros(1, 3, 64, 32))] == [(1, 48, 16, 8), (1, 192, 4, 2)]
    assert model.feature_info.channels() == [48, 192]
    assert model.feature_info.reduction() == [4, 16]
    modules = [model.get_submodule(name) for name in model.feature_info.module_name()]
    assert modules == [model.backbone.stages[0], model.backbone.stages[2]]


def test_one_input_channel_gets_the_sum_of_the_colour_filters(shipped):
    model = timm.create_model('plgvit_nano', pretrained=True, in_chans=1)
    assert_close(model.backbone.stem.conv.weight, shipped['stem.conv.weight'].sum(1, keepdim=True))


def test_a_users_file_is_loaded_with_its_head():
    saved = timm.create_model('plgvit_nano').state_dict()
    torch.save(saved, 'mine.pth')
    assert_close(nano_from('mine.pth').state_dict(), saved)


def test_a_missing_file_is_an_error():
    with pytest.raises(FileNotFoundError):
        nano_from('absent.pth')


def test_weights_of_another_model_are_refused():
    torch.save(torch.nn.Linear(2, 2).state_dict(), 'other.pth')
    with pytest.raises(UserError, match='other.pth: the weights do not fit'):
        nano_from('other.pth')
