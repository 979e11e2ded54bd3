"""Loads pretrained weights into a PLG-ViT. Weights that do not fit completely are an error."""

import math
import re
from collections.abc import Mapping

import torch.nn.functional as F
from torch import Size, Tensor, nn

from ..errors import UserError, abridged
from .files import read_checkpoint, weights_of

BIAS_TABLE = 'relative_position_bias_table'
_OUTPUT_NORM = re.compile(r'norm\d\.')


def fit_bias_table(table: Tensor, shape: Size) -> Tensor:
    """Resize a relative position bias table that was saved for another window size.

    A table that already has the shape, or that cannot be resized to it, is returned as it is.
    """
    if table.shape == shape or table.shape[1:] != shape[1:]:
        return table
    old_side = math.isqrt(len(table))
    if old_side**2 != len(table):
        return table
    new_side = math.isqrt(shape[0])
    grid = table.t().reshape(1, -1, old_side, old_side).float()
    grid = F.interpolate(grid, (new_side, new_side), mode='bicubic', align_corners=False)
    return grid.reshape(-1, new_side * new_side).t().to(table.dtype)


def can_load(key: str, saved: Tensor, parameter: Tensor) -> bool:
    """Return whether a saved tensor can be loaded into the parameter with this key."""
    if key.endswith(BIAS_TABLE):
        saved = fit_bias_table(saved, parameter.shape)
    return saved.shape == parameter.shape


def backbone_weights(state: Mapping[str, Tensor], prefix: str | None = None) -> dict[str, Tensor]:
    """Return the backbone's part of a whole model's weights. If no key has the prefix, return all of them."""
    prefix = (prefix or 'backbone').rstrip('.') + '.'
    weights = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    return weights or dict(state)


def compare(backbone: nn.Module, saved: Mapping[str, Tensor], source: str) -> dict[str, Tensor]:
    """Check that the saved weights fit a PLG-ViT, and return those that it takes.

    Output norms may be missing or unused, because tasks use different outputs. Whole stages after the backbone's last
    one may be unused too.
    """
    expected = backbone.state_dict()
    matched = {}
    wrong_shape = []
    missing = []
    for key, parameter in expected.items():
        if key not in saved:
            if not _OUTPUT_NORM.match(key):
                missing.append(key)
        elif can_load(key, saved[key], parameter):
            matched[key] = saved[key]
        else:
            wrong_shape.append(f'{key} is {tuple(saved[key].shape)}, not {tuple(parameter.shape)}')

    stage_numbers = {key.split('.')[1] for key in expected if key.startswith('stages.')}
    stage_prefixes = tuple(f'stages.{number}.' for number in stage_numbers)
    problems = {
        'Of another shape': wrong_shape,
        'Missing': missing,
        'Not in this backbone': [key for key in saved if key not in expected and key.startswith(stage_prefixes)],
        'Not finite': [key for key, value in matched.items() if not value.isfinite().all()],
    }
    if any(problems.values()):
        details = ''.join(f'\n  {problem}: {abridged(keys)}' for problem, keys in problems.items() if keys)
        raise UserError(
            f'{source}: the weights do not fit this PLG-ViT: {len(matched)}/{len(expected)} tensors matched.{details}\n'
            'Use weights of the same size and options, or change model.backbone to suit them.'
        )
    return matched


def load_pretrained(backbone: nn.Module, source: str, prefix: str | None = None) -> str:
    """Load the weights of a file or a URL into a PLG-ViT.

    Args:
        backbone: The PLG-ViT.
        source: A checkpoint of the backbone alone, or of a whole model.
        prefix: The name of the backbone inside a whole model. The default is ``'backbone'``.

    Returns:
        One line for the log, which says what was loaded.
    """
    expected = backbone.state_dict()
    saved = weights_of(read_checkpoint(source), source)
    matched = compare(backbone, backbone_weights(saved, prefix), source)
    backbone.load_state_dict(matched, strict=False)

    message = f'Loaded {len(matched)}/{len(expected)} backbone tensors from {source}'
    new_norms = sorted({key.split('.')[0] for key in expected if key not in matched})
    if new_norms:
        message += f'; the output norms {", ".join(new_norms)} start fresh, as expected'
    resized = [key for key, value in matched.items() if value.shape != expected[key].shape]
    if resized:
        message += f'; {len(resized)} bias tables were resized to the new window'
    return message + '.'
