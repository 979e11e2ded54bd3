"""Shortens the start of a command, most of which is spent importing libraries."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def faster_imports(has_config: bool) -> Iterator[None]:
    """Pause the garbage collector, and keep OpenMMLab from importing ``transformers``, while a model is loaded.

    Args:
        has_config: Whether the user gave a config. Only a model of the user's own could need ``transformers``.
    """
    is_too_late = 'mmengine' in sys.modules or 'transformers' in sys.modules
    hide_transformers = not has_config and not is_too_late
    if hide_transformers:
        sys.modules['transformers'] = None  # type: ignore[assignment]
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # the imported modules stay for good, so later collections need not look at them
        gc.enable()
        if hide_transformers:
            del sys.modules['transformers']
