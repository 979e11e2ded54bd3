"""``best.pth`` and ONNX files hold no local path and no secret, and still find their project's data."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from plgvit_mm.checkpoints.embedded import config_for_sharing, config_in
from plgvit_mm.checkpoints.files import read_checkpoint
from plgvit_mm.checkpoints.sharing import without_private_values, write_shared_copy

from ..engine.toy import toy_run
from ..helpers import plgvit, refusal
from ..stored.outputs import FILES, IMAGES

SECRET = 'FAKEKEY'


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))


def private_checkpoint(data_root):
    """Write a classifier's checkpoint whose config names this data folder, and holds secrets."""
    shutil.copytree(IMAGES / 'folders', data_root)
    checkpoint = read_checkpoint(FILES / 'classification/epoch_11.pth')
    text = checkpoint['meta']['cfg'].replace('/tmp/project/images/folders', str(Path(data_root).absolute()))
    checkpoint['meta']['cfg'] = f"{text}\ntracker = dict(key='{SECRET}')\ntta_model = dict(token='{SECRET}')"
    checkpoint['message_hub']['runtime_info']['cfg'] = checkpoint['meta']['cfg']
    checkpoint['meta']['plgvit']['start_weights'] = str(Path('weights/start.pth').absolute())
    torch.save(checkpoint, 'private.pth')
    return 'private.pth'


def data_root_of(path):
    return Path(config_in(read_checkpoint(path), path).test_dataloader.dataset.data_root)


def assert_holds_nothing_private(path):
    content = Path(path).read_bytes()
    for text in (SECRET, os.getcwd(), '/tmp/project', 'alice', 'site-packages'):
        assert text.encode() not in content, text


def test_training_writes_best_pth_without_paths_or_secrets():
    options = ['default_hooks.checkpoint.save_best=toy/error', 'default_hooks.checkpoint.rule=less']
    assert plgvit('train', *toy_run('run', *options, extra=f'tracker = dict(key="{SECRET}")')) == 0
    [full_checkpoint] = Path('run').glob('best_*.pth')
    assert SECRET.encode() in full_checkpoint.read_bytes()
    assert_holds_nothing_private('run/best.pth')


def test_a_copied_project_finds_its_own_data():
    write_shared_copy(private_checkpoint('project/data'), Path('project/run/best.pth'))
    assert_holds_nothing_private('project/run/best.pth')
    shutil.copytree('project', 'copy')
    assert data_root_of('project/run/best.pth') == Path('project/data').absolute()
    assert data_root_of('copy/run/best.pth') == Path('copy/data').absolute()


def test_a_run_with_a_relative_data_root_finds_its_data_from_another_folder(trained, monkeypatch):
    config = trained('classifier')[0]
    shutil.copytree(config.with_name('data'), 'photos')
    photos = Path('photos').absolute()
    assert plgvit('train', config, '--data-root', 'photos', '--work-dir', 'run') == 0
    monkeypatch.chdir('run')
    assert data_root_of('best.pth') == photos


def test_data_outside_the_project_is_found_only_on_this_computer(monkeypatch, capsys):
    source = Path(private_checkpoint('alice/photos')).absolute()
    data_root = Path('alice/photos').absolute()
    Path('project').mkdir()
    monkeypatch.chdir('project')
    write_shared_copy(str(source), Path('run/best.pth'))
    assert_holds_nothing_private('run/best.pth')
    assert data_root_of('run/best.pth') == data_root

    shutil.rmtree(os.environ['XDG_CACHE_HOME'])
    message = refusal(capsys, 'test', 'run/best.pth')
    assert 'path-on-the-training-computer' in message
    assert '--data-root' in message
    assert data_root_of('run/best.pth') == Path('path-on-the-training-computer-1')


def test_an_export_is_private_finds_its_data_and_replaces_nothing(capsys):
    pytest.importorskip('onnxruntime')
    source = private_checkpoint('data')
    Path('private.onnx').write_text('mine')
    assert '--force' in refusal(capsys, 'export', source, '--out', 'private.onnx')
    assert plgvit('export', source, '--tracer') == 0
    assert Path('private.onnx').read_text() == 'mine'
    assert_holds_nothing_private('private_2.onnx')
    assert plgvit('test', 'private_2.onnx', '--cfg-options', 'test_dataloader.num_workers=0') == 0


def test_paths_below_one_folder_move_together_and_class_names_stay():
    text = (
        "data_root = '/alice/data/'\n"
        "test_evaluator = dict(ann_file='/alice/data/val.json', url='s3://me:password@bucket/a')\n"
        "test_dataloader = dict(metainfo=dict(classes=('/m/01g317',)), folder='C:\\\\alice')\n"
    )
    shared = {}
    exec(config_for_sharing(text, Path()), {}, shared)
    assert shared['test_evaluator']['ann_file'] == shared['data_root'] + 'val.json'
    assert shared['test_dataloader']['metainfo']['classes'] == ('/m/01g317',)
    assert 'alice' not in str(shared)
    assert 'password' not in str(shared)


def test_a_record_keeps_only_the_names_of_files():
    record = dict(weights='https://me:pw@host/w.pth?signature=1', start='/alice/w.pth', hf_token='x', cls_token=True)
    assert without_private_values(record) == dict(weights='w.pth', start='w.pth', cls_token=True)
