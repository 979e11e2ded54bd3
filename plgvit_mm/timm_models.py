"""PLG-ViT as a timm model: ``timm.create_model('plgvit_nano', pretrained=True, features_only=True)``.

This module is imported together with timm. It imports the backbone, and so MMEngine, only when a model is created.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from timm.layers import ClassifierHead
from timm.models import FeatureInfo, build_model_with_cfg, generate_default_cfgs, register_model
from torch import Tensor, nn

from .shipped import find_weights
from .zoo import SIZES, weights_for

_FIRST_CONV = 'stem.conv'


class _TimmBackbone(nn.Module):
    """Holds a :class:`PLGViT`, and describes its stages in timm's ``feature_info``."""

    def __init__(self, arch: str, in_chans: int, out_indices: Sequence[int], **backbone_options: Any) -> None:
        from .models import PLGViT

        super().__init__()
        self.backbone = PLGViT(arch, in_channels=in_chans, out_indices=out_indices, **backbone_options)
        stages = []
        for index in range(len(self.backbone.stages)):
            channels = self.backbone.design.dim(index)
            stages.append(dict(num_chs=channels, reduction=4 * 2**index, module=f'backbone.stages.{index}'))
        self.feature_info = FeatureInfo(stages, self.backbone.out_indices)


class Features(_TimmBackbone):
    """The model for ``features_only=True``. It returns a list of feature maps, which ``feature_info`` describes."""

    def __init__(
        self, arch: str, in_chans: int = 3, out_indices: Sequence[int] = (0, 1, 2, 3), **backbone_options: Any
    ) -> None:
        super().__init__(arch, in_chans, out_indices, **backbone_options)

    def forward(self, x: Tensor) -> list[Tensor]:
        return list(self.backbone(x))


class Classifier(_TimmBackbone):
    """The backbone with timm's classification head. The shipped weights have no head, so it starts at random."""

    def __init__(
        self,
        arch: str,
        in_chans: int = 3,
        num_classes: int = 1000,
        global_pool: str = 'avg',
        drop_rate: float = 0.0,
        **backbone_options: Any,
    ) -> None:
        super().__init__(arch, in_chans, out_indices=(3,), **backbone_options)
        self.num_classes = num_classes
        self.num_features = self.backbone.out_channels[-1]
        self.head_hidden_size = self.num_features
        self.head = ClassifierHead(self.num_features, num_classes, global_pool, drop_rate)

    def get_classifier(self) -> nn.Module:
        """Return the last linear layer."""
        return self.head.fc

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        """Replace the last linear layer by a new one, and optionally change the pooling."""
        self.num_classes = num_classes
        self.head.reset(num_classes, global_pool)

    def forward_features(self, x: Tensor) -> Tensor:
        """Return the feature map of the last stage."""
        return self.backbone(x)[-1]

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        """Turn that feature map into logits, or with ``pre_logits`` into the pooled features."""
        return self.head(x, pre_logits)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


def checkpoint_filter_fn(state_dict: Mapping[str, Tensor], model: Any) -> dict[str, Tensor]:
    """Turn the weights of a bare backbone, or of a whole model, into a state dict for ``model``.

    A head that is missing or has another size keeps its initial values, and so does a missing output norm.

    Raises:
        UserError: If the weights do not fit the backbone.
    """
    from .checkpoints.backbone import backbone_weights, compare

    saved = backbone_weights(state_dict)
    source = model.pretrained_cfg.get('file') or model.pretrained_cfg['architecture']
    weights = model.state_dict()

    # timm adapts the first convolution to in_chans after this function, so its shape is not checked here.
    first_conv = f'{_FIRST_CONV}.weight'
    to_check = dict(saved)
    if first_conv in saved and model.backbone.in_channels != 3:
        to_check[first_conv] = weights.get(f'backbone.{first_conv}', saved[first_conv])
    for key in compare(model.backbone, to_check, str(source)):
        weights[f'backbone.{key}'] = saved[key].float()  # the shipped weights are float16

    for key in ('head.fc.weight', 'head.fc.bias'):
        if key in state_dict and key in weights and state_dict[key].shape == weights[key].shape:
            weights[key] = state_dict[key]
    return weights


def _create_plgvit(arch: str, pretrained: bool, features_only: bool = False, **kwargs: Any) -> nn.Module:
    # timm prefers a file to any other source, so the shipped file would hide a URL that the user gives.
    overlay = dict(kwargs.pop('pretrained_cfg_overlay', None) or {})
    if overlay.get('url') or overlay.get('hf_hub_id'):
        overlay.setdefault('file', None)

    model_class: type[nn.Module] = Classifier
    unused_arguments: tuple[str, ...] = ('out_indices',)
    if features_only:
        model_class = Features
        unused_arguments = ('num_classes', 'global_pool', 'drop_rate')

    return build_model_with_cfg(
        model_class,
        f'plgvit_{arch}',
        pretrained,
        pretrained_cfg_overlay=overlay,
        pretrained_filter_fn=checkpoint_filter_fn,
        kwargs_filter=unused_arguments,  # type: ignore[arg-type]  # timm annotates a tuple of one name
        arch=arch,
        **kwargs,
    )


def _cfg(**overrides: Any) -> dict[str, Any]:
    return dict(
        input_size=(3, 224, 224),
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
        interpolation='bilinear',
        num_classes=1000,
        first_conv=f'backbone.{_FIRST_CONV}',
        classifier='head.fc',
        **overrides,
    )


def _cfg_of(size: str) -> dict[str, Any]:
    weights = weights_for(size)
    if weights is None:
        return _cfg()
    return _cfg(file=str(find_weights(weights)))


def _register(size: str) -> None:
    """Register one size. timm takes the model's name from the name of the function."""

    def create(pretrained: bool = False, **kwargs: Any) -> nn.Module:
        return _create_plgvit(size, pretrained, **kwargs)

    create.__name__ = f'plgvit_{size}'
    register_model(create)


# timm looks for this name in the module of each model that it registers.
default_cfgs = generate_default_cfgs({f'plgvit_{size}': _cfg_of(size) for size in SIZES})

for _size in SIZES:
    _register(_size)
