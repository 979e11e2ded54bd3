"""Imports our registered classes when a registry is first asked for one of them.

MMEngine does this for the ``locations`` of a library's registry, but not for the root registries, where our classes
are. Importing them all in advance would load every dataset, metric and distiller for a user of the backbone alone.
"""

import importlib
import sys
import warnings
from collections.abc import Callable
from functools import partialmethod
from types import ModuleType
from typing import TYPE_CHECKING

from .table import Change

if TYPE_CHECKING:
    from mmengine.registry import Registry

# The name of a root registry, and our modules that register classes in it. They are imported in this order until the
# class is there. A new class needs no entry if one of these modules imports it.
MODULES_BY_REGISTRY = {
    'model': (
        'plgvit_mm.models',
        'plgvit_mm.engine.rare_class_loss',
        'plgvit_mm.distill',
        'plgvit_mm.distill.partial_labels',
        'plgvit_mm.distill.feature_loss',
    ),
    'dataset': ('plgvit_mm.data.formats', 'plgvit_mm.data.datasets.indexed', 'plgvit_mm.distill'),
    'transform': (
        'plgvit_mm.data.transforms',
        'plgvit_mm.data.tile_loading',
        'plgvit_mm.data.formats',
        'plgvit_mm.distill.partial_labels',
        'plgvit_mm.distill.feature_loss',
    ),
    'metric': ('plgvit_mm.evaluation.instances', 'plgvit_mm.evaluation.agar', 'plgvit_mm.evaluation.bdd100k'),
    'runner': ('plgvit_mm.engine.runner',),
    'hook': ('plgvit_mm.engine.hooks.patience', 'plgvit_mm.distill', 'plgvit_mm.inference.whole_images'),
    'optimizer': ('plgvit_mm.optim.muon',),
    'optimizer wrapper constructor': ('plgvit_mm.optim.param_groups',),
}
# These wait until MMDetection's models are in use.
_NEED_MMDET = ('plgvit_mm.distill.partial_labels', 'plgvit_mm.distill.feature_loss')


def _is_missing(registered: object) -> bool:
    # MMEngine tries an unknown name as an import, so a user's folder called PLGViT comes back as a module.
    return registered is None or isinstance(registered, ModuleType)


def _is_being_imported(module_name: str) -> bool:
    spec = getattr(sys.modules.get(module_name), '__spec__', None)
    return getattr(spec, '_initializing', False)


def _modules_for(registry: 'Registry') -> list[str]:
    """List our modules that register classes in this registry's root, and that can be imported at this moment."""
    # While it is being imported, mmengine.optim asks which names are free. Our modules need all of it.
    if _is_being_imported('mmengine.optim'):
        return []
    modules = list(MODULES_BY_REGISTRY.get(registry.root.name, ()))
    if 'mmdet.models' not in sys.modules:
        modules = [module for module in modules if module not in _NEED_MMDET]
    return modules


def _import_if_possible(module_name: str) -> None:
    """Import one of our modules. If it needs a library that is not installed, other lookups must still work."""
    try:
        importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        warnings.warn(f'{module_name} is not available: {error}', stacklevel=1)


def get(self: 'Registry', upstream_get: Callable[..., type | None], key: str) -> type | None:
    """Return the class with this name. If the registry does not know it, look in our modules."""
    registered = upstream_get(self, key)
    if not _is_missing(registered):
        return registered
    for module_name in _modules_for(self):
        _import_if_possible(module_name)
        registered = upstream_get(self, key)
        if not _is_missing(registered):
            break
    return registered


def module_dict(self: 'Registry') -> dict[str, type]:
    """Return all classes of the registry by name. For a root registry, that includes ours."""
    if self.parent is None:
        for module_name in _modules_for(self):
            _import_if_possible(module_name)
    return self._module_dict


def list_changes() -> list[Change]:
    """Replace the two ways to read a registry."""
    from mmengine.registry import Registry

    return [
        (Registry, 'get', partialmethod(get, Registry.get)),
        (Registry, 'module_dict', property(module_dict)),
    ]
