"""MMEngine and mmcv look for mmcv's extension with ``pkgutil.find_loader``, which Python 3.14 removed."""

import importlib.util

from .table import Change


def find_loader(name: str) -> object:
    """Return the loader of a module, or None if there is no such module."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        return None
    return spec.loader


def list_changes() -> list[Change]:
    """Add the function to ``pkgutil`` if it is missing."""
    import pkgutil

    if hasattr(pkgutil, 'find_loader'):
        return []
    return [(pkgutil, 'find_loader', find_loader)]
