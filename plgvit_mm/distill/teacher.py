"""The teacher: a frozen vision model from Hugging Face, which turns images into four feature maps."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.device import get_device
from torch import Tensor

from ..errors import UserError, needs_extra
from ..ops.precision import has_fast_bfloat16

STRIDE = 16  # The stride of a ViT teacher's feature maps, and of the stacked features of any teacher.
_STACKED_MAPS = (0, 1, 3)  # The indices of the feature maps that the linear heads predict.


def check_image_size(side: int) -> None:
    """Refuse an image size at which the student's last stage would not line up with the stacked features."""
    if side % (2 * STRIDE):
        raise UserError(
            f'With a cache, images in memory or linear heads, the image size must be a multiple of {2 * STRIDE}, '
            f'not {side}.'
        )


def _load(name: str) -> tuple[Any, Any, str | None]:
    """Return the frozen model, its image processor, and its revision on the hub."""
    with needs_extra('distill'):
        import timm  # noqa: F401  # transformers needs it for the `timm/` models, but its own message is less clear
        import transformers

    folder = Path(name).expanduser()
    is_local = folder.is_dir()
    source = str(folder) if is_local else name
    try:
        model, loading_info = transformers.AutoModel.from_pretrained(
            source, trust_remote_code=False, output_loading_info=True
        )
        processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except Exception as error:
        reason = str(error).partition('\n')[0]
        raise UserError(
            f'Cannot load the teacher {name}. It must be an image model on Hugging Face, or a folder with its '
            f'config.json, weights and preprocessing settings. transformers says: {reason}'
        ) from error

    # transformers fills missing weights with random values. Only a pooler may be missing, since it is never used.
    missing = sorted(key for key in loading_info['missing_keys'] if 'pooler' not in key)
    if missing:
        raise UserError(f'The teacher {name} lacks {len(missing)} of its weights, such as {missing[0]}.')

    revision = None
    if not is_local:
        config_file = transformers.utils.cached_file(name, 'config.json', local_files_only=True)
        revision = Path(str(config_file)).parent.name
    return model.float().eval().requires_grad_(False), processor, revision


def _coarsest_maps(hidden_states: Sequence[Tensor]) -> list[Tensor]:
    """Return a CNN's last feature map at each of its four coarsest resolutions. If it has fewer, the finest repeats."""
    last_by_size = {state.shape[2:]: state for state in hidden_states}
    feature_maps = list(last_by_size.values())[-4:]
    while len(feature_maps) < 4:
        feature_maps.insert(0, feature_maps[0])
    return feature_maps


def _token_maps(hidden_states: Sequence[Tensor], last_state: Tensor, rows: int, columns: int) -> list[Tensor]:
    """Return a ViT's patch tokens after each quarter of its layers, as feature maps."""
    num_layers = len(hidden_states) - 1
    layers = [hidden_states[round(num_layers * quarter / 4)] for quarter in (1, 2, 3)]
    layers.append(last_state)
    feature_maps = []
    for tokens in layers:
        patch_tokens = tokens[:, -rows * columns :]  # The class token and any register tokens come first.
        feature_maps.append(patch_tokens.transpose(1, 2).unflatten(2, (rows, columns)))
    return feature_maps


class Teacher:
    """Compute four feature maps with a frozen model.

    A CNN gives its last feature map at each of its four coarsest resolutions. A ViT gives its patch tokens after each
    quarter of its layers, with one token for every 16 pixels whatever its own patch size.

    This is not an ``nn.Module``, so the optimiser, DDP and checkpoints never see the teacher's weights.

    Args:
        name: A model on Hugging Face, or a local folder.
        scale: The factor by which images are enlarged for the teacher. It makes the features finer, and costs more.

    Attributes:
        channels: The widths of the four feature maps.
        stacked_channels: The widths of the three feature maps in :meth:`stacked_features`.
        revision: The commit on the hub, or ``None`` for a local folder.
    """

    def __init__(self, name: str, scale: float = 1.0) -> None:
        if not 0.25 <= scale <= 8:
            raise UserError(f"The teacher's scale must be from 0.25 to 8, not {scale!r}.")
        self.name = name
        self.scale = scale
        self.model, processor, self.revision = _load(name)

        normalisation = getattr(processor, 'data_config', None)  # Only the `timm/` models have this.
        if not normalisation:
            normalisation = dict(mean=processor.image_mean, std=processor.image_std)
        self.mean = torch.tensor(normalisation['mean']).view(-1, 1, 1)
        self.std = torch.tensor(normalisation['std']).view(-1, 1, 1)

        self.patch_size = STRIDE
        is_hierarchical = hasattr(self.model.config, 'depths')  # Its `patch_size` describes only its stem.
        if not is_hierarchical:
            self.patch_size = getattr(self.model.config, 'patch_size', None) or STRIDE

        self.forward_options = dict(output_hidden_states=True)
        if 'interpolate_pos_encoding' in inspect.signature(self.model.forward).parameters:
            self.forward_options['interpolate_pos_encoding'] = True

        try:
            feature_maps = self(torch.zeros(1, 3, 128, 160))
        except (RuntimeError, ValueError, TypeError, AssertionError, AttributeError) as error:
            raise UserError(f'The teacher {name} cannot give feature maps for images of any size: {error}') from error
        self.channels = [feature_map.shape[1] for feature_map in feature_maps]
        self.stacked_channels = [self.channels[index] for index in _STACKED_MAPS]

    @torch.no_grad()
    def __call__(self, images: Tensor, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """Return four ``(B, C, H, W)`` feature maps of RGB images from 0 to 1. The model computes in ``dtype``."""
        if self.mean.device != images.device or self.model.dtype != dtype:
            self.model.to(images.device, dtype)
            self.mean = self.mean.to(images.device)
            self.std = self.std.to(images.device)

        rows = max(1, round(images.shape[2] * self.scale / STRIDE))
        columns = max(1, round(images.shape[3] * self.scale / STRIDE))
        size = (rows * self.patch_size, columns * self.patch_size)
        pixels = F.interpolate((images - self.mean) / self.std, size, mode='bilinear', antialias=True)

        output = self.model(pixel_values=pixels.to(dtype), **self.forward_options)
        hidden_states = getattr(output, 'reshaped_hidden_states', None) or output.hidden_states
        if hidden_states[-1].ndim == 4:
            return _coarsest_maps(hidden_states)
        return _token_maps(hidden_states, output.last_hidden_state, rows, columns)

    def stacked_features(self, images: Tensor) -> Tensor:
        """Return three of the feature maps at stride 16, each layer-normalised, joined along their channels.

        Args:
            images: Square RGB images from 0 to 255, on any device.

        Returns:
            A channels-last tensor, ``(B, H / 16, W / 16, C)``, on the training device.
        """
        device = torch.device(get_device())
        dtype = torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
        side = images.shape[2] // STRIDE
        feature_maps = self(images.to(device) / 255, dtype)
        normalised = []
        for index in _STACKED_MAPS:
            x = feature_maps[index].float()
            if x.shape[2] != side:
                x = F.adaptive_avg_pool2d(x, side)
            x = x.permute(0, 2, 3, 1)
            normalised.append(F.layer_norm(x, x.shape[3:]))
        return torch.cat(normalised, 3)
