"""The table of label formats.

It lies outside ``formats/`` and imports nothing heavy, so that the command line can list the formats without PyTorch.
"""

from typing import Literal

# Each name is a module of `formats/` that defines FORMAT. Messages list the formats in this order,
# and the weak ones are tried in this order.
FormatName = Literal[
    'coco',
    'voc',
    'yolo',
    'labelme',
    'cvat',
    'via',
    'labelstudio',
    'createml',
    'kitti',
    'agar',
    'bdd100k',
    'masks',
    'csv_boxes',
    'objects',
    'csv_classes',
    'folders',
]
