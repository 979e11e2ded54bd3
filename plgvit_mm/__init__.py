"""The PLG-ViT backbone for MMDetection, MMSegmentation and MMPreTrain.

``__init__.pyi`` lists the API, and docs/python.md describes it. Each name is imported when it is first used.

Importing this package is all that a config's ``custom_imports`` needs. It imports neither PyTorch nor MMEngine.
"""

import lazy_loader

from . import plugin

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

plugin.install()
