import pytest
import torch
import torch.nn.functional as F
from mmseg.models.losses import LovaszLoss
from torch.testing import assert_close

from plgvit_mm.engine.rare_class_loss import RareClassLoss


def batch():
    labels = torch.multinomial(torch.tensor([20.0, 3, 1, 0, 4]), 2 * 9 * 13, True).view(2, 9, 13)
    return torch.randn(2, 4, 9, 13, requires_grad=True), labels.masked_fill(labels == 4, 255)


@pytest.mark.parametrize('balance, stride', [(0, 1), (0.5, 2), (1, 3)])
def test_it_is_weighted_cross_entropy_plus_lovasz(balance, stride):
    logits, labels = batch()
    weights = torch.tensor([max(int((labels == label).sum()), 1) ** -float(balance) for label in range(4)])
    grid = logits[..., ::stride, ::stride], labels[..., ::stride, ::stride].contiguous()
    wanted = F.cross_entropy(logits, labels, weights, ignore_index=255) + LovaszLoss(reduction='none')(*grid)
    loss = RareClassLoss(balance, stride)(logits, labels)
    assert_close(loss, wanted)
    assert_close(torch.autograd.grad(loss, logits), torch.autograd.grad(wanted, logits))


def test_a_pixel_sampler_can_leave_pixels_out():
    logits, labels = batch()
    kept = torch.ones(labels.shape)
    kept[:, 1] = 0  # a row that Lovász's term skips too
    [gradient] = torch.autograd.grad(RareClassLoss()(logits, labels, weight=kept), logits)
    assert not gradient[:, :, 1].any()
    assert gradient[:, :, 3].any()


def test_a_batch_with_no_labelled_pixel_teaches_nothing():
    logits, labels = batch()
    loss = RareClassLoss()(logits, torch.full_like(labels, 255))
    assert loss.item() == 0
    assert not torch.autograd.grad(loss, logits)[0].any()
