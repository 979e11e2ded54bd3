"""A plain `pip install` of the wheel into a new environment, used from outside the checkout."""

import glob
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from .helpers import ROOT, log_of, metrics_of, scalars_of, shell

pytestmark = pytest.mark.wheel


@pytest.fixture(scope='module')
def installed(tmp_path_factory):
    """Runs a program of the new environment."""
    folder = tmp_path_factory.mktemp('wheel')
    shell(sys.executable, '-m', 'build', '--outdir', folder, ROOT)
    shell(sys.executable, '-m', 'venv', folder / 'env')

    def run(program, *args, **kwargs):
        return shell(folder / 'env/bin' / program, *args, PYTHONPATH='', PYTHONDONTWRITEBYTECODE='', **kwargs)

    run('pip', 'install', '--no-compile', *folder.glob('*.whl'))
    run.wheel = next(folder.glob('*.whl'))
    yield run
    shutil.rmtree(folder)


def test_the_demo_learns_and_ranks_score_it_as_one_process_does(installed):
    output = installed('plgvit', 'demo', '--work-dir', 'demo')
    box, mask = map(float, re.search(r'box AP50 ([\d.]+), mask AP50 ([\d.]+)', output).groups())
    assert min(box, mask) > 0.5
    assert 'The data is synthetic' in output
    assert len(list(Path('demo/predictions').glob('*.png'))) == 40

    scoring = ['test', 'demo_nano', re.search('Checkpoint: (.*)', output)[1], '--data-root', 'demo/data']
    installed('plgvit', *scoring, '--work-dir', 'one', OMP_NUM_THREADS='1')
    installed('torchrun', '--standalone', '--nproc-per-node=3', '-m', 'plgvit_mm', *scoring, '--work-dir', 'three')
    assert metrics_of('one') == metrics_of('three')
    assert metrics_of('one')['coco/segm_mAP_50'] == pytest.approx(mask, abs=0.002)


def test_a_config_that_inherits_a_shipped_one_trains(installed, shapes):
    Path('mine.py').write_text("""
_base_ = 'plgvit_mm::retinanet_plgvit_t_1x.py'
_base_.train_dataloader.dataset.pipeline[2].scale = (128, 128)
train_dataloader = dict(dataset=dict(metainfo=dict(classes=('disc', 'square', 'triangle'))))
model = dict(bbox_head=dict(num_classes=3))
train_cfg = dict(max_epochs=1)
""")
    installed('plgvit', 'train', 'mine.py', '--data-root', shapes, '--no-validate')
    assert scalars_of('work_dirs/mine')[0]['loss'] > 0
    assert Path('work_dirs/mine/epoch_1.pth').exists()


def test_the_wheel_holds_every_config_and_builds_in_every_scope(installed):
    assert 'reported by the paper' in installed('plgvit', 'flops', 'plgvit_t_in1k')
    assert installed('plgvit', 'configs') == shell(sys.executable, '-m', 'plgvit_mm', 'configs')
    code = """
import plgvit_mm, mmdet.registry as a, mmseg.registry as b, mmpretrain.registry as c, mmseg.models, mmpretrain.models
print(plgvit_mm.__file__, [scope.MODELS.build(dict(type='PLGViT')).out_channels[0] for scope in (a, b, c)])
"""
    assert installed('python', '-c', code).endswith('site-packages/plgvit_mm/__init__.py [64, 64, 64]\n')


def test_the_wheel_is_small_and_its_detector_finds_a_person(installed, samples):
    assert installed.wheel.stat().st_size < 26e6
    photo = samples / 'coco_tiny/train2017/000000522418.jpg'
    installed('plgvit', 'infer', 'plgvit_mm::nano-detector', photo, HF_HUB_OFFLINE='1')
    record = json.loads(Path('predictions/predictions.jsonl').read_text())
    names = [found['name'] for found in record['objects']]
    assert names.count('person') == 1


def test_the_tutorial_works_as_written(installed, samples):
    installed('pip', 'install', f'{installed.wheel}[export]')
    tutorial = (ROOT / 'docs/tutorial.md').read_text()
    short = re.search('`(--epochs 1 .*?)`', tutorial)[1].split()
    places = dict(DATA=str(samples / 'bccd'), PHOTOS=str(samples / 'bccd/JPEGImages/BloodImage_0000*'))
    for line in re.search(r'```sh\n(.*?)```', tutorial, re.DOTALL)[1].splitlines():
        words = [places.get(word, word) for word in line.split()]
        words = [match for word in words for match in (glob.glob(word) if '*' in word else [word])]
        output = installed(*words, *(short if words[1] == 'init' else []))
    assert output.count('ONNX Runtime against PyTorch') == 2
    assert Path('my.onnx').stat().st_size > 20e6
    assert metrics_of('work_dirs/my')
    assert 'Starting weights: plgvit_mm::nano-detector.' in log_of('work_dirs/my')
    records = [json.loads(line) for line in Path('predictions/predictions.jsonl').read_text().splitlines()]
    assert records
    assert all(Path('predictions', record['picture']).exists() for record in records)
    shutil.rmtree('work_dirs')
