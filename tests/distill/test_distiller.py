import pytest
import torch
from mmengine.registry import MODELS

from plgvit_mm.distill.distiller import Head
from plgvit_mm.distill.teacher import Teacher
from plgvit_mm.engine.config import load_config

from ..helpers import NARROW


def distiller(teacher):
    options = {'model.teacher.name': str(teacher), 'model.backbone.arch': dict(NARROW, _delete_=True)}
    return MODELS.build(dict(load_config('distill_plgvit_t', options).model, _scope_='mmpretrain'))


@pytest.mark.parametrize('name, skipped', [('vit', 1), ('registers', 5)])
def test_a_vits_patch_tokens_keep_their_places(teachers, name, skipped):
    teacher, images = Teacher(str(teachers / name)), torch.rand(2, 3, 32, 48)
    seen = []
    teacher.model.register_forward_hook(lambda module, args, output: seen.append(output))
    maps = teacher(images)
    assert [item.shape for item in maps] == [(2, 24, 2, 3)] * 4
    assert torch.equal(maps[3][:, :, 1, 1], seen[0].last_hidden_state[:, skipped + 4])
    assert torch.equal(maps[1][:, :, 0, 2], seen[0].hidden_states[2][:, skipped + 2])


def test_the_teacher_sees_rgb_with_its_own_normalisation(teachers):
    model, seen = distiller(teachers / 'cnn'), []
    model.teacher.model.register_forward_pre_hook(lambda module, args, kwargs: seen.append(kwargs), with_kwargs=True)
    blue = torch.tensor([255, 0, 0], dtype=torch.uint8).view(1, 3, 1, 1).expand(2, 3, 64, 64)
    model(**model.data_preprocessor(dict(inputs=blue)), mode='loss')
    torch.testing.assert_close(seen[0]['pixel_values'][0, :, 5, 5], torch.tensor([-0.4, -0.8, 0.8]))
    assert model.teacher.channels == [8, 16, 24, 32]


@pytest.mark.parametrize('name', ['vit', 'cnn'])
def test_every_weight_of_the_student_learns_and_none_of_the_teacher(teachers, name):
    model = distiller(teachers / name).train()
    sum(model(torch.randn(2, 3, 96, 96), mode='loss').values()).backward()
    assert [key for key, weight in model.named_parameters() if weight.grad is None or not weight.grad.any()] == []
    assert {key.split('.')[0] for key in model.state_dict()} == {'backbone', 'heads'}
    assert not model.teacher.model.training and all(p.grad is None for p in model.teacher.model.parameters())


def test_the_loss_is_not_met_by_predicting_the_mean():
    target, head = torch.randn(4, 8, 6, 6) + 50 * torch.randn(8, 1, 1), Head(8, 8)
    head.project = torch.nn.Identity()
    mean = target.mean((0, 2, 3), keepdim=True)
    assert head([mean.expand_as(target)], target).item() == pytest.approx(1, abs=0.1)
    assert head([target - mean], target).item() == pytest.approx(0, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    'name, channels, rows',
    [('facebook/dinov2-small', [384] * 4, [6] * 4), ('timm/resnet50.a1_in1k', [256, 512, 1024, 2048], [24, 12, 6, 3])],
)
def test_the_public_teachers_tell_two_regions_apart(name, channels, rows):
    pytest.importorskip('transformers')
    teacher, image = Teacher(name), torch.rand(1, 3, 96, 192)
    image[..., 96:] = 0.5
    maps = teacher(image)
    assert teacher.channels == channels and [item.shape[2] for item in maps] == rows
    assert len(teacher.revision) == 40
    features = torch.nn.functional.normalize(maps[2][0], dim=0)
    assert features[:, 2, 1] @ features[:, 3, 3] > features[:, 2, 1] @ features[:, 3, 9]
