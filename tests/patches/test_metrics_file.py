import json
from pathlib import Path
from unittest.mock import Mock

import pytest
from mmengine.hooks import LoggerHook

from plgvit_mm.patches.applying import patches_for_run


@pytest.mark.parametrize('rank, written', [(0, [{'mIoU': 0.5}]), (1, [])])
def test_only_the_first_rank_writes_the_metrics(monkeypatch, rank, written):
    monkeypatch.setattr('mmengine.dist.utils.get_rank', lambda group=None: rank)
    runner = Mock(log_dir='.', timestamp='now', test_dataloader=[])
    runner.log_processor.get_log_after_epoch.return_value = ({'mIoU': 0.5}, '')
    hook = LoggerHook()
    hook.before_run(runner)
    with patches_for_run(None):
        hook.after_test_epoch(runner)
    assert [json.loads(path.read_text()) for path in Path().glob('*.json')] == written
