"""Beside a recent ``transformers``, MMPreTrain's multimodal models fail on import, and so does MMDetection.

This patch switches those models off, as MMPreTrain does where ``transformers`` is not installed.
"""

import importlib
import importlib.metadata
import sys

from .table import Change


def _transformers_is_usable() -> bool:
    # `plgvit infer` hides the library in this way, to start faster.
    if 'transformers' in sys.modules and sys.modules['transformers'] is None:
        return False
    major_version = int(importlib.metadata.version('transformers').split('.')[0])
    if major_version >= 5:
        return False
    modeling_utils = importlib.import_module('transformers.modeling_utils')
    return hasattr(modeling_utils, 'apply_chunking_to_forward')


def list_changes() -> list[Change]:
    """Clear MMPreTrain's flag for multimodal models if importing them would fail."""
    dependency = importlib.import_module('mmpretrain.utils.dependency')
    if not dependency.WITH_MULTIMODAL or _transformers_is_usable():
        return []
    return [(dependency, 'WITH_MULTIMODAL', False)]
