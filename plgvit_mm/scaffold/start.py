"""Chooses the backbone and the starting weights of a config."""

from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from .. import zoo
from ..checkpoints.backbone import backbone_weights, compare
from ..checkpoints.files import read_checkpoint, weights_of
from ..errors import UserError
from ..models import PLGViT, TimmFeatureExtractor
from ..models.timm_backbone import TIMM_PREFIX
from ..shipped import is_shipped_weights

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


@dataclass(frozen=True)
class Start:
    """A backbone, and the weights that training starts from.

    Attributes:
        backbone: One of PLG-ViT's sizes, or ``timm/NAME``.
        channels: The number of channels at the strides 4, 8, 16 and 32.
        weights: The starting weights, or ``None`` for random ones.
        description: The words that ``init`` prints about those weights.
        mean: The RGB mean that the backbone expects, from 0 to 255.
        std: The RGB standard deviation that the backbone expects.
        whole_model: Whether the weights include the neck and the head.
    """

    backbone: str
    channels: tuple[int, ...]
    weights: str | None
    description: str
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    whole_model: bool = False

    @property
    def is_timm(self) -> bool:
        """Whether the backbone is one of timm's."""
        return self.backbone.startswith(TIMM_PREFIX)

    @property
    def size(self) -> str:
        """The size of PLG-ViT whose recipe this follows. A timm model gets the default one, to compare fairly."""
        return zoo.DEFAULT_SIZE if self.is_timm else self.backbone


def choose_start(backbone: str | None, pretrained: str | None = None, scratch: bool = False) -> Start:
    """Check a backbone and choose its starting weights.

    Args:
        backbone: One of PLG-ViT's sizes, or ``timm/NAME``. By default, the size of ``pretrained`` or the zoo's.
        pretrained: The user's weights for the backbone.
        scratch: Start from random weights.
    """
    if backbone and backbone.startswith(TIMM_PREFIX):
        return _timm_start(backbone, pretrained, scratch)
    if backbone is not None and backbone not in zoo.SIZES:
        raise UserError(
            f'{backbone!r} is not a backbone. Give one of {", ".join(zoo.SIZES)}, '
            'or a timm model as in timm/resnet18.a1_in1k.'
        )
    return _plgvit_start(backbone, pretrained, scratch)


def start_for_model(start: Start, model: str) -> Start:
    """Replace a backbone's default weights by those that suit ``model`` better, if the package has any."""
    weights = zoo.weights_for(start.backbone, model)
    if weights:
        description = f'{weights}, a trained model that comes with the package'
        return replace(start, weights=weights, description=description, whole_model=True)

    weights = zoo.backbone_weights_for_task(start.backbone, zoo.MODELS[model].task)
    if weights:
        description = f'the backbone of {weights}, which comes with the package'
        return replace(start, weights=weights, description=description)
    return start


def _plgvit_start(size: str | None, pretrained: str | None, scratch: bool) -> Start:
    if pretrained:
        saved_size = _size_of(pretrained)
        if size not in (None, saved_size):
            raise UserError(f'{pretrained}: these weights are for --size {saved_size}, not {size}.')
        weights = _absolute(pretrained)
        return Start(saved_size, _stage_channels(saved_size), weights, f'{weights}, for the backbone')

    size = size or zoo.DEFAULT_SIZE
    channels = _stage_channels(size)
    if scratch:
        return Start(size, channels, None, 'random')
    shipped_weights = zoo.weights_for(size)
    if shipped_weights:
        description = f'{shipped_weights}, a pretrained backbone that comes with the package'
        return Start(size, channels, shipped_weights, description)
    better_sizes = ' or '.join(zoo.sizes_with_weights())
    description = f'random, as the package has none for {size}. On a small dataset, try --backbone {better_sizes} first'
    return Start(size, channels, None, description)


def _stage_channels(size: str) -> tuple[int, ...]:
    return tuple(zoo.SIZES[size].embed_dims * 2**stage for stage in range(4))


def _timm_start(name: str, pretrained: str | None, scratch: bool) -> Start:
    backbone = TimmFeatureExtractor(name.removeprefix(TIMM_PREFIX))
    backbone.check_any_image_size()
    timm_cfg = backbone.model.pretrained_cfg
    has_weights = bool(timm_cfg.get('hf_hub_id') or timm_cfg.get('url'))
    if has_weights and '.' not in name and timm_cfg.get('tag'):
        name = f'{name}.{timm_cfg["tag"]}'  # a later timm could default to other weights and another normalisation

    weights = None
    if pretrained:
        backbone.match_weights(_read_backbone_weights(pretrained), pretrained)
        weights = _absolute(pretrained)
        description = f'{weights}, for the backbone'
    elif scratch:
        description = 'random'
    elif has_weights:
        weights = name
        description = "the backbone's own, which the first training run downloads from the Hugging Face Hub"
    else:
        raise UserError(f'{name}: timm has no weights for this model. Give --pretrained FILE, or --scratch.')
    mean = tuple(round(255 * float(value), 3) for value in timm_cfg['mean'])
    std = tuple(round(255 * float(value), 3) for value in timm_cfg['std'])
    return Start(name, backbone.out_channels, weights, description, mean, std)


def _read_backbone_weights(source: str) -> dict[str, Tensor]:
    state_dict = weights_of(read_checkpoint(source), source)
    return backbone_weights(state_dict)


def _size_of(source: str) -> str:
    """Return the size of PLG-ViT that a file of weights fits."""
    saved = _read_backbone_weights(source)
    stem_channels = len(saved.get('stem.conv.weight', ()))
    mismatch = UserError(
        f'{source}: these are not the weights of a PLG-ViT of one of the sizes {", ".join(zoo.SIZES)}. '
        'For the weights of a timm model, also give --backbone timm/NAME.'
    )
    for name, size in zoo.SIZES.items():
        if size.embed_dims != stem_channels:
            continue
        try:
            compare(PLGViT(name), saved, source)
        except UserError as error:  # another size may have the same width
            mismatch = error
        else:
            return name
    raise mismatch


def _absolute(source: str) -> str:
    """Make a file's path absolute, so that the config works from any folder."""
    if '://' in source or is_shipped_weights(source):
        return source
    return str(Path(source).expanduser().absolute())
