"""``plgvit infer`` loses no result, writes to no input, and gives every input a row."""

import csv
import json
import shutil
import signal
from pathlib import Path

import pytest

import plgvit_mm
from plgvit_mm.cli import main
from plgvit_mm.files import WriteError
from plgvit_mm.inference.model import Model
from plgvit_mm.inference.records import CountsTable

from .videos import write_video

pytest.importorskip('onnxruntime')

STORED = Path(__file__).parents[1] / 'stored/files'
MODEL = STORED / 'detection/epoch_11.onnx'


def photos(folder, *names):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(STORED / 'images/photo.png', Path(folder, name))
    return folder


def infer(inputs, **options):
    return plgvit_mm.infer(MODEL, inputs, score_thr=0.1, **options)


def rows(folder='predictions'):
    with Path(folder, 'counts.csv').open(encoding='utf-8-sig', newline='') as stream:
        return list(csv.DictReader(stream))


def records(folder='predictions'):
    return [json.loads(line) for line in Path(folder, 'predictions.jsonl').read_text().splitlines()]


def test_a_second_run_gets_a_new_folder_and_does_not_read_the_first():
    photos('.', 'a.png')
    assert infer('.', save='yolo').out_dir == Path('predictions')
    photos('.', 'b.png')
    assert infer('.').out_dir == Path('predictions_2')
    assert [row['file'] for row in rows()] == ['a.png']
    assert [row['file'] for row in rows('predictions_2')] == ['a.png', 'b.png']


def test_a_named_folder_needs_force_which_leaves_no_stale_picture():
    infer(photos('monday', 'a.png'), out_dir='out', save='voc')
    with pytest.raises(plgvit_mm.UserError, match='--force'):
        infer(photos('tuesday', 'b.png'), out_dir='out')
    assert [row['file'] for row in rows('out')] == ['monday/a.png']

    infer('tuesday', out_dir='out', force=True, pictures=False)
    assert [row['file'] for row in rows('out')] == ['tuesday/b.png']
    assert not Path('out/pictures').exists()
    assert Path('out/labelled/Annotations/a.xml').exists()


@pytest.mark.parametrize('source', ['site', 'site/pictures/a.jpg'])
def test_an_input_is_never_replaced(source):
    infer(photos('site', 'a.png'), out_dir='site', pictures=False)
    photos('site', 'pictures/a.jpg')
    with pytest.raises(plgvit_mm.UserError, match='would replace the input'):
        infer(source, out_dir='site', force=True)
    assert Path('site/pictures/a.jpg').read_bytes() == Path('site/a.png').read_bytes()


def test_outputs_stay_in_their_folder_when_an_input_is_a_parent(monkeypatch):
    photos('work', 'a.png', 'sub/b.png')
    other = Path(photos('other', 'c.png')).absolute()
    monkeypatch.chdir('work/sub')
    infer(['..', other])
    pictures = [record['picture'] for record in records()]
    assert pictures == ['pictures/work/a.jpg', 'pictures/work/sub/b.jpg', 'pictures/other/c.jpg']


def test_a_refused_option_leaves_no_folder():
    with pytest.raises(plgvit_mm.UserError):
        plgvit_mm.infer('missing.onnx', photos('in', 'a.png'))
    assert not Path('predictions').exists()


def test_every_input_has_a_row_with_its_total_or_its_error(monkeypatch):
    photos('in', 'a.png', 'z.png')
    shutil.copy(STORED / 'images/yolo/images/alder.png', 'in/fails.png')
    Path('in/empty.jpg').touch()
    Path('in/loop.png').symlink_to('loop.png')
    bad_pixels = plgvit_mm.load(MODEL).read('in/fails.png').tobytes()
    predict = Model.predict

    def predict_or_fail(self, images, **options):
        if any(image.tobytes() == bad_pixels for image in images):
            raise RuntimeError('out of memory')
        return predict(self, images, **options)

    monkeypatch.setattr(Model, 'predict', predict_or_fail)
    assert [path.name for path in infer('in').failed] == ['empty.jpg', 'fails.png', 'loop.png']
    for row, record in zip(rows(), records(), strict=True):
        if row['file'] in ('in/a.png', 'in/z.png'):
            assert int(row['total']) == int(row['disc']) + int(row['square']) == len(record['objects']) > 0
            assert row['error'] == ''
        else:
            assert (row['disc'], row['total']) == ('', '')
            assert row['error'].startswith(row['file'])
    assert len(rows()) == 5


def test_a_class_cannot_hide_another_column():
    header = CountsTable('detection', ['error', '=1']).header
    assert header == ['file', 'frame', 'error (class)', "'=1", 'total', 'time', 'error']


def test_a_damaged_video_keeps_its_good_frames_and_fails_the_command():
    data = Path(write_video('whole.mkv', ticks=range(20))).read_bytes()
    Path('clip.unknown').write_bytes(data[: len(data) * 3 // 4])
    assert main(['infer', str(MODEL), 'clip.unknown']) == 1
    *frames, failure = rows()
    assert [(row['frame'], row['time']) for row in frames[:3]] == [('0', '0.0'), ('1', '0.04'), ('2', '0.08')]
    assert 'damaged or cut off' in failure['error']
    assert len(infer('predictions/pictures/clip.mp4').done) == 1
    assert len(rows('predictions_2')) == len(frames)


def test_a_full_disk_ends_the_run_and_leaves_no_broken_video():
    resource = pytest.importorskip('resource')
    write_video('clip.mp4', ticks=range(12))
    infer('clip.mp4')
    limit = Path('predictions/pictures/clip.mp4').stat().st_size // 2
    old_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    old_handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, old_limits[1]))
    try:
        with pytest.raises(WriteError, match='clip.mp4: cannot write'):
            infer('clip.mp4')
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old_limits)
        signal.signal(signal.SIGXFSZ, old_handler)
    assert list(Path('predictions_2/pictures').iterdir()) == []


def test_saved_images_get_names_that_tools_can_tell_apart():
    infer(photos('in', 'a.PNG', 'a.jfif', 'b/c.png', 'b_c.png', 'classes.png'), save='yolo')
    copies = [Path(record['labelled']).name for record in records()]
    assert copies == ['a.PNG.png', 'a.jfif.jpg', 'b_c.png', 'b_c_2.png', 'classes_2.png']
    assert Path('predictions/labelled/labels/classes.txt').read_text() == 'disc\nsquare\n'
