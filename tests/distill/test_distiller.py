import pytest
import torch
from mmengine.registry import MODELS

from plgvit_mm import UserError
from plgvit_mm.config.loading import load_config
from plgvit_mm.distill import FeatureDistiller
from plgvit_mm.distill.loss import cosine_loss, standardise, update_moments
from plgvit_mm.distill.teacher import Teacher

from ..helpers import NARROW


def distiller(teacher, head_type='conv'):
    options = {'model.teacher.name': str(teacher), 'model.backbone.arch': dict(NARROW, _delete_=True)}
    options['model.head_type'] = head_type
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


@pytest.mark.parametrize('name, head_type', [('vit', 'conv'), ('cnn', 'conv'), ('vit', 'linear')])
def test_every_weight_of_the_student_learns_and_none_of_the_teacher(teachers, name, head_type):
    model = distiller(teachers / name, head_type).train()
    sum(model(torch.randn(2, 3, 96, 96), mode='loss').values()).backward()
    assert [key for key, weight in model.named_parameters() if weight.grad is None or not weight.grad.any()] == []
    assert {key.split('.')[0] for key in model.state_dict()} - {'moments', 'count'} == {'backbone', 'heads'}
    assert not model.teacher.model.training
    assert all(p.grad is None for p in model.teacher.model.parameters())


def test_the_loss_is_not_met_by_predicting_the_mean():
    features = torch.randn(4, 8, 6, 6) + 50 * torch.randn(8, 1, 1)
    mean = features.mean((0, 2, 3), keepdim=True)
    moments = torch.zeros(2, 8)
    update_moments(moments, torch.zeros(()), features, min_momentum=0.01)
    target = standardise(features, moments)
    assert cosine_loss(mean.expand_as(features), target).item() == pytest.approx(1, abs=0.1)
    assert cosine_loss(features - mean, target).item() == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    'arguments, message',
    [
        (dict(head_type='mlp', channels=(8, 8, 8)), "'conv' or 'linear'"),
        (dict(head_type='linear'), 'either model.teacher or'),
        (dict(channels=(8, 8, 8)), "must be 'linear'"),
        (dict(head_type='linear', channels=(8, 8, 8), loss_weights=(1, 1)), 'needs 3 values'),
    ],
)
def test_arguments_that_do_not_fit_together_are_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        FeatureDistiller(dict(type='PLGViT', arch=NARROW), **arguments)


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
