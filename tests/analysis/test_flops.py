from pathlib import Path

import pytest
import torch

from plgvit_mm.analysis.complexity import count

from ..helpers import narrow, plgvit


def test_parts_add_up_beside_the_papers_figure(capsys):
    assert plgvit('flops', 'mask_rcnn_plgvit_t_3x') == 0
    rows = {}
    for line in capsys.readouterr().out.split('GMACs\n')[-1].splitlines():
        name, *figures = line.rsplit(maxsplit=2)
        rows[name] = figures
    assert rows.pop('reported by the paper') == ['46.3', '250']
    total = float(rows.pop('total')[1])
    assert abs(sum(float(row[1]) for name, row in rows.items() if name[0] != ' ') - total) < 0.03
    assert abs(sum(float(row[1]) for name, row in rows.items() if name[0] == ' ') - float(rows['backbone'][1])) < 0.03


def test_a_changed_model_gets_no_paper_figure(capsys):
    assert plgvit('flops', 'plgvit_t_in1k', '--cfg-options', 'model.backbone.ffn=mlp') == 0
    assert 'paper' not in capsys.readouterr().out


def test_the_count_is_the_same_on_every_path():
    wanted = count(narrow(), (100, 130))['total']
    torch.use_deterministic_algorithms(True)
    for impl in ('auto', 'plain', 'fused'):
        assert count(narrow(with_cp=True, impl=impl), (100, 130))['total'] == wanted


@pytest.mark.slow
def test_figure_5(capsys):
    assert plgvit('flops', 'plgvit_t_in1k', '--plot', 'figure.png') == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[-10:-1]]
    largest = {row[0]: float(row[-1]) for row in rows}
    order = ['ViT-S/16', 'PVTv2-b2', 'PVT-S', 'Twins-SVT-S', 'MPViT-S', 'Swin-T', 'ResNet-50', 'plgvit_t_in1k']
    assert sorted(order, key=largest.get, reverse=True) == order  # as in the paper's caption
    assert Path('figure.png').read_bytes().startswith(b'\x89PNG')
