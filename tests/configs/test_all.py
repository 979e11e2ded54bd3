import math
from functools import cache
from pathlib import Path

import pytest
import torch

from plgvit_mm import UserError
from plgvit_mm.analysis.complexity import count
from plgvit_mm.config.loading import load_config
from plgvit_mm.engine.building import build_model
from plgvit_mm.evaluation.paper import paper_rows
from plgvit_mm.shipped import config_names
from plgvit_mm.tasks import task_for

# Millions of parameters and GMACs, counted on an independent plain implementation.
COUNTS = {
    'plgvit_t_in1k': '26.64 4.26',
    'plgvit_s_in1k': '51.65 8.66',
    'plgvit_b_in1k': '91.08 15.14',
    'plgvit_t_window7_in1k': '26.60 3.92',
    'plgvit_t_window10_in1k': '26.61 4.02',
    'plgvit_t_window18_in1k': '26.68 4.72',
    'plgvit_t_no_plg_sa_in1k': '28.85 4.83',
    'plgvit_t_no_ccf_ffn_in1k': '26.26 4.19',
    'plgvit_t_no_conv_pe_in1k': '25.61 3.94',
    'plgvit_t_swin_config_in1k': '28.93 4.62',
    'plgvit_t_no_rel_pos_in1k': '26.56 4.26',
    'plgvit_t_no_ch_split_in1k': '35.74 6.67',
    'mask_rcnn_plgvit_t_3x': '46.28 250.8',
    'mask_rcnn_plgvit_s_3x': '71.16 336.2',
    'mask_rcnn_plgvit_b_3x': '110.45 462.9',
    'faster_rcnn_plgvit_t_1x': '43.64 197.8',
    'retinanet_plgvit_t_1x': '36.36 232.3',
    'upernet_plgvit_t_160k': '56.44 926.1',
    'upernet_plgvit_s_160k': '83.31 1016.3',
    'upernet_plgvit_b_160k': '124.59 1149.4',
}
NAMES = [Path(name).name for name in config_names() if 'distill' not in name]
UNCOUNTABLE = ['dino_plgvit_t_12e', 'mask2former_plgvit_t_50e']
# Configs that differ from another only in how they train.
SAME_MODEL = {
    'mask_rcnn_plgvit_t_1x': 'mask_rcnn_plgvit_t_3x',
    'mask_rcnn_plgvit_t_ms_1x': 'mask_rcnn_plgvit_t_3x',
    'mask_rcnn_plgvit_s_1x': 'mask_rcnn_plgvit_s_3x',
    'mask_rcnn_plgvit_b_1x': 'mask_rcnn_plgvit_b_3x',
}
CLASSES = {'agar': 5, 'bdd100k': 10}
# Faster R-CNN has a score and four box offsets from 1,024 features. RetinaNet has a 3×3 filter for each of 9 anchors.
PARAMETERS_PER_CLASS = {'faster': 5 * (1024 + 1), 'retinanet': 9 * (256 * 3 * 3 + 1)}


def projection_of_padding(design, height, width):
    """That implementation projects the padded windows and then crops them. This one crops first."""
    macs = 0
    for stage, depth in enumerate(design.depths):
        rows, columns = (math.ceil(side / 2 ** (stage + 2)) for side in (height, width))
        padding = math.ceil(rows / 7) * math.ceil(columns / 7) * 49 - rows * columns
        macs += depth * padding * design.branch_dim(stage) ** 2
    return macs


def build(name):
    """The config's model, without filling its weights, which would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        for fill in ('trunc_normal_', 'kaiming_uniform_'):
            patch.setattr(torch.nn.init, fill, lambda tensor, *args, **kwargs: tensor)
        cfg = load_config(name)
        return build_model(cfg), task_for(cfg).paper_shape


@cache
def counted(name):
    """The cost of each part, and the MACs that the independent implementation spends on padding."""
    model, shape = build(name)
    padding = projection_of_padding(model.backbone.design, *shape) if name in COUNTS else 0
    return count(model, shape), padding


def total_of(name):
    costs, _ = counted(name)
    return costs['total']


@pytest.mark.parametrize('name', [name for name in NAMES if name not in UNCOUNTABLE])
def test_it_runs_and_costs_what_is_known_of_it(name):
    """One test for each config, so that its model is built once, however the tests are spread over processes."""
    costs, padding = counted(name)
    total = costs['total']
    parts = {part: cost for part, cost in costs.items() if part != 'total' and '/' not in part}
    assert sum(cost.parameters for cost in parts.values()) == total.parameters
    assert sum(cost.macs for cost in parts.values()) == total.macs
    only_for_training = {'auxiliary_head', 'feature_head'}
    assert {part for part, cost in parts.items() if cost.macs == 0} <= only_for_training

    if name in COUNTS:
        millions, gmacs = COUNTS[name].split()
        assert f'{total.parameters / 1e6:.2f}' == millions
        assert (total.macs + padding) / 1e9 == pytest.approx(float(gmacs), abs=0.006 if 'in1k' in name else 0.06)

    row = paper_rows().get(name)
    if row and row.parameters:
        assert total.parameters == pytest.approx(row.parameters, rel=0.04)
        if 'pvtv2' not in name:  # see docs/model.md
            assert total.macs == pytest.approx(row.macs, rel=0.09)

    if name in SAME_MODEL:
        assert total == total_of(SAME_MODEL[name])

    coco_name, _, dataset = name.rpartition('_')
    if dataset in CLASSES:
        per_class = PARAMETERS_PER_CLASS[name.partition('_')[0]]
        assert total.parameters == total_of(coco_name).parameters - (80 - CLASSES[dataset]) * per_class


@pytest.mark.parametrize('name', UNCOUNTABLE)
def test_a_model_with_queries_fits_its_backbone_and_is_not_counted(name):
    """test_heads.py trains these two."""
    model, shape = build(name)
    settings = load_config(name).model
    reader = settings.get('neck') or settings.panoptic_head
    with pytest.raises(UserError, match='Cannot count a (DINO|Mask2Former)'):
        count(model, shape)
    feature_maps = model.backbone(torch.empty(1, 3, 64, 64, device='meta'))
    assert [feature_map.shape[1] for feature_map in feature_maps] == list(reader.in_channels)


def test_each_row_of_the_paper_has_a_config():
    assert set(paper_rows()) <= {Path(name).name for name in config_names()}
    rows = [sum(table in row.tables for row in paper_rows().values()) for table in range(1, 7)]
    assert rows == [4, 3, 30, 3, 14, 7]


@pytest.mark.parametrize('name', ['no_plg_sa', 'no_ccf_ffn', 'no_conv_pe', 'swin_config', 'no_rel_pos', 'no_ch_split'])
def test_table_5_fine_tunes_the_backbone_that_it_pretrains(name):
    classifier, detector = load_config(f'plgvit_t_{name}_in1k'), load_config(f'mask_rcnn_plgvit_t_{name}_ms_1x')
    assert {**detector.model.backbone, 'out_indices': (3,)} == classifier.model.backbone
    assert detector.train_cfg.max_epochs == 12
    assert detector.train_dataloader == load_config('mask_rcnn_plgvit_t_3x').train_dataloader
