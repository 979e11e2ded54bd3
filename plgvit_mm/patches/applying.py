"""Applies the patches of :mod:`.table`, each for its lifetime."""

import importlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from types import ModuleType
from unittest import mock

import wrapt

from .table import PATCHES, Change, Lifetime, Patch


@cache
def _changes_of(patch: Patch) -> list[Change]:
    """Build a patch's replacements. The cache keeps a nested run from wrapping a method a second time."""
    module = importlib.import_module(f'.{patch.name}', __package__)
    return module.list_changes()


def _apply_permanently(patch: Patch, target_module: ModuleType) -> None:
    for owner, attribute, value in _changes_of(patch):
        setattr(owner, attribute, value)


def install_permanent_patches() -> None:
    """Apply each permanent patch as soon as its target is imported, or at once if that has happened."""
    for patch in PATCHES:
        if patch.lifetime is Lifetime.PERMANENT:
            target_module = patch.target.partition(':')[0]
            wrapt.register_post_import_hook(partial(_apply_permanently, patch), target_module)


@contextmanager
def patched(changes: Iterable[Change]) -> Iterator[None]:
    """Set attributes for the length of a ``with`` block, and restore them afterwards."""
    with ExitStack() as stack:
        for owner, attribute, value in changes:
            stack.enter_context(mock.patch.object(owner, attribute, value))
        yield


def apply_patches(*lifetimes: Lifetime) -> AbstractContextManager[None]:
    """Return a context in which the patches with these lifetimes are active."""
    changes = []
    for patch in PATCHES:
        if patch.lifetime in lifetimes:
            changes += _changes_of(patch)
    return patched(changes)


def run_lifetimes(scope: str | None, by_name: bool = True) -> list[Lifetime]:
    """List the lifetimes that any run with our backbone has. :func:`patches_for_run` describes the arguments."""
    lifetimes = [Lifetime.RUN]
    if scope == 'mmdet':
        lifetimes.append(Lifetime.DETECTION_RUN)
        if by_name:
            lifetimes.append(Lifetime.CLASS_ORDER)
    return lifetimes


def patches_for_run(scope: str | None, by_name: bool = True) -> AbstractContextManager[None]:
    """Return a context in which the patches for a run of this package are active.

    Args:
        scope: The config's ``default_scope``, such as ``'mmdet'``.
        by_name: Whether MMDetection's COCO dataset numbers the classes in the order of the config.
            If false, it numbers them in the order of each annotation file.
    """
    return apply_patches(Lifetime.PLGVIT_RUN, *run_lifetimes(scope, by_name))
