"""The table of label formats.

It lies outside ``formats/`` and imports nothing heavy, so that the command line can list the formats without PyTorch.
"""

from typing import Literal

# Each name is a module of `formats/` that defines FORMAT. Messages list the formats in this order.
FormatName = Literal[
    'coco',
    'voc',
    'yolo',
    'labelme',
    'cvat',
    'kitti',
    'agar',
    'bdd100k',
    'masks',
    'objects',
    'folders',
]
