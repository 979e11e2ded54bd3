import json
import os
import sys

import pytest
from PIL import Image

from plgvit_mm.ops import selftest

from . import ON_STANDIN, photos

# CI sets the second variable, so that missing samples fail there instead of being replaced by drawings.
USE_REAL_PHOTOS = bool(os.environ.get('PLGVIT_SAMPLES') or os.environ.get('PLGVIT_NEEDS_SAMPLES'))


def trial_reporting(speed):
    """Return the command of a trial that at once reports correct results, at that speed."""
    result = json.dumps(dict(error=0.0, limit=1.0, speed=speed))
    return [sys.executable, '-c', f'print({result!r})']


@pytest.fixture(scope='session', autouse=True)
def fresh_kernel_trials(tmp_path_factory):
    """Keep the trials' results out of the user's cache. On the stand-in, a trial reports that the kernels lose."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('XDG_CACHE_HOME', str(tmp_path_factory.mktemp('cache')))
        if ON_STANDIN:
            # The real trial runs in a new process, which would have no stand-in.
            patch.setattr(selftest, 'TRIAL', trial_reporting(speed=0.5))
        yield


@pytest.fixture
def set_trial_speed(monkeypatch, tmp_path):
    """A function that decides what each trial of this test reports. Earlier results are hidden from it."""
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    monkeypatch.setattr(selftest, '_known', {})

    def set_speed(speed):
        monkeypatch.setattr(selftest, 'TRIAL', trial_reporting(speed))

    return set_speed


@pytest.fixture(scope='session')
def coco(request, tmp_path_factory):
    """The folder of a small dataset in COCO's layout."""
    if USE_REAL_PHOTOS:
        return request.getfixturevalue('samples') / 'coco_tiny'
    root = tmp_path_factory.mktemp('coco')
    photos.draw_coco(root)
    return root


@pytest.fixture(scope='session')
def ade20k(request, tmp_path_factory):
    """The folder of a small dataset in ADE20K's layout. The samples have no portrait image, so one is turned."""
    if USE_REAL_PHOTOS:
        source = request.getfixturevalue('samples') / 'ade20k/ADEChallengeData2016'
        image = Image.open(source / 'images/validation/ADE_val_00000002.jpg')
        mask = Image.open(source / 'annotations/validation/ADE_val_00000002.png')
    else:
        image, mask = photos.draw_segmented_image()
    root = tmp_path_factory.mktemp('ade20k')
    photos.write_ade20k(root, image, mask)
    return root
