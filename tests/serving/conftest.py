"""Servers for the tests. They listen on loopback only."""

from contextlib import contextmanager

import pytest

import plgvit_mm
from plgvit_mm.serving.address import listen, url_of
from plgvit_mm.serving.service import Service

from ..helpers import ROOT

STORED = ROOT / 'tests/stored/files'
DETECTOR = STORED / 'detection/epoch_11.onnx'
PHOTO = STORED / 'images/photo.png'
PHOTOS = sorted((STORED / 'images/yolo/images').iterdir())


@contextmanager
def serving(model, password=None, **settings):
    """Serve a model on a free port, and give the URL."""
    from plgvit_mm.serving.server import running

    service = Service(model, 'model.onnx', **settings)
    with listen('127.0.0.1', 0) as listener, running(service, listener, password):
        yield url_of(listener)


@pytest.fixture(scope='module')
def detector():
    pytest.importorskip('onnxruntime')
    return plgvit_mm.load(DETECTOR)
