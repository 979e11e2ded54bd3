"""Loader workers that are spawned, as on Windows, and not forked."""

import pytest
from mmengine.registry import init_default_scope

from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.runner import PLGViTRunner


@pytest.mark.slow
def test_a_spawned_worker_loads_mmdetections_dataset(shapes):
    init_default_scope('mmdet')
    settings = load_config('demo_shapes', {}, shapes).train_dataloader
    assert settings.dataset.type == 'CocoDataset'
    loader = PLGViTRunner.build_dataloader(dict(settings, num_workers=1, multiprocessing_context='spawn'), seed=0)
    assert [len(batch['inputs']) for batch in loader] == [4, 4]
