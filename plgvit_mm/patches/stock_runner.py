"""Applies the patches for a run when MMEngine's own Runner runs a model with our backbone.

The model's labels then mean the same under every training script. A run of any other model is left alone.
"""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from .applying import apply_patches, run_lifetimes
from .table import Change

if TYPE_CHECKING:
    from mmengine.runner import Runner


def _has_our_backbone(runner: 'Runner') -> bool:
    from mmengine.registry import MODELS

    backbone_class = MODELS.get('PLGViT')
    return any(isinstance(module, backbone_class) for module in runner.model.modules())


def _with_patches(method: Callable[['Runner'], Any]) -> Callable[['Runner'], Any]:
    @wraps(method)
    def patched_method(runner: 'Runner') -> Any:
        # Our Runner applies the patches itself in train() and test(), with its own choice of class order.
        is_our_runner = type(runner).__module__.startswith('plgvit_mm.')
        is_already_patched = is_our_runner and method.__name__ != 'val'
        if is_already_patched or not _has_our_backbone(runner):
            return method(runner)
        lifetimes = run_lifetimes(runner.cfg.get('default_scope'))
        with apply_patches(*lifetimes):
            return method(runner)

    return patched_method


def list_changes() -> list[Change]:
    """Wrap the three methods that start a run."""
    from mmengine.runner.runner import Runner

    return [(Runner, name, _with_patches(getattr(Runner, name))) for name in ('train', 'val', 'test')]
