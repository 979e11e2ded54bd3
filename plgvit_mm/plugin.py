"""Connects this package to OpenMMLab and timm, whether they are imported before it or after it."""

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# Every OpenMMLab library begins by importing MMEngine or MMCV. The hooks must be there before either starts to load,
# since a hook on a module that is half imported would run at once.
_LIBRARIES = ('mmengine', 'mmcv', 'timm')


def install() -> None:
    """Register our import hooks, or arrange to do so just before the first library that needs them is imported."""
    if any(library in sys.modules for library in _LIBRARIES):
        _register_import_hooks()
    else:
        sys.meta_path.insert(0, _FirstImportListener())


class _FirstImportListener:
    """Registers the import hooks when MMEngine, MMCV or timm is about to be imported, and then removes itself.

    The hooks need wrapt, and importing that takes nearly as long as the whole of ``plgvit --help``.
    """

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _LIBRARIES:
            return None
        sys.meta_path.remove(self)
        _register_import_hooks()
        return importlib.util.find_spec(name)


def _register_import_hooks() -> None:
    import wrapt

    from .patches.applying import install_permanent_patches

    install_permanent_patches()
    wrapt.register_post_import_hook(_register_timm_models, 'timm')


def _register_timm_models(timm: ModuleType) -> None:
    try:
        importlib.import_module('plgvit_mm.timm_models')
    except ImportError as error:
        # A timm that is too old for us must still be importable.
        warnings.warn(f'PLG-ViT is not available through timm: {error}', stacklevel=1)
