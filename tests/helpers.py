import json
import os
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import torch

from plgvit_mm import PLGViT
from plgvit_mm.cli import main

ROOT = Path(__file__).resolve().parent.parent
NARROW = dict(embed_dims=16, depths=(1, 1, 2, 1), head_dim=4)


def narrow(**kwargs):
    return PLGViT(**{'arch': NARROW, **kwargs})


def scrambled(model):
    """Weights far from their initial zeros and ones, so that a dropped bias or scale shows."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            scale = parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.3
            parameter.normal_(float(parameter.ndim == 1 and name.endswith('weight')), scale)
    return model


def gradients(model, x, autocast=None):
    """The outputs, and the gradients of a fixed random function of them."""
    model.zero_grad()
    with torch.autocast('cpu', autocast) if autocast else nullcontext():
        outs = model(x)
    generator = torch.Generator().manual_seed(1)
    sum((out * torch.randn(out.shape, generator=generator).to(out)).sum() for out in outs).backward()
    return outs, {name: p.grad for name, p in model.named_parameters() if p.requires_grad}


def plgvit(*args):
    """Run a command in this process, and return its exit status."""
    return main([str(arg) for arg in args])


def refusal(capsys, *args):
    """Run a command that must fail cleanly, and return its message."""
    capsys.readouterr()
    assert plgvit(*args) == 1
    message = capsys.readouterr().err
    assert 'Traceback' not in message
    return message[message.index('plgvit: error:') :]


def environment(**extra):
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    search_path = [str(ROOT)]
    if os.environ.get('PYTHONPATH'):
        search_path.append(os.environ['PYTHONPATH'])
    python_path = os.pathsep.join(search_path)
    return {**os.environ, 'PYTHON': sys.executable, 'PYTHONPATH': python_path, 'PORT': str(port), **extra}


def shell(*args, status=0, **env):
    """Run a program, and return all that it printed."""
    done = subprocess.run(
        [str(arg) for arg in args], env=environment(**env), text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode == status, done.stdout[-6000:]
    return done.stdout


def python(code, **kwargs):
    return shell(sys.executable, '-c', code, **kwargs)


def log_of(work_dir):
    return ''.join(path.read_text() for path in sorted(Path(work_dir).glob('*/*.log')))


def scalars_of(work_dir):
    files = sorted(Path(work_dir).glob('*/vis_data/scalars.json'))
    return [json.loads(line) for path in files for line in path.read_text().splitlines()]


def metrics_of(work_dir):
    """What the latest `plgvit test` in a folder scored."""
    latest = sorted(Path(work_dir).glob('*/*.json'))[-1]
    return {key: value for key, value in json.loads(latest.read_text()).items() if 'time' not in key}


def state_of(path):
    return torch.load(path, weights_only=True)['state_dict']


def train_shapes(shapes, work_dir, *options, flags=()):
    """The arguments that train the demo's model on the eight images of the `shapes` fixture."""
    quick = ['train_cfg.max_epochs=1', 'default_hooks.logger.interval=1', 'log_processor.window_size=1']
    return ['demo_shapes', '--data-root', shapes, '--work-dir', work_dir, *flags, '--cfg-options', *quick, *options]
