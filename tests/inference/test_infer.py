"""The command ``plgvit infer``, and the commands that read a checkpoint as it does."""

import itertools
import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as run_lengths

from .. import folders
from ..folders import CLASSES
from ..helpers import ROOT, metrics_of, plgvit, refusal
from ..trained import MODELS


def results(folder='predictions'):
    return [json.loads(line) for line in Path(folder, 'predictions.jsonl').read_text().splitlines()]


@pytest.mark.parametrize('name', MODELS)
def test_testing_repeats_the_score_of_validation(trained, name):
    config, checkpoint = trained(name)
    assert plgvit('test', config, checkpoint, '--work-dir', 'scored') == 0
    validated = json.loads((checkpoint.parent / 'results.jsonl').read_text().splitlines()[0])['metrics']
    tested = metrics_of('scored')
    assert tested
    assert tested.items() <= validated.items()


@pytest.mark.parametrize('name', ['mask_rcnn', 'upernet', 'classifier'])
def test_the_manuals_inferencers_agree_with_the_command(trained, name):
    config, checkpoint = trained(name)
    shutil.copy(checkpoint, 'best.pth')
    Path('my.py').write_text(f'_base_ = {str(config)!r}')
    folders.photo(Path('photo.jpg'), 7)
    flags = ['--score-thr', 0.05]
    if name == 'mask_rcnn':  # upstream keeps a box for each class of an object
        all_pairs = list(itertools.combinations(CLASSES, 2))
        flags += ['--cfg-options', f'model.test_cfg.shared_boxes={all_pairs}']
    assert plgvit('infer', config, checkpoint, 'photo.jpg', *flags) == 0
    [ours] = results()
    assert ours['width'] == 96
    assert Image.open(Path('predictions', ours['picture'])).width >= 96

    kind = dict(mask_rcnn='DetInferencer', upernet='MMSegInferencer', classifier='ImageClassificationInferencer')[name]
    examples = re.findall(r'```python\n(.*?)```', (ROOT / 'docs/deploy.md').read_text(), re.DOTALL)
    variables = {}
    exec(next(code for code in examples if kind in code), variables)
    theirs = variables['result']
    if name == 'classifier':
        assert ours['name'] == theirs['pred_class']
        assert ours['score'] == pytest.approx(theirs['pred_score'], abs=1e-4)
    elif name == 'upernet':
        assert np.array_equal(Image.open(Path('predictions', ours['mask'])), theirs)
        assert sum(region['pixels'] for region in ours['regions']) == 64 * 96
    else:
        assert ours['objects']
        assert [item['label'] for item in ours['objects']] == theirs['labels']
        assert np.allclose([item['box'] for item in ours['objects']], theirs['bboxes'], atol=0.01)
        for item, mask in zip(ours['objects'], theirs['masks'], strict=True):
            assert np.array_equal(run_lengths.decode(item['mask']), run_lengths.decode(mask))
            assert item['name'] == CLASSES[item['label']]


def test_a_bad_image_loses_no_other_and_fails_the_command(trained, capsys):
    for name in ('a.jpg', 'b.jpg', 'deeper/c é.PNG', 'a.png'):
        folders.photo(Path('in', name), 1)
    Path('in/b.jpg').write_bytes(b'no picture')
    Path('in/._a.jpg').write_bytes(b'stray')
    assert '1 of 4 files failed: in/b.jpg' in refusal(capsys, 'infer', *trained('classifier'), 'in')
    records = {record['file']: record for record in results()}
    assert 'cannot read' in records.pop('in/b.jpg')['error']
    assert len({record['picture'] for record in records.values()}) == 3
    assert all(Path('predictions', record['picture']).exists() for record in records.values())


@pytest.mark.parametrize('name', ['faster_rcnn', 'upernet'])
def test_a_video_gives_a_record_a_frame_and_a_video(trained, name):
    pytest.importorskip('av')
    writer = cv2.VideoWriter('clip é.avi', cv2.VideoWriter.fourcc(*'MJPG'), 10, (96, 64))
    for number in range(4):
        writer.write(np.repeat(folders.mask(number)[..., None] * 60, 3, 2))
    writer.release()
    assert plgvit('infer', *trained(name), 'clip é.avi') == 0
    assert [record['frame'] for record in results()] == [0, 1, 2, 3]
    written = cv2.VideoCapture(str(Path('predictions', results()[0]['picture'])))
    assert (written.get(cv2.CAP_PROP_FRAME_COUNT), written.get(cv2.CAP_PROP_FPS)) == (4, 10)


class Trap:
    def __reduce__(self):
        return open, ('ran', 'w')


@pytest.mark.parametrize('command', ['test', 'infer', 'export', 'gradcam'])
def test_every_command_refuses_a_bad_checkpoint_by_name(trained, capsys, command):
    config, checkpoint = trained('classifier')
    folders.photo(Path('photo.jpg'), 1)
    rest = ['photo.jpg'] if command in ('infer', 'gradcam') else []
    Path('cut.pth').write_bytes(checkpoint.read_bytes()[:5000])
    assert re.search('cut.pth.*truncated', refusal(capsys, command, config, 'cut.pth', *rest))
    torch.save(dict(state_dict=Trap()), 'trap.pth')
    assert 'trap.pth' in refusal(capsys, command, config, 'trap.pth', *rest)
    assert not Path('ran').exists()
    message = refusal(capsys, command, config, checkpoint, *rest, '--cfg-options', 'model.head.num_classes=7')
    assert 'epoch_1.pth' in message
    assert 'head.fc' in message
