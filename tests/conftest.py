import gc
import os
from pathlib import Path

import pytest
import torch
from mmengine.logging import MMLogger
from mmengine.registry import DefaultScope

import plgvit_mm  # noqa: F401  before any upstream module, as a user's config imports it
from plgvit_mm.data.synthetic import draw_dataset

from .trained import trained  # noqa: F401  a fixture that several folders share

if not torch.cuda.is_available():
    os.environ['TRITON_INTERPRET'] = '1'

NO_SAMPLES = 'PLGVIT_SAMPLES does not name the folder of sample data'


def pytest_terminal_summary(terminalreporter):
    if count := sum(NO_SAMPLES in str(report.longrepr) for report in terminalreporter.stats.get('skipped', ())):
        terminalreporter.write_line(f'{count} tests on real images did NOT run: {NO_SAMPLES}.', yellow=True)


@pytest.fixture(scope='session')
def samples():
    """The folder of small real datasets. They cannot be redistributed, so the repository does not hold them."""
    folder = os.environ.get('PLGVIT_SAMPLES')
    if not folder or not Path(folder).is_dir():
        (pytest.fail if os.environ.get('PLGVIT_NEEDS_SAMPLES') else pytest.skip)(NO_SAMPLES)
    return Path(folder).resolve()


@pytest.fixture(scope='session')
def shapes(tmp_path_factory):
    root = tmp_path_factory.mktemp('shapes')
    draw_dataset(root, 'train', 8, seed=0)
    draw_dataset(root, 'val', 5, seed=1)
    return root


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    gc.freeze()  # MMEngine collects for every dataset, which costs half a second with all that is imported by now
    yield
    DefaultScope._instance_dict.clear()
    MMLogger._instance_dict.clear()  # they write to streams that pytest closes
    torch.use_deterministic_algorithms(False)
