"""Any timm model that gives feature maps, as a backbone with the same interface as PLG-ViT."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..checkpoints.backbone import backbone_weights
from ..checkpoints.files import read_checkpoint, weights_of
from ..errors import UserError, abridged, needs_extra
from ..log import log_to_console

TIMM_PREFIX = 'timm/'
_STRIDES = (4, 8, 16, 32)
_ADVICE = 'Choose a model with four stages that takes any image size, such as timm/resnet18.a1_in1k.'


@MODELS.register_module()
class TimmFeatureExtractor(BaseModule):
    """A timm model without its classifier.

    Building it downloads nothing, so its checkpoints open with no network. :meth:`init_weights` loads the weights.

    Args:
        model_name: A name that timm knows, such as ``'resnet18.a1_in1k'``.
        out_indices: The stages to return. As for PLG-ViT, the stages 0 to 3 have the strides 4, 8, 16 and 32,
            whichever indices timm gives them.
        init_cfg: ``dict(type='Pretrained', checkpoint=...)``. The checkpoint is ``'timm/'`` followed by
            ``model_name`` for the weights on the Hugging Face Hub, or else a file.

    Attributes:
        out_channels: The number of channels of each feature map that it returns.
        out_strides: The stride of each feature map that it returns.
    """

    is_init: bool

    def __init__(
        self, model_name: str, out_indices: Sequence[int] = (0, 1, 2, 3), init_cfg: dict[str, Any] | None = None
    ) -> None:
        super().__init__(init_cfg)
        if not out_indices or not set(out_indices) <= {0, 1, 2, 3}:
            raise UserError(f'TimmFeatureExtractor: out_indices must be stages from 0 to 3, not {out_indices!r}.')
        _check_name(model_name)
        self.model_name = model_name
        self.out_indices = tuple(sorted(set(out_indices)))
        self.out_strides = tuple(_STRIDES[stage] for stage in self.out_indices)
        self._timm_indices = _timm_indices(model_name, self.out_strides)
        self.model = _create(model_name, out_indices=self._timm_indices)
        self.out_channels = tuple(self.model.feature_info.channels())
        self._channels_last = getattr(self.model, 'output_fmt', None) == 'NHWC'

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Return a ``(B, C, H, W)`` feature map for each of ``out_indices``."""
        feature_maps = self.model(x)
        if self._channels_last:
            return tuple(feature_map.permute(0, 3, 1, 2) for feature_map in feature_maps)
        return tuple(feature_maps)

    def init_weights(self) -> None:
        """Load the weights that ``init_cfg`` names. Without it, timm's random weights stay."""
        if self.is_init or not self.init_cfg:
            return
        if not isinstance(self.init_cfg, Mapping) or 'checkpoint' not in self.init_cfg:
            raise UserError("TimmFeatureExtractor: init_cfg must be dict(type='Pretrained', checkpoint=...).")
        source = str(self.init_cfg['checkpoint'])
        if source == TIMM_PREFIX + self.model_name:
            saved = self._download_weights()
        else:
            saved = backbone_weights(weights_of(read_checkpoint(source), source), self.init_cfg.get('prefix'))
        matched = self.match_weights(saved, source)
        self.load_state_dict(matched, strict=False)
        log_to_console(f'Loaded {len(matched)} backbone tensors from {source}.')
        self.is_init = True

    def match_weights(self, saved: Mapping[str, Tensor], source: str) -> dict[str, Tensor]:
        """Return the saved tensors under this backbone's keys, or raise if any is missing or has another shape.

        Args:
            saved: The weights of such a backbone, or of timm's whole classifier.
            source: The name of their file, for the error message.
        """
        saved = {_unwrapped(key): tensor for key, tensor in saved.items()}
        matched = {}
        unmatched = []
        for key, tensor in self.state_dict().items():
            candidate = saved.get(_unwrapped(key))
            if candidate is not None and candidate.shape == tensor.shape:
                matched[key] = candidate
            elif not key.endswith('num_batches_tracked'):
                unmatched.append(key)
        if unmatched:
            raise UserError(
                f'{source}: the weights do not fit {TIMM_PREFIX}{self.model_name}. '
                f'Missing, or of another shape: {abridged(unmatched)}.'
            )
        return matched

    @torch.no_grad()
    def check_any_image_size(self) -> None:
        """Raise unless the model gives the feature maps that it declares, for an image that is not square."""
        name = TIMM_PREFIX + self.model_name
        height = 96
        width = 160
        try:
            feature_maps = self.eval()(torch.zeros(1, 3, height, width))
        except (AssertionError, RuntimeError, ValueError) as error:
            raise UserError(f'{name}: this model does not take every image size ({error}). {_ADVICE}') from error
        channels = tuple(feature_map.shape[1] for feature_map in feature_maps)
        if channels != self.out_channels or any(feature_map.ndim != 4 for feature_map in feature_maps):
            raise UserError(f'{name}: its outputs are not the feature maps that it declares. {_ADVICE}')

    def _download_weights(self) -> dict[str, Tensor]:
        import timm

        try:
            pretrained = timm.create_model(
                self.model_name, pretrained=True, features_only=True, out_indices=self._timm_indices
            )
        except Exception as error:  # the Hub's client raises errors of many unrelated types
            cause = str(error).partition('\n')[0]
            raise UserError(
                f'{TIMM_PREFIX}{self.model_name}: cannot download its weights from the Hugging Face Hub. Connect to '
                "the network, or fetch the model's model.safetensors on another machine and give it to --pretrained. "
                f'The cause: {cause}'
            ) from error
        return pretrained.state_dict()


def _check_name(model_name: str) -> None:
    """Accept only timm's built-in models. A name such as ``hf-hub:…`` would make timm download while it builds."""
    with needs_extra('timm'):
        import timm

    architecture, _, tag = model_name.partition('.')
    pretrained_names = timm.list_pretrained()
    if architecture in timm.list_models() and (not tag or model_name in pretrained_names):
        return
    similar = [TIMM_PREFIX + name for name in difflib.get_close_matches(model_name, pretrained_names)]
    hint = f'Did you mean {" or ".join(similar)}?' if similar else 'timm.list_pretrained() lists the names.'
    raise UserError(f'{TIMM_PREFIX}{model_name}: timm {timm.__version__} has no model of that name. {hint}')


def _create(model_name: str, **options: Any) -> Any:
    import timm

    try:
        model: nn.Module = timm.create_model(model_name, pretrained=False, features_only=True, **options)
    except (AssertionError, AttributeError, RuntimeError, TypeError) as error:
        raise UserError(f'{TIMM_PREFIX}{model_name}: this model gives no feature maps ({error}). {_ADVICE}') from error
    return model


def _timm_indices(model_name: str, strides: Sequence[int]) -> tuple[int, ...]:
    """Return timm's index of the last feature map at each stride. Only a built model can tell them."""
    features = _create(model_name).feature_info.info
    index_of_stride = {feature['reduction']: index for index, feature in enumerate(features)}
    if not set(strides) <= set(index_of_stride):
        raise UserError(
            f'{TIMM_PREFIX}{model_name}: the heads need feature maps at the strides {list(strides)}, '
            f'but this model has them only at {list(index_of_stride)}. {_ADVICE}'
        )
    return tuple(index_of_stride[stride] for stride in strides)


def _unwrapped(key: str) -> str:
    """Undo the renaming by feature extractors, which nest a model under a prefix or write ``stages_0``."""
    return re.sub(r'^(model\.|body\.)+', '', key).replace('_', '.')
