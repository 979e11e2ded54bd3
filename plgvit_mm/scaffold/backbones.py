"""The settings of a config that depend on its backbone: writing them, and changing them in a loaded config."""

from collections.abc import Mapping

from mmengine.config import Config

from ..engine.config import pretrained_cfg
from ..errors import UserError
from ..models.timm_backbone import TIMM_PREFIX
from ..tasks import BY_NAME, TASK_OF
from ..tasks.base import Settings
from .schedule import backbone_lr_mult, learning_rate
from .start import DEFAULT_SIZE, Start, choose_start, prefer_whole_model

HEAD_CHANNELS = dict(nano=64, tiny=128, small=192, base=256)
# The stages that a model reads, if not all four.
_STAGES = dict(gfl=(1, 2, 3), retinanet=(1, 2, 3), classifier=(3,))
# The values of `init --model`, by the type of the model, or of a segmenter's head.
_MODEL_OF_TYPE = dict(
    GFL='gfl',
    FasterRCNN='faster_rcnn',
    RetinaNet='retinanet',
    MaskRCNN='mask_rcnn',
    FPNHead='semantic_fpn',
    UPerHead='upernet',
    ImageClassifier='classifier',
)


def backbone_settings(start: Start, model: str) -> Settings:
    """Return the keys that ``init`` writes for a backbone: its own, its weights, and the channels of the heads."""
    backbone = _backbone(start, model)
    channels = BY_NAME[TASK_OF[model]].channels(model, list(start.channels), HEAD_CHANNELS[start.size])
    if start.is_timm:
        settings: Settings = dict(model=dict(backbone=dict(_delete_=True, **backbone), **channels))
        return merged(settings, _normalisation(start, model))
    del backbone['type']  # these two are inherited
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
    start = prefer_whole_model(choose_start(name), model)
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
    task = BY_NAME[TASK_OF[model]]
    old_channels = task.channels(model, [0, 0, 0, 0], HEAD_CHANNELS[old_size])
    new_channels = task.channels(model, list(start.channels), HEAD_CHANNELS[start.size])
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
        drop_path_rate = 0.0 if start.backbone == 'nano' else 0.1
        backbone = dict(type='PLGViT', arch=start.backbone, drop_path_rate=drop_path_rate)
    if model in _STAGES:
        backbone['out_indices'] = _STAGES[model]
    if start.weights and not start.whole_model:
        backbone['init_cfg'] = dict(type='Pretrained', checkpoint=start.weights)
    return backbone


def _normalisation(start: Start, model: str) -> Settings:
    settings = dict(data_preprocessor=dict(mean=list(start.mean), std=list(start.std)))
    if model == 'classifier':  # MMPreTrain keeps the preprocessor outside the model
        return settings
    return dict(model=settings)


def _differences(old: Settings, new: Settings) -> Settings:
    """Return the part of ``new`` that differs from ``old``. Both have the same keys."""
    changes = {}
    for key, value in new.items():
        if value == old[key]:
            continue
        changes[key] = _differences(old[key], value) if isinstance(value, dict) else value
    return changes


def _model_of(cfg: Config) -> str:
    """Return the value of ``init --model`` that wrote a config."""
    decode_head = cfg.model.get('decode_head')
    part = decode_head if isinstance(decode_head, Mapping) else cfg.model
    kind = str(part.get('type')).rpartition('.')[2]
    if kind not in _MODEL_OF_TYPE:
        raise UserError(
            f'{cfg.filename}: the backbone can be changed only in the models that `plgvit init` writes, not in {kind}.'
        )
    return _MODEL_OF_TYPE[kind]


def _size_of(cfg: Config) -> str:
    """Return the size whose recipe a config follows."""
    arch = cfg.model.backbone.get('arch')
    if isinstance(arch, str) and arch in HEAD_CHANNELS:
        return arch
    return DEFAULT_SIZE
