"""Run the tests of the folder ``device`` on the stand-in CUDA device. ``make test-gpu`` runs them on a real one."""

import shutil
import sys
from pathlib import Path

import pytest
import torch

from ..helpers import shell

HAS_SUITABLE_TORCH = torch.version.cuda is not None and torch.__version__.startswith('2.14')
TEST_FILES = sorted(Path(__file__).with_name('device').glob('test_*.py'))

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(torch.cuda.is_available(), reason='the same tests run on the real GPU'),
    pytest.mark.skipif(not HAS_SUITABLE_TORCH, reason='the stand-in needs a CUDA build of torch 2.14'),
    pytest.mark.skipif(not shutil.which('cc'), reason='the stand-in needs a C compiler'),
]


@pytest.mark.parametrize('test_file', TEST_FILES, ids=lambda path: path.stem)
def test_on_the_stand_in(test_file, tmp_path):
    options = ['-q', '-m', 'slow', '--tb=short', '--show-capture=stderr', '--basetemp', tmp_path / 'tests']
    print(shell(sys.executable, '-m', 'tests.cuda.on_standin', 'pytest', *options, test_file))
