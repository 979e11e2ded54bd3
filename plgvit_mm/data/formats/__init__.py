"""The label formats. Each has one module, which finds its labels in a folder and reads them.

To add a format, write a module that defines ``FORMAT``, and add the module's name to ``data/format_names.py``.
``kitti.py`` is a short example. No code outside this package depends on which format a dataset has.

The datasets need only MMEngine. They are registered in its root registry, which every OpenMMLab library can see.
"""

from importlib import import_module
from typing import get_args

from ..datasets.unlabelled import ImageFolderDataset
from ..format_names import FormatName
from .agar import AGARDataset
from .base import Format
from .bdd100k import BDD100KDetDataset
from .masks import LoadIndexMask

# Importing a format's module also registers its dataset.
FORMATS: dict[str, Format] = {name: import_module(f'{__name__}.{name}').FORMAT for name in get_args(FormatName)}

__all__ = ['FORMATS', 'AGARDataset', 'BDD100KDetDataset', 'Format', 'ImageFolderDataset', 'LoadIndexMask']
