import pytest
import torch
from torch.testing import assert_close

from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.batch import plan_batch
from plgvit_mm.errors import UserError

from ..helpers import ROOT, log_of, plgvit, scalars_of, shell, state_of
from .toy import toy_run


@pytest.mark.parametrize('ranks, micro_batches', [(1, [4] * 4), (2, [4, 4]), (4, [4]), (8, [2]), (16, [1])])
def test_the_recipes_batch_holds_on_any_number_of_ranks(ranks, micro_batches):
    plan = plan_batch(load_config('mask_rcnn_plgvit_t_3x'), ranks)
    assert (plan.total, plan.micro_batch_sizes()) == (16, micro_batches)


def test_none_is_stock_behaviour():
    plan = plan_batch(load_config('mask_rcnn_plgvit_t_3x', dict(total_batch_size=None)), 3)
    assert (plan.total, plan.micro_batch_sizes()) == (12, [4])


@pytest.mark.parametrize(
    'options, ranks, message',
    [
        ({}, 3, 'Use one of 1, 2, 4, 8, 16 ranks.*total_batch_size=18'),
        ({'total_batch_size': 0}, 1, 'positive integer or None'),
        ({'optim_wrapper.accumulative_counts': 2}, 1, 'Remove optim_wrapper.accumulative_counts'),
    ],
)
def test_an_impossible_split_is_refused_with_the_remedy(options, ranks, message):
    with pytest.raises(UserError, match=message):
        plan_batch(load_config('mask_rcnn_plgvit_t_3x', options), ranks)


def assert_same_run(one, other):
    assert_close(state_of(f'{one}/epoch_2.pth'), state_of(f'{other}/epoch_2.pth'), atol=2e-6, rtol=1e-4)
    for key in ('lr', 'toy/error'):
        ours, theirs = ([row[key] for row in scalars_of(run) if key in row] for run in (one, other))
        assert len(ours) >= 2
        assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize('limit', [1, 3])
def test_accumulation_gives_the_whole_batchs_run(limit):
    short_last_batch = 'train_dataloader.dataset.size=13'
    assert plgvit('train', *toy_run('whole', short_last_batch)) == 0
    assert plgvit('train', *toy_run('parts', short_last_batch, f'train_dataloader.batch_size={limit}')) == 0
    assert_same_run('whole', 'parts')
    assert f' of at most {limit}.' in log_of('parts')


@pytest.mark.slow
@pytest.mark.parametrize('ranks', [2, 4])
def test_ranks_give_the_single_process_run(ranks):
    assert plgvit('train', *toy_run('one')) == 0
    config, *arguments = toy_run('many', 'train_dataloader.batch_size=1')
    shell(ROOT / 'tools/dist_train.sh', config, ranks, *arguments)
    assert_same_run('one', 'many')


@pytest.mark.slow
def test_checkpointing_and_freezing_work_under_ddp():
    for name, with_cp in (('plain', False), ('recomputed', True)):
        backbone = [f'model.backbone.{o}' for o in (f'with_cp={with_cp}', 'drop_path_rate=0.5', 'frozen_stages=1')]
        config, *arguments = toy_run(name, 'train_dataloader.batch_size=2', *backbone)
        shell(ROOT / 'tools/dist_train.sh', config, 2, *arguments)
    assert_same_run('plain', 'recomputed')
    before, after = (state_of(f'recomputed/epoch_{epoch}.pth') for epoch in (1, 2))
    assert not before['backbone.stages.1.downsample.dwconv.weight'].equal(
        after['backbone.stages.1.downsample.dwconv.weight']
    )
    assert before['backbone.stem.conv.weight'].equal(after['backbone.stem.conv.weight'])


@pytest.mark.skipif(torch.__version__ < '2.4', reason='no fused optimiser on the CPU')
def test_the_fused_optimiser_takes_the_same_steps():
    adamw = "optim_wrapper = dict(optimizer=dict(type='AdamW', lr=1e-3, eps=1e-4))"
    for name, fused in (('looped', False), ('fused', True)):
        assert plgvit('train', *toy_run(name, f'optim_wrapper.optimizer.fused={fused}', extra=adamw)) == 0
    torch.testing.assert_close(state_of('fused/epoch_2.pth'), state_of('looped/epoch_2.pth'))
    assert "PLGViT runs on the native path (impl='auto')" in log_of('fused')
