"""What importing the package loads, and that every registry name is available in any order of imports."""

import ast
import json

import mmengine.registry
import pytest
from mmengine.config import Config

from plgvit_mm.patches import lazy_registry

from ..helpers import ROOT, python

# Only the code that imports this module builds its classes, so no config names them.
NOT_FOR_CONFIGS = 'plgvit_mm/inference'

LOOK_UP_NAMES = """
import mmdet.models, mmengine.registry
print([name for registry, name in {names} if getattr(mmengine.registry, registry).get(name) is None])
"""


def registered_classes():
    """List the registry and the name of every class that has a ``register_module`` decorator."""
    classes = []
    for path in sorted((ROOT / 'plgvit_mm').rglob('*.py')):
        source = path.read_text(encoding='utf-8')
        if '.register_module(' not in source or path.is_relative_to(ROOT / NOT_FOR_CONFIGS):
            continue
        for node in ast.parse(source).body:
            for decorator in getattr(node, 'decorator_list', ()):
                registry, separator, _ = ast.unparse(decorator).partition('.register_module(')
                if separator:
                    keywords = {keyword.arg: keyword.value for keyword in decorator.keywords}
                    names = ast.literal_eval(keywords['name']) if 'name' in keywords else node.name
                    if isinstance(names, str):
                        names = [names]
                    classes += [(registry, name) for name in names]
    return classes


def last_line(output):
    return output.splitlines()[-1]


def test_the_help_imports_no_heavy_library():
    code = """
import sys, plgvit_mm.cli
plgvit_mm.cli.build_parser()
print([name for name in ('torch', 'numpy', 'mmengine', 'wrapt') if name in sys.modules])
"""
    assert last_line(python(code)) == '[]'


def test_the_backbone_loads_little_and_every_name_is_still_available():
    names = registered_classes()
    assert ('DATASETS', 'AGARDataset') in names
    code = """
import json, sys
sys.modules['transformers'] = None  # which takes seconds to import
from plgvit_mm import PLGViT
PLGViT('nano')
print(json.dumps(list(sys.modules)))
"""
    *_, modules, missing_names = python(code + LOOK_UP_NAMES.format(names=names), PYTHONWARNINGS='ignore').splitlines()
    unwanted = ('mmdet', 'mmseg', 'mmcv', 'plgvit_mm.data', 'plgvit_mm.evaluation', 'plgvit_mm.distill')
    assert [name for name in json.loads(modules) if name.startswith(unwanted)] == []
    assert missing_names == '[]'


@pytest.mark.slow
@pytest.mark.parametrize(
    'first',
    [
        'import mmengine.runner, plgvit_mm',
        'import mmcv, mmdet, plgvit_mm',
        'import plgvit_mm, mmcv',
        'import plgvit_mm, mmdet',
        'import plgvit_mm, mmseg',
        'import plgvit_mm, mmpretrain',
        'import plgvit_mm.config.loading',
        'import plgvit_mm.checkpoints.saving',
        'import plgvit_mm.patches.roi_align',
    ],
)
def test_any_import_order_works(first):
    assert last_line(python(first + LOOK_UP_NAMES.format(names=registered_classes()))) == '[]'


def test_an_unknown_name_is_still_unknown():
    assert mmengine.registry.DATASETS.get('NoSuchDataset') is None


def test_the_table_names_real_registries():
    registries = vars(mmengine.registry).values()
    names = {registry.name for registry in registries if isinstance(registry, mmengine.registry.Registry)}
    assert set(lazy_registry.MODULES_BY_REGISTRY) - names == set()


@pytest.mark.parametrize('name', ['mask_rcnn_plgvit_t_3x.py', 'configs/mask_rcnn_plgvit_t_3x.py'])
def test_a_config_anywhere_inherits_ours(tmp_path, name):
    (tmp_path / 'mine.py').write_text(f"_base_ = 'plgvit_mm::{name}'\ntotal_batch_size = 8\n")
    cfg = Config.fromfile('mine.py')
    assert (cfg.model.backbone.type, cfg.train_cfg.max_epochs, cfg.total_batch_size) == ('PLGViT', 36, 8)
