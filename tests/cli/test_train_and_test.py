import pickle
import sys
from pathlib import Path

import mmdet
import pytest
import torch
from torch.testing import assert_close

from ..helpers import ROOT, log_of, metrics_of, plgvit, python, refusal, scalars_of, shell, state_of, train_shapes


@pytest.fixture(scope='module')
def trained(shapes, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp('trained')
    assert plgvit('train', *train_shapes(shapes, work_dir, 'model.test_cfg.rcnn.max_per_img=5')) == 0
    return work_dir


def test_a_run_says_that_it_starts_from_scratch(trained):
    assert 'Training from scratch' in log_of(trained)
    assert 'paper' not in log_of(trained)
    assert 'coco/segm_mAP' in scalars_of(trained)[-1]


def test_the_dumped_config_and_the_checkpoint_are_enough_to_test(trained):
    flags = ['--work-dir', 'out', '--out', 'found.pkl', '--show-dir', 'pictures']
    assert plgvit('test', trained / 'demo_shapes.py', trained / 'epoch_1.pth', *flags) == 0
    assert metrics_of('out').items() <= scalars_of(trained)[-1].items()
    assert len(metrics_of('out')) == 12
    assert len(pickle.loads(Path('found.pkl').read_bytes())) == len(list(Path('pictures').glob('[!.]*'))) == 5


def test_pretrained_weights_reach_the_backbone_alone(shapes, trained):
    flags = ['--pretrained', trained / 'epoch_1.pth', '--no-validate']
    frozen = ['optim_wrapper.optimizer.lr=0', 'randomness.seed=1']
    assert plgvit('train', *train_shapes(shapes, 'run', *frozen, flags=flags)) == 0
    before, after = state_of(trained / 'epoch_1.pth'), state_of('run/epoch_1.pth')
    backbone = [key for key in before if key.startswith('backbone.')]
    assert_close([after[key] for key in backbone], [before[key] for key in backbone], rtol=0, atol=0)
    assert not after['rpn_head.rpn_conv.weight'].equal(before['rpn_head.rpn_conv.weight'])
    assert f'Loaded {len(backbone)}/{len(backbone)} backbone' in log_of('run')
    assert 'SCRATCH' not in log_of('run')


def test_load_from_resizes_bias_tables(shapes, trained):
    options = [f'load_from={trained}/epoch_1.pth', 'model.backbone.window_size=4']
    assert plgvit('train', *train_shapes(shapes, 'run', *options, flags=['--no-validate'])) == 0
    assert 'size mismatch' not in log_of('run')


def test_a_head_that_does_not_fit_stops_the_test(shapes, trained, capsys):
    arguments = ['test', 'demo_shapes', trained / 'epoch_1.pth', '--data-root', shapes]
    message = refusal(capsys, *arguments, '--cfg-options', 'model.roi_head.mask_head.num_convs=3')
    assert 'epoch_1.pth: the checkpoint does not fit' in message
    assert 'mask_head.convs.2' in message


def test_a_missing_dataset_gets_its_folder_tree(capsys):
    message = refusal(capsys, 'train', 'mask_rcnn_plgvit_t_3x', '--data-root', 'nowhere')
    assert '├── annotations/instances_train2017.json  (missing)' in message
    assert '└── val2017/' in message
    assert not Path('work_dirs').exists()


@pytest.mark.parametrize(
    'text, cause',
    [
        ('model = dict(', 'SyntaxError'),
        ('x = 1', 'no model'),
        ("_base_ = 'plgvit_mm::mask_rcnn_plgvit_x_3x.py'", 'Did you mean mask_rcnn_plgvit_'),
        ("_base_ = 'gone.py'", 'gone.py'),
    ],
)
def test_a_broken_config_is_named(capsys, text, cause):
    Path('mine.py').write_text(text)
    assert cause in refusal(capsys, 'train', 'mine.py')


def test_foreign_pretrained_weights_stop_the_run(shapes, capsys):
    torch.save({'conv1.weight': torch.ones(2)}, 'resnet.pth')
    message = refusal(capsys, 'train', *train_shapes(shapes, 'run', flags=['--pretrained', 'resnet.pth']))
    assert 'resnet.pth: the weights do not fit this PLG-ViT: 0/' in message


def test_help_imports_nothing_heavy():
    code = (
        'import sys; from plgvit_mm.cli import build_parser; build_parser(); print({"torch", "numpy"} & {*sys.modules})'
    )
    assert python(code) == 'set()\n'


def test_slurm_scripts_pass_openmmlabs_variables(tmp_path):
    (tmp_path / 'srun').write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / 'srun').chmod(0o755)
    variables = dict(PATH=f'{tmp_path}:/usr/bin:/bin', GPUS='4', SRUN_ARGS='--qos high')
    words = shell(ROOT / 'tools/slurm_train.sh', 'gpu', 'job', 'my config.py', 'out', '--amp', **variables).splitlines()
    assert words[:5] == ['-p', 'gpu', '--job-name=job', '--gres=gpu:4', '--ntasks=4']
    assert 'high' in words
    assert words[-7:] == [
        str(ROOT / 'tools/train.py'),
        '--launcher',
        'slurm',
        'my config.py',
        '--work-dir',
        'out',
        '--amp',
    ]
    words = shell(ROOT / 'tools/slurm_test.sh', 'gpu', 'job', 'c.py', 'c.pth', **variables).splitlines()
    assert words[-5:] == [str(ROOT / 'tools/test.py'), '--launcher', 'slurm', 'c.py', 'c.pth']


@pytest.mark.slow
def test_mmdetections_own_train_script_runs_our_config(shapes, trained):
    script = Path(mmdet.__file__).parent / '.mim/tools/train.py'
    shell(
        sys.executable, script, trained / 'demo_shapes.py', '--work-dir', 'run', '--cfg-options', 'total_batch_size=8'
    )
    assert 'Batch: 8 images per step' in log_of('run')
    assert Path('run/epoch_1.pth').exists()


@pytest.mark.slow
def test_a_stock_config_takes_our_backbone_under_mmengines_own_runner(shapes):
    Path('mine.py').write_text(f"""
_base_ = 'mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py'
custom_imports = dict(imports=['plgvit_mm'])
model = dict(
    backbone=dict(_delete_=True, type='PLGViT', arch=dict(embed_dims=16, depths=(1, 1, 1, 1), head_dim=8)),
    neck=dict(in_channels=[16, 32, 64, 128]))
_base_.train_dataloader.dataset.pipeline[2].scale = (128, 128)
train_dataloader = dict(dataset=dict(data_root={str(shapes)!r}, metainfo=dict(classes=('disc', 'square'))))
val_dataloader = val_cfg = val_evaluator = None
""")
    script = Path(mmdet.__file__).parent / '.mim/tools/train.py'
    for epochs in (1, 2):
        shell(sys.executable, script, 'mine.py', '--resume', '--cfg-options', f'train_cfg.max_epochs={epochs}')
    assert 'resumed epoch: 1' in log_of('work_dirs/mine')
    assert Path('work_dirs/mine/epoch_2.pth').exists()
