import os
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader
from torch.torch_version import TorchVersion

from plgvit_mm.checkpoints.files import read_checkpoint
from plgvit_mm.errors import UserError

NEW_TORCH = pytest.mark.skipif(torch.__version__ < '2.6', reason='the safe loader has no allow-list')


class Call:
    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize('payload', [Call(os.mkdir, 'ran'), Call(getattr, HistoryBuffer, '__init__')])
def test_a_file_that_would_run_code_is_refused(payload):
    torch.save({'state_dict': {'a': torch.ones(1)}, 'meta': payload}, 'code.pth')
    with pytest.raises(UserError, match='code.pth: refused'):
        read_checkpoint('code.pth')
    assert not Path('ran').exists()


@pytest.mark.parametrize('keep', [0, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_refused(keep):
    torch.save({'a': torch.ones(9000)}, 'cut.pth')
    os.truncate('cut.pth', int(os.path.getsize('cut.pth') * keep))
    with pytest.raises(UserError, match='cut.pth: not a readable checkpoint'):
        read_checkpoint('cut.pth')


@NEW_TORCH
def test_mmengine_reads_its_own_checkpoints_and_the_safe_loader_stays_as_it_was():
    torch.save({'history': HistoryBuffer([1.0, 3.0], [1, 1]), 'best': np.float64(0.5)}, 'upstream.pth')
    loaded = CheckpointLoader.load_checkpoint('upstream.pth')
    assert (loaded['history'].mean(), loaded['best']) == (2, 0.5)
    with pytest.raises(Exception, match='Weights only load failed'):
        torch.load('upstream.pth')


@pytest.fixture
def old_torch(monkeypatch):
    if torch.__version__ >= '2.10':
        monkeypatch.setattr(torch, '__version__', TorchVersion('2.9.1'))


def test_before_pytorch_2_10_only_the_zip_format_is_read(old_torch):
    torch.save({'a': torch.ones(1)}, 'zip.pth')
    assert read_checkpoint('zip.pth')['a'].item() == 1
    torch.save({'a': torch.ones(1)}, 'legacy.pth', _use_new_zipfile_serialization=False)
    with pytest.raises(UserError, match='legacy.pth: .* Upgrade to PyTorch 2.10'):
        read_checkpoint('legacy.pth')


def test_before_pytorch_2_10_torchscript_is_refused(old_torch):
    torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save('script.pt')
    with pytest.raises(UserError, match='script.pt: .* TorchScript format'):
        read_checkpoint('script.pt')


@pytest.mark.skipif(torch.__version__ < '2.10', reason='the legacy format is refused')
def test_from_pytorch_2_10_the_legacy_format_is_read():
    torch.save({'a': torch.ones(1)}, 'legacy.pth', _use_new_zipfile_serialization=False)
    assert read_checkpoint('legacy.pth')['a'].item() == 1
