"""Choosing the backbone and the starting weights of a config."""

from dataclasses import dataclass, replace
from pathlib import Path

from .. import zoo
from ..checkpoints.backbone import backbone_weights, compare
from ..checkpoints.files import read_checkpoint, weights_of
from ..errors import UserError
from ..models import PLGViT, TimmFeatureExtractor
from ..models.arch import ARCHS
from ..models.timm_backbone import TIMM_PREFIX
from ..shipped import is_shipped_weights

DEFAULT_SIZE = 'nano'
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


@dataclass(frozen=True)
class Start:
    """A backbone, and the weights that training starts from.

    Attributes:
        backbone: One of PLG-ViT's sizes, or ``timm/NAME``.
        channels: The number of channels at the strides 4, 8, 16 and 32.
        weights: The starting weights, or ``None`` for random ones.
        reason: The words that ``init`` prints about those weights.
        mean: The RGB mean that the backbone expects, from 0 to 255.
        std: The RGB standard deviation that the backbone expects.
        whole_model: Whether the weights include the neck and the head.
    """

    backbone: str
    channels: tuple[int, ...]
    weights: str | None
    reason: str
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
        return DEFAULT_SIZE if self.is_timm else self.backbone


def choose_start(backbone: str | None, pretrained: str | None = None, scratch: bool = False) -> Start:
    """Check a backbone and choose its starting weights.

    Args:
        backbone: One of PLG-ViT's sizes, or ``timm/NAME``. The default is the size of ``pretrained``, or Nano.
        pretrained: The user's weights for the backbone.
        scratch: Start from random weights.
    """
    if pretrained and scratch:
        raise UserError('Give either --pretrained or --scratch, not both.')
    if backbone and backbone.startswith(TIMM_PREFIX):
        return _timm_start(backbone, pretrained, scratch)
    if backbone is not None and backbone not in ARCHS:
        raise UserError(
            f'{backbone!r} is not a backbone. Give one of {", ".join(ARCHS)}, '
            'or a timm model as in timm/resnet18.a1_in1k.'
        )
    return _plgvit_start(backbone, pretrained, scratch)


def prefer_whole_model(start: Start, model: str) -> Start:
    """Replace a backbone's default weights by those of the whole ``model``, if the package has them."""
    weights = zoo.weights_for(start.backbone, model)
    if weights is None:
        return start
    reason = f'from {weights} in the package, with its neck and head'
    return replace(start, weights=weights, reason=reason, whole_model=True)


def _plgvit_start(size: str | None, pretrained: str | None, scratch: bool) -> Start:
    weights = None
    if pretrained:
        saved_size = _size_of(pretrained)
        if size not in (None, saved_size):
            raise UserError(f'{pretrained}: these weights are for --size {saved_size}, not {size}.')
        size = saved_size
        weights = _from_any_folder(pretrained)
        reason = f'from {weights}, which is of that size'
    elif scratch:
        size = size or DEFAULT_SIZE
        reason = 'from scratch, as asked'
    else:
        size = size or DEFAULT_SIZE
        weights = zoo.weights_for(size)
        if weights:
            reason = 'from the weights in the package: no other size has any, and on a small set they count for most'
        else:
            reason = 'from scratch, since only nano comes with weights. On a small set, try --size nano first'
    channels = tuple(ARCHS[size]['embed_dims'] * 2**stage for stage in range(4))
    return Start(size, channels, weights, reason)


def _timm_start(name: str, pretrained: str | None, scratch: bool) -> Start:
    backbone = TimmFeatureExtractor(name.removeprefix(TIMM_PREFIX))
    backbone.check_any_image_size()
    description = backbone.model.pretrained_cfg
    has_weights = bool(description.get('hf_hub_id') or description.get('url'))
    if has_weights and '.' not in name and description.get('tag'):
        name = f'{name}.{description["tag"]}'  # a later timm could default to other weights and another normalisation

    weights = None
    if pretrained:
        backbone.match_weights(backbone_weights(weights_of(read_checkpoint(pretrained), pretrained)), pretrained)
        weights = _from_any_folder(pretrained)
        reason = f'from {weights}'
    elif scratch:
        reason = 'from scratch, as asked'
    elif has_weights:
        weights = name
        reason = 'from its weights on the Hugging Face Hub, which the first training run downloads'
    else:
        raise UserError(f'{name}: timm has no weights for this model. Give --pretrained FILE, or --scratch.')
    mean = tuple(round(255 * float(value), 3) for value in description['mean'])
    std = tuple(round(255 * float(value), 3) for value in description['std'])
    return Start(name, backbone.out_channels, weights, reason, mean, std)


def _size_of(source: str) -> str:
    """Return the size of PLG-ViT that a file of weights fits."""
    saved = backbone_weights(weights_of(read_checkpoint(source), source))
    channels = len(saved.get('stem.conv.weight', ()))
    for size, arch in ARCHS.items():
        if arch['embed_dims'] == channels:
            compare(PLGViT(size), saved, source)
            return size
    raise UserError(
        f'{source}: these are not the weights of a PLG-ViT of one of the sizes {", ".join(ARCHS)}. '
        'For the weights of a timm model, also give --backbone timm/NAME.'
    )


def _from_any_folder(source: str) -> str:
    """Make a file's path absolute, so that the config works from any folder."""
    if '://' in source or is_shipped_weights(source):
        return source
    return str(Path(source).expanduser().absolute())
