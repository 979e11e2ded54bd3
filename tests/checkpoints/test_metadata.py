from pathlib import Path

import pytest
import torch

from plgvit_mm import UserError
from plgvit_mm.checkpoints.fitting import read_model_checkpoint
from plgvit_mm.checkpoints.metadata import BudgetProgress, CheckpointMetadata, read_metadata

STORED = Path(__file__).parent.parent / 'stored'


def save_with(metadata):
    torch.save(dict(meta=dict(plgvit=metadata), state_dict=dict(weight=torch.ones(1))), 'model.pth')
    return 'model.pth'


def test_the_record_of_a_released_checkpoint_is_written_back_unchanged():
    checkpoint = read_model_checkpoint(str(STORED / 'files/detection/epoch_11.pth'))
    assert read_metadata(checkpoint).to_dict() == checkpoint['meta']['plgvit']


def test_a_time_budget_is_stored_under_its_released_keys():
    metadata = CheckpointMetadata(budget=BudgetProgress(seconds=60, spent=15.0, done=0.25))
    assert metadata.to_dict()['budget'] == dict(seconds=60, spent=15.0, done=0.25)
    assert read_metadata(read_model_checkpoint(save_with(metadata.to_dict()))) == metadata


def test_the_checkpoint_of_another_program_gets_the_defaults():
    torch.save(dict(weight=torch.ones(1)), 'bare.pth')
    assert read_metadata(read_model_checkpoint('bare.pth')) == CheckpointMetadata()


@pytest.mark.parametrize(
    'metadata, cause',
    [
        (dict(format=2, run='in a future form'), 'saved by a newer plgvit-mm'),
        (dict(format=1, budget=dict(seconds=60)), "missing or damaged field: 'spent'"),
        ('text', 'missing or damaged field'),
    ],
)
def test_a_record_that_cannot_be_read_is_refused(metadata, cause):
    with pytest.raises(UserError, match=f'model.pth: .*{cause}'):
        read_model_checkpoint(save_with(metadata))
