"""An exported model in a new environment with no PyTorch, installed as docs/serving.md says."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import plgvit_mm

from .helpers import ROOT, environment, shell

pytestmark = pytest.mark.wheel

MODEL = ROOT / 'tests/stored/files/detection/epoch_11.onnx'
PHOTO = ROOT / 'tests/stored/files/images/photo.png'
PIP_INSTALL = ('pip', 'install', '--no-compile', '--constraint', ROOT / 'requirements/pinned.txt')
OUTSIDE_THE_CHECKOUT = dict(PYTHONPATH='', PYTHONDONTWRITEBYTECODE='')


@pytest.fixture(scope='module')
def programs(tmp_path_factory):
    """The folder with the programs of the new environment."""
    folder = tmp_path_factory.mktemp('runtime')
    source = folder / 'source'  # a copy, because pip leaves its build files there
    for name in ('plgvit_mm', 'configs'):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns('__pycache__'))
    for name in ('setup.py', 'pyproject.toml', 'README.md'):
        shutil.copy(ROOT / name, source)

    shell(sys.executable, '-m', 'venv', folder / 'env')
    programs = folder / 'env/bin'
    run(programs, *PIP_INSTALL, '-r', ROOT / 'requirements/runtime.txt')
    run(programs, 'pip', 'install', '--no-compile', '--no-deps', source)
    yield programs
    shutil.rmtree(folder)


def run(programs, program, *args, status=0):
    output = shell(programs / program, *args, status=status, **OUTSIDE_THE_CHECKOUT)
    assert 'Traceback' not in output
    return output


@pytest.fixture(scope='module')
def expected_names():
    names = plgvit_mm.load(MODEL).predict(PHOTO, threshold=0.1).names
    assert names
    return names


def test_load_needs_neither_pytorch_nor_libgl(programs, expected_names):
    code = f"""
import importlib.util, json, pathlib, plgvit_mm
assert not any(map(importlib.util.find_spec, ['torch', 'mmengine', 'mmcv', 'scipy']))
model = plgvit_mm.load({str(MODEL)!r})
content = pathlib.Path({str(PHOTO)!r}).read_bytes()
model.predict(content, threshold=0.1, tile=32, tta=True).save('tiles.jpg')
print(json.dumps(model.predict(content, threshold=0.1).names))
libraries = pathlib.Path('/proc/self/maps')
assert not libraries.exists() or 'libGL' not in libraries.read_text()
"""
    assert json.loads(run(programs, 'python', '-c', code).splitlines()[-1]) == expected_names
    assert Path('tiles.jpg').exists()


@pytest.mark.parametrize('label_format', ['coco', 'yolo', 'voc', 'labelme'])
def test_infer_draws_pictures_and_saves_labels(programs, expected_names, label_format):
    run(programs, 'plgvit', 'infer', MODEL, PHOTO, '--score-thr', 0.1, '--save', label_format, '--out-dir', 'out')
    record = json.loads(Path('out/predictions.jsonl').read_text())
    assert [item['name'] for item in record['objects']] == expected_names
    assert Path('out', record['picture']).exists()
    label_files = [path for path in Path('out/labelled').rglob('*.*') if path.suffix in ('.json', '.txt', '.xml')]
    assert any(expected_names[0] in path.read_text() for path in label_files)


@pytest.mark.parametrize(
    'arguments',
    [
        ('infer', MODEL.with_suffix('.pth'), PHOTO),
        ('infer', 'plgvit_mm::nano-detector', PHOTO),
        ('export', MODEL.with_suffix('.pth')),
        ('init', PHOTO.parent / 'yolo'),
        ('train', 'demo_shapes'),
        ('test', MODEL),
        ('demo',),
        ('check', 'demo_shapes'),
        ('gradcam', MODEL.with_suffix('.pth'), PHOTO),
        ('flops', 'demo_shapes'),
        ('compare', 'demo_shapes', '--backbones', 'nano', 'tiny'),
        ('benchmark',),
        ('verify',),
    ],
)
def test_a_command_that_needs_pytorch_says_what_to_install(programs, arguments):
    assert 'pip install plgvit-mm' in run(programs, 'plgvit', *arguments, status=1)


def test_serve_names_gradio_and_then_works_with_it(programs, expected_names):
    httpx = pytest.importorskip('httpx')
    assert run(programs, 'plgvit', 'serve', MODEL, '--port', 0, status=1).endswith('pip install gradio\n')
    run(programs, *PIP_INSTALL, 'gradio')

    command = [programs / 'plgvit', 'serve', MODEL, '--port', '0']
    with subprocess.Popen(
        command, env=environment(**OUTSIDE_THE_CHECKOUT), stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = re.search(r'http://127\.0\.0\.1:\d+/', server.stdout.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                files = dict(files=PHOTO.read_bytes())
                [record] = client.post('/predict?threshold=0.1', files=files).json()
                [uploaded] = client.post('/gradio_api/upload', files=files).json()
                assert client.get('/').status_code == 200
            assert Path(uploaded).exists()
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(120) == 0
    assert [item['name'] for item in record['objects']] == expected_names
    assert not Path(uploaded).exists()
