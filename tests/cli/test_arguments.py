"""How a command line becomes the arguments of a function."""

import functools
import importlib
import os
import re

import pytest

from plgvit_mm.cli import COMMAND_GROUPS, build_parser

from ..helpers import ROOT, plgvit, python


class Called(Exception):
    """Stops a command at the call of its function."""


@pytest.fixture
def arguments_of(monkeypatch):
    """Gives the arguments with which a command line calls its function."""
    monkeypatch.setattr(os, 'environ', {})
    monkeypatch.setattr('plgvit_mm.cli.train.reuse_freed_memory', lambda: None)

    def parse(line):
        command = line.split()[0]
        module = importlib.import_module(f'plgvit_mm.cli.{command}')

        @functools.wraps(getattr(module, command))
        def function(**arguments):
            raise Called(arguments)

        monkeypatch.setattr(module, command, function)
        with pytest.raises(Called) as called:
            plgvit(*line.split(), '--debug')
        return called.value.args[0]

    return parse


@pytest.mark.parametrize(
    'line, expected',
    [
        ('infer m.pth a.jpg', dict(config=None, checkpoint='m.pth', inputs=['a.jpg'], pictures=True)),
        ('infer m.onnx a.jpg --no-pictures b.jpg', dict(config=None, inputs=['a.jpg', 'b.jpg'], pictures=False)),
        ('infer plgvit_mm::nano-detector a.jpg b.jpg', dict(config=None, checkpoint='plgvit_mm::nano-detector')),
        ('infer my.py --tile 0 m.pth a.jpg', dict(config='my.py', checkpoint='m.pth', inputs=['a.jpg'], tile=0)),
        ('gradcam m.pth a.jpg b.jpg --class 1', dict(config=None, inputs=['a.jpg', 'b.jpg'], target='1', output=-1)),
        ('test m.pth', dict(config=None, checkpoint='m.pth', launcher='none')),
        ('test my.py --tta m.pth', dict(config='my.py', checkpoint='m.pth', tta=True)),
        ('train my.py --resume --no-validate --time 1h30m', dict(resume=True, validate=False, time=5400)),
        ('train my.py --resume a.pth --from b.pth', dict(resume='a.pth', start='b.pth')),
        ('train my.py --cfg-options a=1 b=x --cfg-options c=(1,2)', dict(options=dict(a=1, b='x', c=(1, 2)))),
        ('init data', dict(lists=None, ignore_value=None, val_fraction=None)),
        ('init data --lists none --ignore-value none', dict(lists=[], ignore_value=[])),
        ('init data --ignore-value 0 255 --classes none a', dict(ignore_value=[0, 255], classes=['none', 'a'])),
        ('check my.py --all', dict(all_images=True)),
        ('export m.pth --shape 64 96', dict(shape=[64, 96], precision='fp32')),
        ('benchmark --no-compile --json a.json', dict(compile=False, json_file='a.json')),
    ],
)
def test_the_function_gets_what_was_typed(arguments_of, line, expected):
    arguments = arguments_of(line)
    assert {name: arguments[name] for name in expected} == expected


@pytest.mark.parametrize('flag', ['--local-rank', '--local_rank'])
def test_a_launcher_is_understood(arguments_of, flag):
    os.environ['TORCHELASTIC_RUN_ID'] = 'run'
    assert arguments_of(f'train {flag}=3 my.py')['launcher'] == 'pytorch'
    assert os.environ['LOCAL_RANK'] == '3'


def test_every_flag_in_a_command_of_the_docs_exists(capsys):
    used = set()
    for page in [ROOT / 'README.md', *ROOT.glob('docs/*.md')]:
        for command, rest in re.findall(r'(?:^|`)plgvit ([a-z][\w-]+) ([^`#\n]*)', page.read_text(), re.MULTILINE):
            used.update((command, flag) for flag in re.findall(r'--[\w-]+', rest))
    assert ('init', '--out') in used

    for command, flag in sorted(used):
        with pytest.raises(SystemExit, match='0'):
            build_parser().parse_args([command, '--help'])
        assert flag in re.findall(r'--[\w-]+', capsys.readouterr().out), command


def test_no_help_imports_a_heavy_library():
    commands = []
    for group in COMMAND_GROUPS.values():
        commands += group
    code = f"""
import contextlib, sys
from plgvit_mm.cli import main
for command in {commands}:
    with contextlib.suppress(SystemExit):
        main([command, '--help'])
print([name for name in ('torch', 'numpy', 'mmengine', 'rich', 'wrapt') if name in sys.modules])
"""
    output = python(code)
    assert output.count('usage: plgvit ') == len(commands)
    assert output.splitlines()[-1] == '[]'
