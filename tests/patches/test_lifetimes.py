"""A patch that changes a result is active during a run with our backbone, and at no other time."""

import importlib
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from mmengine.runner import Runner
from mmengine.runner.checkpoint import CheckpointLoader
from torch import nn

from plgvit_mm import PLGViT, UserError
from plgvit_mm.patches.applying import apply_patches, patches_for_run
from plgvit_mm.patches.table import PATCHES, Lifetime

TEMPORARY_PATCHES = [patch for patch in PATCHES if patch.lifetime is not Lifetime.PERMANENT]


def pooled_column():
    """Pool an RoI around the column 8201 from a float16 feature map that is 1 there, and 0 elsewhere."""
    from mmdet.models import SingleRoIExtractor

    extractor = SingleRoIExtractor(dict(type='RoIAlign', output_size=1), 1, [1])
    feature_map = torch.zeros(1, 1, 4, 8300, dtype=torch.float16)
    feature_map[..., 8201] = 1
    return extractor([feature_map], torch.tensor([[0.0, 8201, 1, 8202, 2]])).item()


def test_mmdetection_rounds_coordinates_except_during_a_run():
    assert pooled_column() == 0  # MMDetection rounds the RoI to float16, which moves it to the column 8200
    with patches_for_run('mmdet'):
        assert pooled_column() == 1
    assert pooled_column() == 0


@pytest.mark.parametrize('has_our_backbone, expected', [(True, 1), (False, 0)])
def test_mmengines_runner_is_patched_only_for_our_backbone(has_our_backbone, expected):
    runner = Runner.__new__(Runner)
    runner.model = PLGViT('nano', out_indices=0) if has_our_backbone else nn.Identity()
    runner.cfg = dict(default_scope='mmdet')
    runner._val_loop = SimpleNamespace(run=pooled_column)
    runner.build_val_loop = lambda loop: loop
    runner.call_hook = lambda name: None
    runner.load_or_resume = lambda: None
    assert runner.val() == expected


@pytest.mark.parametrize('patch', TEMPORARY_PATCHES, ids=lambda patch: patch.name)
def test_a_patch_replaces_its_target_and_restores_it(patch):
    module_name, _, attributes = patch.target.partition(':')
    class_name, method_name = attributes.split(',')[0].split('.')
    attributes_of_class = vars(getattr(importlib.import_module(module_name), class_name))
    original = attributes_of_class[method_name]
    with apply_patches(patch.lifetime):
        assert attributes_of_class[method_name] is not original
    assert attributes_of_class[method_name] is original


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ('made_by_the_checkpoint',)


def test_mmengine_runs_no_code_from_a_checkpoint_during_our_runs(monkeypatch):
    monkeypatch.setenv('TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD', '1')  # the default of PyTorch before 2.6
    torch.save(dict(state_dict=MakesAFolder()), 'code.pth')
    with patches_for_run(None), pytest.raises(UserError, match='code.pth: refused'):
        CheckpointLoader.load_checkpoint('code.pth', 'cpu')
    assert not Path('made_by_the_checkpoint').exists()


def test_mmengine_reads_plain_weights_during_our_runs():
    torch.save(dict(weight=torch.ones(2)), 'plain.pth')
    with patches_for_run(None):
        checkpoint = CheckpointLoader.load_checkpoint('plain.pth', 'cpu')
    assert checkpoint['weight'].tolist() == [1, 1]
