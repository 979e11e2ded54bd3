"""Writes the config keys that depend on the backbone, and changes them in a loaded config."""

from collections.abc import Mapping

from mmengine.config import Config

from .. import zoo
from ..config.loading import pretrained_cfg
from ..errors import UserError
from ..models.timm_backbone import TIMM_PREFIX
from ..tasks.base import Settings
from .plan import task_of_model
from .schedule import backbone_lr_mult, learning_rate
from .start import Start, choose_start, start_for_model


def backbone_settings(start: Start, model: str) -> Settings:
    """Return the keys that ``init`` writes for the backbone, its weights, and the channels of the neck and heads."""
    backbone = _backbone(start, model)
    channels = _head_channels(model, start.channels, start.size)
    if start.is_timm:
        settings: Settings = dict(model=dict(backbone=dict(_delete_=True, **backbone), **channels))
        return merged(settings, _normalisation(start, model))
    del backbone['type']  # the base config has the type and the out_indices
    backbone.pop('out_indices', None)
    return dict(model=dict(backbone=backbone, **channels))


def with_backbone(cfg: Config, name: str) -> None:
    """Change a config of ``plgvit init`` to another backbone, as ``init --backbone`` would have written it.

    This sets the backbone, the channels of the neck and the heads, the normalisation, the starting weights and the
    learning rates. The data, the image size, the batch and the schedule stay, so that runs can be compared. A learning
    rate that the user edited keeps its ratio to the default.

    Args:
        cfg: The loaded config, which is changed in place.
        name: One of PLG-ViT's sizes, or ``timm/NAME``.
    """
    model = _model_of(cfg)
    start = start_for_model(choose_start(name), model)
    old_size = _size_of(cfg)
    was_pretrained = bool(pretrained_cfg(cfg) or cfg.get('load_from'))

    backbone = _backbone(start, model)
    if cfg.model.backbone.get('type') == backbone['type']:  # options such as with_cp still apply
        cfg.model.backbone.pop('init_cfg', None)
        backbone = {**cfg.model.backbone, **backbone}
    cfg.model.backbone = backbone
    cfg.load_from = start.weights if start.whole_model else None
    cfg.merge_from_dict(_normalisation(start, model))

    # Only the keys that depend on what changes are set, so that heads which the user resized stay as they are.
    # The old backbone's channels are given as zeros, so that every key that holds them counts as changed.
    old_channels = _head_channels(model, (0, 0, 0, 0), old_size)
    new_channels = _head_channels(model, start.channels, start.size)
    cfg.merge_from_dict(dict(model=_differences(old_channels, new_channels)))

    optimizer = cfg.optim_wrapper.optimizer
    ratio = learning_rate(model, start.size) / learning_rate(model, old_size)
    optimizer.lr = round(optimizer.lr * ratio, 12)
    is_pretrained = start.weights is not None
    if is_pretrained != was_pretrained:
        cfg.merge_from_dict({'optim_wrapper.paramwise_cfg.backbone_lr_mult': backbone_lr_mult(is_pretrained)})


def merged(first: Settings, second: Settings) -> Settings:
    """Return the keys of both settings, merging the dicts that both have."""
    result = dict(first)
    for key, value in second.items():
        if isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


def _backbone(start: Start, model: str) -> Settings:
    """Return the whole of ``model.backbone``."""
    backbone: Settings
    if start.is_timm:
        backbone = dict(type='TimmFeatureExtractor', model_name=start.backbone.removeprefix(TIMM_PREFIX))
    else:
        drop_path_rate = 0.0 if zoo.SIZES[start.size].lightweight else 0.1
        backbone = dict(type='PLGViT', arch=start.backbone, drop_path_rate=drop_path_rate)
    out_indices = zoo.MODELS[model].out_indices
    if out_indices is not None:
        backbone['out_indices'] = out_indices
    if start.weights and not start.whole_model:
        backbone['init_cfg'] = dict(type='Pretrained', checkpoint=start.weights)
    return backbone


def _head_channels(model: str, backbone_channels: tuple[int, ...], size: str) -> Settings:
    """Return the keys of ``model`` that give the channels of the neck and the heads."""
    return task_of_model(model).channels(model, list(backbone_channels), zoo.SIZES[size].head_channels)


def _normalisation(start: Start, model: str) -> Settings:
    settings = dict(data_preprocessor=dict(mean=list(start.mean), std=list(start.std)))
    if task_of_model(model).scope == 'mmpretrain':  # MMPreTrain keeps the preprocessor outside the model
        return settings
    return dict(model=settings)


def _differences(old: Settings, new: Settings) -> Settings:
    """Return the part of ``new`` that differs from ``old``. Both have the same keys."""
    changes = {}
    for key, value in new.items():
        if value == old[key]:
            continue
        if isinstance(value, dict):
            changes[key] = _differences(old[key], value)
        else:
            changes[key] = value
    return changes


def _model_of(cfg: Config) -> str:
    """Return the value of ``init --model`` that wrote a config."""
    decode_head = cfg.model.get('decode_head')
    part = decode_head if isinstance(decode_head, Mapping) else cfg.model
    class_name = str(part.get('type')).rpartition('.')[2]
    for model, recipe in zoo.MODELS.items():
        if recipe.class_name == class_name:
            return model
    raise UserError(
        f'{cfg.filename}: the backbone can be changed only in the models that `plgvit init` writes, '
        f'not in {class_name}.'
    )


def _size_of(cfg: Config) -> str:
    """Return the size whose recipe a config follows."""
    arch = cfg.model.backbone.get('arch')
    if isinstance(arch, str) and arch in zoo.SIZES:
        return arch
    return zoo.DEFAULT_SIZE
