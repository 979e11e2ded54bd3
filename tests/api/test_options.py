"""Each option is declared once, so the function and the command refuse the same values."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import plgvit_mm
from plgvit_mm import UserError, zoo
from plgvit_mm.analysis.speed.benchmark import WORKLOADS
from plgvit_mm.api import benchmark, prediction, verification
from plgvit_mm.api.distilling import distill
from plgvit_mm.api.options import parameters_of
from plgvit_mm.config.loading import load_config
from plgvit_mm.data.writers import WRITERS
from plgvit_mm.ops.dispatch import IMPLS
from plgvit_mm.tasks import BY_NAME

from .. import folders
from ..helpers import plgvit

# Each function with its required arguments. None of these files exists: the options are checked first.
CALLS = dict(
    init=(plgvit_mm.init, dict(data='data')),
    check=(plgvit_mm.check, dict(config='my.py')),
    train=(plgvit_mm.train, dict(config='my.py')),
    test=(plgvit_mm.test, dict(checkpoint='my.pth')),
    infer=(plgvit_mm.infer, dict(checkpoint='my.pth', inputs='photo.jpg')),
    export=(plgvit_mm.export, dict(checkpoint='my.pth')),
    distill=(distill, dict(images='images', out='my.pth')),
    compare=(plgvit_mm.compare, dict(config='my.py', backbones=['nano'])),
    load=(plgvit_mm.load, dict(checkpoint='my.pth')),
)
COMMAND_LINES = dict(
    init='init data',
    train='train my.py',
    test='test my.pth',
    infer='infer my.pth photo.jpg',
    export='export my.pth',
    distill='distill images --out my.pth',
    compare='compare my.py --backbones nano',
)

# The function, the option, a value that both it and the command must refuse, and what the message asks for.
OUT_OF_RANGE = [
    ('init', 'columns', 'box', 'one of boxes, polygons'),
    ('init', 'mask_by', 'color', 'one of colour, index'),
    ('init', 'size', 'large', 'one of nano, tiny, small, base'),
    ('init', 'format', 'csv', 'one of coco, voc, yolo'),
    ('init', 'task', 'keypoints', 'one of detection, instances'),
    ('init', 'model', 'yolo', 'one of gfl, faster_rcnn'),
    ('init', 'epochs', -1, 'a positive integer'),
    ('init', 'batch_size', 1.5, 'a positive integer'),
    ('init', 'image_size', 3, 'an integer from 32 to 16384 pixels'),
    ('init', 'tile', 31, 'an integer from 32 to 16384 pixels, or 0'),
    ('init', 'val_fraction', 1, 'a number above 0 and below 1'),
    ('init', 'val_fraction', float('nan'), 'a number above 0 and below 1'),
    ('train', 'patience', 0, 'a positive integer'),
    ('train', 'launcher', 'torchrun', 'one of none, pytorch, slurm, mpi'),
    ('test', 'wait_time', -1, 'a number of seconds'),
    ('test', 'tile', 16385, 'an integer from 32 to 16384 pixels, or 0'),
    ('infer', 'score_thr', 30, 'a number from 0 to 1'),
    ('infer', 'save', 'kitti', 'one of coco, yolo, voc, labelme'),
    ('export', 'precision', 'int4', 'one of fp32, fp16, int8'),
    ('export', 'format', 'engine', 'one of onnx, safetensors'),
    ('distill', 'views', 0, 'a positive integer'),
    ('compare', 'seeds', 0, 'a positive integer'),
]
# Mistakes that only a Python caller can make.
WRONG_TYPES = [
    ('init', 'classes', 'cat', 'a list of names'),
    ('init', 'classes', {'cat', 'dog'}, 'a list of names'),
    ('init', 'classes', [0, 1], 'a list of names'),
    ('init', 'ignore_value', 255, 'a list of mask values'),
    ('init', 'ignore_value', [-1], 'a list of mask values'),
    ('init', 'epochs', True, 'a positive integer'),
    ('init', 'force', 'no', 'True or False'),
    ('init', 'data', None, 'a folder or a list of folders'),
    ('check', 'options', ['train_cfg.max_epochs=1'], 'a dict of config keys'),
    ('train', 'time', '20m', 'a number of seconds'),
    ('train', 'resume', 1, 'a path, True or False'),
    ('infer', 'inputs', [], 'a path or a list of paths'),
    ('export', 'shape', (64,), 'a height and a width'),
    ('load', 'device', 0, "a name such as 'cpu'"),
]


@pytest.mark.parametrize('name, option, value, expected', OUT_OF_RANGE + WRONG_TYPES)
def test_the_function_refuses_a_bad_value(name, option, value, expected):
    function, arguments = CALLS[name]
    with pytest.raises(UserError, match=f'^{option} must be {expected}'):
        function(**{**arguments, option: value})


@pytest.mark.parametrize('name, option, value, expected', OUT_OF_RANGE)
def test_the_command_refuses_a_bad_value(capsys, name, option, value, expected):
    flag = '--' + option.replace('_', '-')
    with pytest.raises(SystemExit, match='2'):
        plgvit(*COMMAND_LINES[name].split(), f'{flag}={value}')
    assert f'{flag}: must be {expected}' in capsys.readouterr().err


@pytest.mark.parametrize('name', CALLS)
def test_every_parameter_is_checked_and_documented(name):
    function, arguments = CALLS[name]
    public_names = [option for option in inspect.signature(function).parameters if not option.startswith('_')]
    for option in public_names:
        assert f'\n    {option}: ' in function.__doc__
        with pytest.raises(UserError, match=f'^{option} must be'):
            function(**{**arguments, option: object()})


@pytest.mark.parametrize(
    'name, arguments, flags',
    [
        ('init', dict(pretrained='a.pth', scratch=True), '--pretrained a.pth --scratch'),
        ('train', dict(pretrained='a.pth', start='b.pth'), '--pretrained a.pth --from b.pth'),
        ('train', dict(resume=True, restart=True), '--resume --restart'),
        ('distill', dict(arch='tiny', backbone_of='my.py'), '--arch tiny --backbone-of my.py'),
    ],
)
def test_options_that_exclude_each_other_are_refused(capsys, name, arguments, flags):
    function, required = CALLS[name]
    with pytest.raises(UserError, match='not both'):
        function(**required, **arguments)
    with pytest.raises(SystemExit, match='2'):
        plgvit(*COMMAND_LINES[name].split(), *flags.split())
    assert 'not allowed with' in capsys.readouterr().err


def test_numpy_values_are_written_as_plain_values():
    folders.yolo(Path('data'))
    result = plgvit_mm.init('data', 'my.py', epochs=np.int64(3), classes=np.array(['a', 'b', 'c']), images='images')
    cfg = load_config(result.config)
    assert cfg.train_cfg.max_epochs == 3
    assert cfg.metainfo.classes == ('a', 'b', 'c')


def test_the_choices_are_those_of_the_modules_that_help_cannot_import():
    assert parameters_of(plgvit_mm.init)['task'].option.kind.names == tuple(BY_NAME)
    assert zoo.DEFAULT_SIZE in zoo.sizes_with_weights()
    assert tuple(WORKLOADS) == benchmark.WORKLOADS
    assert {*verification.FAST_IMPLS, 'plain'} == set(IMPLS)
    assert set(prediction.WRITABLE_FORMATS) == set(WRITERS)
