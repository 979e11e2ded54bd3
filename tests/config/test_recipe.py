from pathlib import Path

import pytest

from plgvit_mm.config.loading import load_config
from plgvit_mm.config.recipe import experiment_of

STORED = Path(__file__).parent.parent / 'stored/files'


@pytest.mark.parametrize('name', ['init_540002f/coco.py', 'init_7a4abcf/folders.py'])
def test_a_config_of_init_is_no_experiment_even_without_its_comments(name):
    lines = (STORED / name).read_text().splitlines()
    Path('mine.py').write_text('\n'.join(line for line in lines if not line.startswith('#')))
    assert experiment_of(load_config('mine.py')) is None


def test_a_comment_decides_nothing():
    Path('mine.py').write_text("# Written by `plgvit init`\n_base_ = 'plgvit_mm::plgvit_t_in1k.py'")
    assert experiment_of(load_config('mine.py')) == 'plgvit_t_in1k'


def test_inherited_classes_keep_the_experiment():
    Path('mine.py').write_text("_base_ = 'plgvit_mm::demo_shapes.py'")
    assert experiment_of(load_config('mine.py')) == 'demo_shapes'
