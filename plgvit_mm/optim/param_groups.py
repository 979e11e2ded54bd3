"""Builds the optimiser's parameter groups, with layer-wise learning-rate decay if the config asks for it."""

from functools import partial
from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from mmengine.registry import OPTIM_WRAPPER_CONSTRUCTORS
from torch import Tensor, nn

from ..errors import UserError
from ..models import PLGViT
from .muon import MuonAdamW

ParamGroup = dict[str, Any]

_NOT_OPTIMISER_SETTINGS = ('params', 'decay_mult', 'lr_mult')  # keys of a parameter group


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class MergedGroupsConstructor(DefaultOptimWrapperConstructor):
    """Applies MMEngine's ``paramwise_cfg`` rules, and merges parameters with equal settings into one group.

    MMEngine makes a group for each tensor, which is over 700 groups here. PyTorch's multi-tensor and fused optimisers
    work on one group at a time, so they would update the tensors one by one.

    ``paramwise_cfg`` takes two more keys:

    - ``backbone_lr_mult`` multiplies the backbone's learning rate. An entry in ``custom_keys`` could do that too, but
      it would turn off the other rules for the backbone.
    - ``layer_decay_rate`` is the learning rate of each layer of the backbone, divided by that of the next layer.
    """

    def __call__(self, model: nn.Module) -> OptimWrapper:
        """Build the optimiser wrapper, and tell Muon which parameters are lookup tables."""
        wrapper = super().__call__(model)
        if isinstance(wrapper.optimizer, MuonAdamW):
            for name, parameter in model.named_parameters():
                if name.endswith('relative_position_bias_table'):
                    wrapper.optimizer.lookup_tables.add(parameter)
        return wrapper

    def add_params(self, params: list[ParamGroup], module: nn.Module, prefix: str = '', **kwargs: Any) -> None:
        """Add the module's parameter groups to ``params``. MMEngine calls this again for each submodule."""
        super().add_params(params, module, prefix, **kwargs)
        is_whole_model = not prefix
        if is_whole_model:
            self._scale_backbone_lr(params, module)
            params[:] = self._merge_groups(params)

    def _scale_backbone_lr(self, groups: list[ParamGroup], model: nn.Module) -> None:
        """Apply ``backbone_lr_mult`` and ``layer_decay_rate`` to groups that hold one parameter each."""
        multiplier = self.paramwise_cfg.get('backbone_lr_mult', 1)
        decay = self.paramwise_cfg.get('layer_decay_rate', 1)
        if multiplier == 1 and decay == 1:
            return
        backbone: Any = model.get_submodule('backbone')
        if decay != 1 and not hasattr(backbone, 'get_layer_depth'):
            raise UserError(f'layer_decay_rate needs the depth of each layer, which {type(backbone).__name__} lacks.')

        names: dict[Tensor, str] = {parameter: name for name, parameter in backbone.named_parameters()}
        for group in groups:
            name = names.get(group['params'][0])
            if name is None:
                continue
            group['lr'] = group.get('lr', self.base_lr) * multiplier
            if decay != 1:
                depth, num_layers = backbone.get_layer_depth(name)
                group['lr'] *= decay ** (num_layers - 1 - depth)

    def _merge_groups(self, groups: list[ParamGroup]) -> list[ParamGroup]:
        """Merge the groups that differ from the optimiser's defaults in the same way."""
        merged: dict[str, ParamGroup] = {}
        for group in groups:
            settings = {}
            for key, value in group.items():
                if key not in _NOT_OPTIMISER_SETTINGS and value != self.optimizer_cfg.get(key):
                    settings[key] = value
            identity = repr(sorted(settings.items()))
            if identity not in merged:
                merged[identity] = {**settings, 'params': []}
            merged[identity]['params'] += group['params']
        return list(merged.values())


def adapt_layer_decay(wrapper_cfg: dict[str, Any], model: nn.Module) -> dict[str, Any]:
    """Make upstream's constructors for layer-wise learning-rate decay work with our backbone.

    MMPreTrain's constructor asks the model for ``get_layer_depth``, so the model gets its backbone's method. Those of
    MMDetection and MMSegmentation know only a few backbones by name, so their settings go to our constructor.

    Returns:
        The config of the optimiser wrapper to build.
    """
    backbone = getattr(model, 'backbone', None)
    constructor = str(wrapper_cfg.get('constructor'))
    if constructor.endswith('DecayOptimWrapperConstructor'):
        get_layer_depth = getattr(backbone, 'get_layer_depth', None)
        if get_layer_depth and not hasattr(model, 'get_layer_depth'):
            vars(model)['get_layer_depth'] = partial(get_layer_depth, prefix='backbone.')
        return wrapper_cfg
    if not constructor.endswith('DecayOptimizerConstructor') or not isinstance(backbone, PLGViT):
        return wrapper_cfg

    upstream_rules = wrapper_cfg.get('paramwise_cfg') or {}
    decay_type = upstream_rules.get('decay_type', 'layer_wise')
    if decay_type != 'layer_wise':
        raise UserError(f"{constructor} takes decay_type='layer_wise' with a PLGViT, not {decay_type!r}.")
    rules = dict(
        layer_decay_rate=upstream_rules.get('decay_rate', upstream_rules.get('layer_decay_rate', 1)),
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0)),
    )
    return {**wrapper_cfg, 'constructor': 'MergedGroupsConstructor', 'paramwise_cfg': rules}
