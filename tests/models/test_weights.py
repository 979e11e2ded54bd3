import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from plgvit_mm import PLGViT
from plgvit_mm.checkpoints.backbone import load_pretrained
from plgvit_mm.checkpoints.files import read_checkpoint
from plgvit_mm.errors import UserError
from plgvit_mm.shipped import find_weights

from ..helpers import NARROW, narrow, scrambled

TABLE = 'stages.0.blocks.0.attn.local_branch.relative_position_bias_table'


def pretrained(path, **options):
    model = narrow(init_cfg=dict(type='Pretrained', checkpoint=str(path)), **options)
    model.init_weights()
    return model


@pytest.mark.parametrize('prefix', ['', 'module.', 'backbone.', 'module.backbone.'])
@pytest.mark.parametrize('key', [None, 'state_dict', 'model', 'safetensors'])
def test_every_form_gives_equal_tensors(prefix, key):
    state = scrambled(narrow()).state_dict()
    saved = {prefix + name: value for name, value in state.items()}
    path = 'w.safetensors' if key == 'safetensors' else 'w.pth'
    (save_file if key == 'safetensors' else torch.save)({key: saved} if key in ('state_dict', 'model') else saved, path)
    assert_close(pretrained(path).state_dict(), state, rtol=0, atol=0)


@pytest.mark.parametrize(
    'make',
    [
        lambda: {'conv1.weight': torch.ones(3)},
        lambda: narrow(arch={**NARROW, 'embed_dims': 24}).state_dict(),
        lambda: narrow(arch={**NARROW, 'depths': (1, 1, 1, 1)}).state_dict(),
        lambda: narrow(arch={**NARROW, 'depths': (1, 1, 3, 1)}).state_dict(),
        lambda: narrow(ffn='mlp').state_dict(),
        lambda: {**narrow().state_dict(), 'stem.conv.bias': torch.full((16,), torch.nan)},
    ],
    ids=['foreign', 'wider', 'shallower', 'deeper', 'ablated', 'nan'],
)
def test_weights_that_do_not_fit_stop_with_a_count(make):
    torch.save(make(), 'other.pth')
    with pytest.raises(UserError, match=rf'other.pth.* \d+/{len(narrow().state_dict())} tensors matched'):
        pretrained('other.pth')


def test_a_classifier_goes_into_a_detector_with_one_line():
    state = scrambled(narrow(out_indices=3)).state_dict()
    torch.save({'head.fc.bias': torch.ones(9), **{f'backbone.{key}': value for key, value in state.items()}}, 'c.pth')
    model = narrow()
    line = load_pretrained(model, 'c.pth')
    assert f'{len(state)}/{len(state) + 6}' in line
    assert 'norm0, norm1, norm2 start fresh' in line
    assert '\n' not in line
    assert_close({key: model.state_dict()[key] for key in state}, dict(state))
    assert not list(model.buffers())


@pytest.mark.parametrize('by_init_cfg', [True, False])
def test_bias_tables_are_resized_to_another_window(by_init_cfg):
    state = narrow().state_dict()
    state[TABLE] = torch.arange(13.0).repeat_interleave(13)[:, None] * torch.tensor([1.0, -1.0])  # a ramp down the rows
    torch.save(state, 'w.pth')
    if by_init_cfg:
        model = pretrained('w.pth', window_size=12, global_window_size=7)
    else:
        model = narrow(window_size=12, global_window_size=7)
        model.load_state_dict(state)
    table = model.state_dict()[TABLE].reshape(23, 23, 2)
    ramp = (torch.arange(23) + 0.5) * 13 / 23 - 0.5
    assert_close(table[3:-3, 5, 0], ramp[3:-3], atol=0.06, rtol=0)
    assert_close(table[:, 0, 0], -table[:, 22, 1])


def test_the_shipped_weights_load_whole():
    model = PLGViT('nano', init_cfg=dict(type='Pretrained', checkpoint='plgvit_mm::nano')).eval()
    model.init_weights()
    assert sum(p.numel() for p in model.parameters()) < 6e6
    assert find_weights('plgvit_mm::nano').stat().st_size < 12e6
    saved = read_checkpoint('plgvit_mm::nano')
    assert saved.keys() == model.state_dict().keys()
    assert all(torch.equal(value, saved[key].float()) for key, value in model.state_dict().items())
