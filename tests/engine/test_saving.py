import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from ..helpers import ROOT, environment, plgvit, refusal, shell
from .toy import toy_run

KEEP_ONE = 'default_hooks.checkpoint.max_keep_ckpts=1'


def pointed_at(work_dir):
    return torch.load(Path(work_dir, 'last_checkpoint').read_text(), weights_only=True)['meta']


def test_old_checkpoints_go_once_the_new_one_is_whole():
    best = ['default_hooks.checkpoint.save_best=toy/error', 'default_hooks.checkpoint.rule=less']
    assert plgvit('train', *toy_run('run', KEEP_ONE, 'train_cfg.max_epochs=3', *best)) == 0
    _, best, latest = sorted(path.name for path in Path('run').glob('*.pth'))
    assert best.startswith('best_toy_error')
    assert latest == 'epoch_3.pth'


@pytest.mark.skipif(not Path('/dev/full').exists(), reason='needs /dev/full')
def test_a_full_disk_leaves_the_last_checkpoint_and_its_pointer(capsys):
    Path('run').mkdir()
    Path('run/.epoch_2.pth.partial').symlink_to('/dev/full')
    assert 'epoch_2.pth: cannot write: No space left' in refusal(capsys, 'train', *toy_run('run', KEEP_ONE))
    assert pointed_at('run')['epoch'] == 1
    assert not Path('run/epoch_2.pth').exists()


@pytest.mark.slow
def test_a_kill_during_a_save_leaves_the_last_checkpoint_and_its_pointer():
    # A pipe in the place of the partial file holds the run in mid-save for as long as the test needs.
    Path('run').mkdir()
    os.mkfifo('run/.epoch_2.pth.partial')
    arguments = [str(item) for item in toy_run('run', KEEP_ONE)]
    command = [sys.executable, '-m', 'plgvit_mm', 'train', *arguments]
    with subprocess.Popen(command, env=environment()) as run, open('run/.epoch_2.pth.partial', 'rb') as pipe:
        written = pipe.read(1000)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    os.remove('run/.epoch_2.pth.partial')
    Path('run/.epoch_2.pth.partial').write_bytes(written)
    assert pointed_at('run')['epoch'] == 1
    shell(*command, '--resume')
    assert pointed_at('run')['epoch'] == 2
    assert [path.name for path in Path('run').glob('*.pth*')] == ['epoch_2.pth']


def descendants(pid):
    children = [int(c) for task in Path(f'/proc/{pid}/task').iterdir() for c in (task / 'children').read_text().split()]
    return [process for child in children for process in (child, *descendants(child))]


@pytest.mark.slow
@pytest.mark.parametrize('whole_job', [False, True], ids=['launcher', 'every-process'])
def test_sigterm_saves_and_ends_all_ranks(whole_job):
    workers = ['train_dataloader.num_workers=1', 'train_dataloader.dataset.size=100000']
    config, *arguments = toy_run('run', *workers)
    command = [ROOT / 'tools/dist_train.sh', config, '2', *arguments]
    with open('log', 'w') as log, subprocess.Popen(command, env=environment(), stdout=log, stderr=log) as run:
        while 'Epoch(train)' not in Path('log').read_text():
            assert run.poll() is None, Path('log').read_text()
            time.sleep(0.2)
        job = descendants(run.pid)
        for pid in [run.pid, *(job if whole_job else [])]:
            os.kill(pid, signal.SIGTERM)
    output = Path('log').read_text()
    assert run.returncode == 143, output[-3000:]
    assert 'Traceback' not in output, output[-3000:]
    assert f'saved step {pointed_at("run")["iter"]} ' in output
    assert len(job) == 4
    assert not [pid for pid in job if Path(f'/proc/{pid}/exe').exists()]
