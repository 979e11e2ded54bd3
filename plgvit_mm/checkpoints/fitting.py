"""Checks that a checkpoint fits a whole model, where MMEngine would warn and go on with random layers."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.logging import MMLogger
from mmengine.model import BaseTTAModel, is_model_wrapper
from torch import Tensor, nn

from ..errors import UserError, abridged
from ..models import PLGViT, TimmFeatureExtractor
from .backbone import backbone_weights, compare, fits
from .classes import describe_matches, fit_classes
from .files import FORMAT, read_checkpoint, weights_of


def bare(model: nn.Module) -> Any:
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.get_submodule('module')
    return model


def read_model_checkpoint(source: str) -> dict[str, Any]:
    """Read any form of checkpoint into MMEngine's: ``meta``, ``state_dict`` and whatever else it has."""
    saved = read_checkpoint(source)
    weights = weights_of(saved, source)
    checkpoint = {key: value for key, value in saved.items() if not isinstance(value, Tensor)}
    if not isinstance(checkpoint.get('meta'), dict):
        checkpoint['meta'] = {}
    checkpoint['meta'].pop('config', None)  # Runner.resume would run this text as Python
    if checkpoint['meta'].get('plgvit', {}).get('format', FORMAT) > FORMAT:
        raise UserError(f'{source}: saved by a newer plgvit-mm. Upgrade to open it.')
    if list(weights) != list(checkpoint.get('state_dict', ())):  # otherwise keep it, for its layer versions
        checkpoint['state_dict'] = weights
    return checkpoint


def check_backbone(model: nn.Module, state: Mapping[str, Tensor], source: str) -> None:
    """For fine-tuning: the heads may differ, the backbone may not."""
    if not set(state) & set(model.state_dict()):
        raise UserError(
            f'{source}: 0/{len(model.state_dict())} tensors matched this model. '
            "If these are a backbone's weights alone, give them to --pretrained."
        )
    backbone = getattr(model, 'backbone', None)
    if isinstance(backbone, PLGViT):
        compare(backbone, backbone_weights(state), source)
    elif isinstance(backbone, TimmFeatureExtractor):
        backbone.match_weights(backbone_weights(state), source)


def check_whole(model: nn.Module, state: Mapping[str, Tensor], source: str) -> None:
    """For testing, predicting and resuming: every layer must get its weights."""
    check_backbone(model, state, source)
    own = {key: value for key, value in model.state_dict().items() if not key.endswith('num_batches_tracked')}
    unfit = [
        f'{key} is {tuple(state[key].shape)}, not {tuple(value.shape)}' if key in state else f'{key} is missing'
        for key, value in own.items()
        if key not in state or not fits(key, state[key], value)
    ]
    if unfit:
        raise UserError(
            f'{source}: the checkpoint does not fit the config: {len(own) - len(unfit)}/{len(own)} tensors matched. '
            f'{abridged(unfit)}.\nUse the config that it was trained with: a copy is in its work folder.'
        )


def saved_classes(checkpoint: Mapping[str, Any]) -> list[str]:
    return list(checkpoint['meta'].get('dataset_meta', {}).get('classes') or ())


def numbers_classes_by_name(checkpoint: Mapping[str, Any], model: nn.Module) -> bool:
    """Whether its labels follow the config's order, as in all our runs. Upstream's follow the label file's."""
    return 'plgvit' in checkpoint['meta'] or any(isinstance(module, PLGViT) for module in model.modules())


def check_class_order(checkpoint: Mapping[str, Any], classes: Sequence[str] | None, source: str) -> None:
    trained = saved_classes(checkpoint)
    if not trained or not classes or trained == list(classes):
        return
    message = f"{source}: trained on the classes {abridged(trained, 12)}, but the config's are {abridged(classes, 12)}."
    if any(name in classes and list(classes).index(name) != index for index, name in enumerate(trained)):
        raise UserError(f'{message} Its predictions would get the wrong names. Use the order that it was trained with.')
    MMLogger.get_current_instance().warning(message)


def fit_for_fine_tuning(
    model: nn.Module, checkpoint: dict[str, Any], classes: Sequence[str] | None, source: str
) -> str:
    """Make the checkpoint's weights a whole set for this model and its classes, and say what starts fresh."""
    own, saved, trained = model.state_dict(), checkpoint['state_dict'], saved_classes(checkpoint)
    line = f'Starting from {source}.'
    if trained and classes and trained != list(classes):
        fitted = fit_classes(saved, own, trained, classes)
        saved = {**saved, **fitted}
        if fitted:
            line += f' {describe_matches(trained, classes)}'
        else:
            line += " Its classes differ from the config's, and could not be matched by name in this kind of head."
    fresh = [key for key, value in own.items() if key not in saved or not fits(key, saved[key], value)]
    state = checkpoint['state_dict']  # changed in place, which keeps its layer versions
    state.update(saved)
    state.update({key: own[key] for key in fresh if key in saved})
    layers = dict.fromkeys(key.rpartition('.')[0] for key in fresh)
    return line + (f' These layers differ, and start fresh: {abridged(layers, 6)}.' if layers else '')


def check_foreign_backbone(backbone: nn.Module, source: str) -> None:
    """Upstream's backbones rename and reorder weights as they load them, so find those by their values."""

    def mark(tensor: Tensor) -> tuple[int, float, float]:
        return tensor.numel(), tensor.min().item(), tensor.max().item()

    saved = {mark(tensor) for tensor in weights_of(read_checkpoint(source), source).values() if tensor.ndim > 1}
    found = [mark(tensor) in saved for tensor in backbone.parameters() if tensor.ndim > 1]
    if sum(found) < 0.75 * len(found):
        kind = type(backbone).__name__
        raise UserError(f'{source}: the weights do not fit this {kind}: {sum(found)}/{len(found)} matrices loaded.')
