"""Parameter groups for the optimiser."""

from functools import partial
from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from mmengine.registry import OPTIM_WRAPPER_CONSTRUCTORS
from torch import nn

from ..errors import UserError
from ..models import PLGViT
from .muon import MuonAdamW


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class MergedGroupsConstructor(DefaultOptimWrapperConstructor):
    """MMEngine's ``paramwise_cfg`` rules, with equal settings merged into one group.

    MMEngine makes a group for each tensor, over 700 here. PyTorch's multi-tensor and fused
    optimisers work a group at a time, so they would then update the tensors one by one.

    ``paramwise_cfg`` also takes ``backbone_lr_mult``, since a custom key would turn off the backbone's other rules,
    and ``layer_decay_rate``, by which each of the backbone's layers learns slower than the next.
    """

    def __call__(self, model: nn.Module) -> OptimWrapper:
        wrapper = super().__call__(model)
        if isinstance(wrapper.optimizer, MuonAdamW):
            for name, parameter in model.named_parameters():
                if name.endswith('relative_position_bias_table'):
                    wrapper.optimizer.lookup_tables.add(parameter)
        return wrapper

    def add_params(self, params: list[dict[str, Any]], module: nn.Module, prefix: str = '', **kwargs: Any) -> None:
        super().add_params(params, module, prefix, **kwargs)
        if prefix:  # a call for a submodule
            return
        merged: dict[str, dict[str, Any]] = {}
        share, decay = (self.paramwise_cfg.get(key, 1) for key in ('backbone_lr_mult', 'layer_decay_rate'))
        backbone: Any = module.get_submodule('backbone') if (share, decay) != (1, 1) else nn.Module()
        if decay != 1 and not hasattr(backbone, 'get_layer_depth'):
            raise UserError(f'layer_decay_rate needs the depth of each layer, which {type(backbone).__name__} lacks.')
        names = {parameter: name for name, parameter in backbone.named_parameters()}
        for group in params:
            if name := names.get(group['params'][0]):
                layer, layers = backbone.get_layer_depth(name) if decay != 1 else (0, 1)
                group['lr'] = group.get('lr', self.base_lr) * share * decay ** (layers - 1 - layer)
            settings = {key: value for key, value in group.items() if key not in ('params', 'decay_mult', 'lr_mult')}
            settings = {key: value for key, value in settings.items() if value != self.optimizer_cfg.get(key)}
            merged.setdefault(repr(sorted(settings.items())), {**settings, 'params': []})['params'] += group['params']
        params[:] = merged.values()


def with_layer_decay(settings: dict[str, Any], model: nn.Module) -> dict[str, Any]:
    """MMDetection's and MMSegmentation's constructors for layer-wise decay know a few backbones by name.

    For one that has ``get_layer_depth``, their settings go to ours. MMPreTrain's asks the model for that method.
    """
    depth_of = getattr(getattr(model, 'backbone', None), 'get_layer_depth', None)
    constructor = str(settings.get('constructor'))
    if depth_of and constructor.endswith('DecayOptimWrapperConstructor') and not hasattr(model, 'get_layer_depth'):
        vars(model)['get_layer_depth'] = partial(depth_of, prefix='backbone.')
    if not isinstance(getattr(model, 'backbone', None), PLGViT) or not constructor.endswith(
        'DecayOptimizerConstructor'
    ):
        return settings
    given = settings.get('paramwise_cfg') or {}
    if given.get('decay_type', 'layer_wise') != 'layer_wise':
        raise UserError(f"{constructor} takes decay_type='layer_wise' with a PLGViT, not {given['decay_type']!r}.")
    rules = dict(
        layer_decay_rate=given.get('decay_rate', given.get('layer_decay_rate', 1)),
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0)),
    )
    return {**settings, 'constructor': 'MergedGroupsConstructor', 'paramwise_cfg': rules}
