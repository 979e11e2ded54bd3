import re
import shutil
import sys
from pathlib import Path

import pytest
import torch

from plgvit_mm import UserError
from plgvit_mm.api.distilling import distill
from plgvit_mm.config.loading import load_config

from ..helpers import NARROW, ROOT, log_of, plgvit, refusal, scalars_of, shell, state_of, train_shapes

QUIET = ('train_dataloader.num_workers=0', 'default_hooks.logger.interval=1', 'log_processor.window_size=1')


@pytest.fixture
def command(shapes, teachers):
    def words(*options, teacher='cnn', steps=3, images=shapes, flags=()):
        budget = ('--steps', steps, '--batch-size', 4, '--image-size', 64, '--backbone-of', 'demo_shapes')
        places = (images, '--out', 'weights.pth', '--teacher', teachers / teacher, '--work-dir', 'run')
        return ['distill', *places, *budget, *flags, '--cfg-options', *QUIET, 'randomness.seed=0', *options]

    return words


def test_the_loss_falls_and_the_weights_load_whole_in_a_detector(command, shapes, teachers):
    assert plgvit(*command(steps=30)) == 0
    losses = [line['loss'] for line in scalars_of('run')]
    assert sum(losses[-5:]) < 0.85 * sum(losses[:5])
    record = torch.load('weights.pth', weights_only=True)['meta']['plgvit']['distilled']
    assert record.items() >= dict(teacher=str(teachers / 'cnn'), steps=30, batch_size=4, images=13).items()

    still = train_shapes(shapes, 'tuned', 'optim_wrapper.optimizer.lr=0.0', flags=['--pretrained', 'weights.pth'])
    assert plgvit('train', *still, '--no-validate') == 0
    assert re.search(r'Loaded (\d+)/\1 backbone tensors', log_of('tuned'))
    tuned = state_of('tuned/epoch_1.pth')
    assert all(torch.equal(tuned[f'backbone.{key}'], value) for key, value in state_of('weights.pth').items())


def test_resuming_goes_on_with_the_same_teacher_only(command, capsys):
    keep = ('default_hooks.checkpoint.interval=2', 'default_hooks.checkpoint.max_keep_ckpts=3')
    assert plgvit(*command(*keep, teacher='vit', steps=4, flags=['--amp'])) == 0
    unbroken = [line['lr'] for line in scalars_of('run')]
    again = ['--amp', '--force', '--resume', 'run/iter_2.pth']
    assert 'cannot go on with' in refusal(capsys, *command(teacher='registers', steps=4, flags=again))
    assert plgvit(*command(teacher='vit', steps=4, flags=again)) == 0
    assert [line['lr'] for line in scalars_of('run')][4:] == unbroken[2:]


def test_a_broken_image_is_skipped_and_a_list_chooses(command, shapes):
    shutil.copytree(shapes / 'train2017', 'images')
    first, second, third, *_ = sorted(Path('images').iterdir())
    first.write_bytes(b'broken')
    Path('list.txt').write_text(f'{first.stem}\n{second.name}\n{third.stem}\n')
    assert plgvit(*command(images='images', flags=['--only', 'list.txt'])) == 0
    assert log_of('run').count(f'Skipped {first.absolute()}') == 1
    assert torch.load('weights.pth', weights_only=True)['meta']['plgvit']['distilled']['images'] == 3


def test_what_would_waste_the_run_is_refused_before_it(command, capsys, teachers):
    Path('empty').mkdir()
    assert 'no images' in refusal(capsys, *command(images='empty'))
    assert 'Cannot load the teacher' in refusal(capsys, *command(teacher=Path('empty').absolute()))
    shutil.copytree(teachers / 'vit', 'partial')
    config = Path('partial/config.json')
    config.write_text(config.read_text().replace('"num_hidden_layers": 4', '"num_hidden_layers": 5'))
    assert 'of its weights' in refusal(capsys, *command(teacher=Path('partial').absolute()))
    Path('weights.pth').write_text('mine')
    assert '--force' in refusal(capsys, *command()) and Path('weights.pth').read_text() == 'mine'
    assert 'cannot write' in refusal(capsys, *command(flags=['--out', 'weights.pth/inner.pth']))


@pytest.mark.parametrize(
    'arguments, message',
    [
        (dict(steps=0), 'steps must be a positive integer'),
        (dict(batch_size='4'), 'batch_size must be a positive integer'),
        (dict(views=True), 'views must be a positive integer'),
        (dict(image_size=3), 'from 32 to 16384'),
        (dict(arch='large'), 'arch must be one of'),
        (dict(arch='tiny', backbone_of='demo_shapes'), 'either --arch or --backbone-of'),
        (dict(resume=True, restart=True), 'either --resume or --restart'),
    ],
)
def test_the_function_refuses_what_the_command_refuses(shapes, arguments, message):
    with pytest.raises(UserError, match=message):
        distill(shapes, 'weights.pth', **arguments)


def test_the_help_gives_the_configs_defaults(capsys):
    with pytest.raises(SystemExit):
        plgvit('distill', '--help')
    text, cfg = ''.join(capsys.readouterr().out.split()), load_config('distill_plgvit_t')
    crop = cfg.train_dataloader.dataset.pipeline[0].scale
    for value in (cfg.model.teacher.name, cfg.train_cfg.max_iters, cfg.total_batch_size, crop):
        assert re.search(rf'\(default:{value}[);]', text)
    cfg = load_config('distill_plgvit_n')
    for value in (cfg.train_cfg.max_iters, cfg.total_batch_size, cfg.train_dataloader.dataset.crop):
        assert f'withacache,{value})' in text


@pytest.mark.slow
def test_two_ranks_distill_by_the_command_and_by_the_launcher(command, shapes, teachers):
    ranks = (sys.executable, '-m', 'torch.distributed.run', '--standalone', '--nproc-per-node=2')
    shell(*ranks, '-m', 'plgvit_mm', *command())
    assert '2 ranks' in log_of('run') and state_of('weights.pth')
    Path('mine.py').write_text(f"""
_base_ = 'plgvit_mm::distill_plgvit_t.py'
model = dict(backbone=dict(arch=dict({NARROW}, _delete_=True)), teacher=dict(name={str(teachers / 'vit')!r}))
total_batch_size = 4
train_cfg = dict(max_iters=2)
""")
    shell(ROOT / 'tools/dist_train.sh', 'mine.py', 2, '--data-root', shapes)
    assert all(value.isfinite().all() for value in state_of('work_dirs/mine/backbone.pth').values())
