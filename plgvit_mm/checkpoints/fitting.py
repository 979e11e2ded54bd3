"""Checks that a checkpoint fits a whole model. MMEngine would only warn, and go on with random layers."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.logging import MMLogger
from mmengine.model import BaseModel, BaseTTAModel, is_model_wrapper
from torch import Tensor, nn

from ..errors import UserError, abridged
from .backbone import backbone_weights, can_load
from .classes import describe_matches, fit_classes
from .files import FORMAT, Checkpoint, read_checkpoint, weights_of
from .metadata import read_metadata

_MIN_LOADED_FRACTION = 0.75  # of the weight matrices of one of upstream's backbones


def bare(model: nn.Module) -> BaseModel:
    """Return the model inside any wrappers for distributed training or test-time augmentation."""
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.get_submodule('module')
    return model


def read_model_checkpoint(source: str) -> Checkpoint:
    """Read a checkpoint of any form, and return it in MMEngine's form, with ``meta`` and ``state_dict``."""
    saved = read_checkpoint(source)
    weights = weights_of(saved, source)
    checkpoint = {key: value for key, value in saved.items() if not isinstance(value, Tensor)}
    if not isinstance(checkpoint.get('meta'), dict):
        checkpoint['meta'] = {}
    checkpoint['meta'].pop('config', None)  # Runner.resume would run this text as Python
    _check_metadata(checkpoint, source)

    # A saved state dict also holds the versions of its layers, so it is kept unless its keys had to change.
    if list(weights) != list(checkpoint.get('state_dict', ())):
        checkpoint['state_dict'] = weights
    return checkpoint


def _check_metadata(checkpoint: Checkpoint, source: str) -> None:
    """Refuse a checkpoint whose ``meta['plgvit']`` this version cannot read."""
    try:
        if checkpoint['meta'].get('plgvit', {}).get('format', FORMAT) > FORMAT:
            raise UserError(f'{source}: saved by a newer plgvit-mm. Upgrade to open it.')
        read_metadata(checkpoint)
    except (AttributeError, KeyError, TypeError) as error:
        raise UserError(f"{source}: meta['plgvit'] has a missing or damaged field: {error}.") from error


def check_backbone(model: nn.Module, state: Mapping[str, Tensor], source: str) -> None:
    """Check that the weights fit the model's backbone. That is enough for fine-tuning, where the heads may differ."""
    model_keys = set(model.state_dict())
    if model_keys.isdisjoint(state):
        raise UserError(
            f'{source}: 0/{len(model_keys)} tensors matched this model. '
            "If these are a backbone's weights alone, give them to --pretrained."
        )
    backbone = getattr(model, 'backbone', None)
    if backbone is not None and hasattr(backbone, 'match_weights'):  # our backbones have this method
        backbone.match_weights(backbone_weights(state), source)


def check_whole(model: nn.Module, state: Mapping[str, Tensor], source: str) -> None:
    """Check that every layer of the model gets its weights, as testing, predicting and resuming need."""
    check_backbone(model, state, source)
    expected = {key: value for key, value in model.state_dict().items() if not key.endswith('num_batches_tracked')}
    problems = []
    for key, parameter in expected.items():
        if key not in state:
            problems.append(f'{key} is missing')
        elif not can_load(key, state[key], parameter):
            problems.append(f'{key} is {tuple(state[key].shape)}, not {tuple(parameter.shape)}')
    if problems:
        matched = len(expected) - len(problems)
        raise UserError(
            f'{source}: the checkpoint does not fit the config: {matched}/{len(expected)} tensors matched. '
            f'{abridged(problems)}.\nUse the config that it was trained with: a copy is in its work folder.'
        )


def saved_classes(checkpoint: Mapping[str, Any]) -> list[str]:
    """Return the names of the classes that a checkpoint was trained on, or an empty list if it has none."""
    dataset_meta = checkpoint['meta'].get('dataset_meta', {})
    return list(dataset_meta.get('classes') or ())


def check_class_order(checkpoint: Mapping[str, Any], classes: Sequence[str] | None, source: str) -> None:
    """Refuse a checkpoint that has one of the config's classes at another index. Other names are only a warning."""
    trained = saved_classes(checkpoint)
    configured = list(classes or ())
    if not trained or not configured or trained == configured:
        return
    message = (
        f"{source}: trained on the classes {abridged(trained, 12)}, but the config's are {abridged(configured, 12)}."
    )
    for index, name in enumerate(trained):
        if name in configured and configured.index(name) != index:
            raise UserError(
                f'{message} Its predictions would get the wrong names. Use the order that it was trained with.'
            )
    MMLogger.get_current_instance().warning(message)


def fit_for_fine_tuning(model: nn.Module, checkpoint: Checkpoint, classes: Sequence[str] | None, source: str) -> str:
    """Change a checkpoint's weights so that they load into this model, which may have other classes or heads.

    Args:
        model: The model to train, with its initial weights.
        checkpoint: The checkpoint to start from. Its state dict is changed in place, which keeps its layer versions.
        classes: The names of the model's classes.
        source: The name of the checkpoint, for the message.

    Returns:
        One line for the log, which says which classes and layers keep their initial weights.
    """
    initial = model.state_dict()
    state = checkpoint['state_dict']
    message = f'Starting from {source}.'

    trained = saved_classes(checkpoint)
    if trained and classes and trained != list(classes):
        fitted = fit_classes(state, initial, trained, classes)
        state.update(fitted)
        if fitted:
            message += f' {describe_matches(trained, classes)}'
        else:
            message += " Its classes differ from the config's, and could not be matched by name in this kind of head."

    new_keys = []
    for key, parameter in initial.items():
        if key not in state:
            new_keys.append(key)
        elif not can_load(key, state[key], parameter):
            new_keys.append(key)
            state[key] = parameter
    if new_keys:
        new_layers = dict.fromkeys(key.rpartition('.')[0] for key in new_keys)
        message += f' These layers differ, and start fresh: {abridged(new_layers, 6)}.'
    return message


def _fingerprint(tensor: Tensor) -> tuple[int, float, float]:
    """Return numbers that identify a tensor, and that stay the same when its elements are reordered."""
    return tensor.numel(), tensor.min().item(), tensor.max().item()


def check_foreign_backbone(backbone: nn.Module, source: str) -> None:
    """Check that one of upstream's backbones has really loaded a file.

    They rename and reorder weights as they load them, so the weights are recognised by their values.
    """
    saved = weights_of(read_checkpoint(source), source)
    fingerprints = {_fingerprint(tensor) for tensor in saved.values() if tensor.ndim > 1}
    matrices = [parameter for parameter in backbone.parameters() if parameter.ndim > 1]
    loaded = [matrix for matrix in matrices if _fingerprint(matrix) in fingerprints]
    if len(loaded) < _MIN_LOADED_FRACTION * len(matrices):
        name = type(backbone).__name__
        raise UserError(f'{source}: the weights do not fit this {name}: {len(loaded)}/{len(matrices)} matrices loaded.')
