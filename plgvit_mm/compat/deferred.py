"""Import a module of ours as soon as an upstream module has been imported, and not before."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_followers: dict[str, list[str]] = {}


class _Loader(Loader):
    """Runs the real loader, then the followers."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        for follower in _followers.pop(module.__name__, ()):
            importlib.import_module(follower)


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _followers:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None and spec.loader is not None:
                spec.loader = _Loader(spec.loader)
                return spec
        return None


_FINDER = _Finder()


def import_after(upstream: str, follower: str) -> None:
    if upstream in sys.modules:
        importlib.import_module(follower)
        return
    _followers.setdefault(upstream, []).append(follower)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
