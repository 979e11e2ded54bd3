"""The measure of error that `plgvit verify` and the trials of the GPU kernels use."""

import math

import pytest
import torch

from plgvit_mm import PLGViT
from plgvit_mm.analysis.speed import agreement


def test_the_distance_is_the_largest_relative_error():
    expected = [torch.tensor([3.0, 4.0]), torch.tensor([100.0])]
    actual = [torch.tensor([3.0, 4.5]), torch.tensor([101.0])]
    assert agreement.distance(actual, expected) == pytest.approx(0.1)


@pytest.mark.parametrize('value, passes', [(0.0, True), (1e-9, False), (math.nan, False), (math.inf, False)])
def test_only_zeros_agree_with_zeros(value, passes):
    error = agreement.distance([torch.ones(2), torch.full((2,), value)], [torch.ones(2), torch.zeros(2)])
    assert agreement.Check('zeros', error, limit=5e-3).passed == passes


def results_with_stochastic_depth(impl):
    torch.manual_seed(0)
    model = PLGViT(dict(embed_dims=16, depths=(1, 1, 3, 1), head_dim=8), impl=impl, drop_path_rate=0.9)
    return agreement.results(model, torch.randn(2, 3, 64, 96))


def test_paths_agree_when_a_block_is_dropped_for_every_image():
    expected = results_with_stochastic_depth('plain')
    assert any(not tensor.any() for tensor in expected)
    assert agreement.distance(results_with_stochastic_depth('lean'), expected) < 5e-3
