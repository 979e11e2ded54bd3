"""Reads the folders of ``test_writers.py`` with the labelling tools' own code, and writes what they found as JSON.

Usage: python run_importers.py FOLDER_OF_THE_TOOLS OUT.json
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np


def read_with_datumaro(folder, kind, format_name=None):
    """Let Datumaro, on which CVAT's importers are built, read a folder. By default it detects the format."""
    import datumaro

    dataset = datumaro.Dataset.import_from(folder, format_name)
    labels = dataset.categories()[datumaro.AnnotationType.label]
    found = {}
    for item in dataset:
        assert item.media.data.shape == (48, 64, 3)
        shapes = [shape for shape in item.annotations if shape.type.name == kind]
        found[item.id] = [(labels[shape.label].name, [float(value) for value in shape.points]) for shape in shapes]
    return found


def read_with_label_studio(folder, kind):
    from label_studio_sdk.converter.imports.coco import convert_coco_to_ls
    from label_studio_sdk.converter.imports.yolo import convert_yolo_to_ls

    if folder == 'yolo':
        convert_yolo_to_ls(folder, 'tasks.json')
    else:
        convert_coco_to_ls(f'{folder}/annotations/instances_default.json', 'tasks.json')

    found = {}
    for task in json.loads(Path('tasks.json').read_text()):
        objects = []
        for result in task['annotations'][0]['result']:
            if result['type'] == kind:
                value = result['value']
                percentages = value.get('points') or _corners(value)
                pixels = np.multiply(percentages, (result['original_width'], result['original_height'])) / 100
                objects.append((value[kind][0], pixels.ravel().tolist()))
        file_name = unquote(task['data']['image']).rpartition('=')[2]
        found[Path(file_name).stem] = objects
    return found


def _corners(box):
    return [[box['x'], box['y']], [box['x'] + box['width'], box['y'] + box['height']]]


def read_with_labelimg(folder):
    from libs.pascal_voc_io import PascalVocReader
    from libs.yolo_io import YoloReader

    qt_image = SimpleNamespace(height=lambda: 48, width=lambda: 64, isGrayscale=lambda: False)
    found = {}
    for image in Path(folder).rglob('*.png'):
        if folder == 'yolo':
            reader = YoloReader(f'yolo/labels/{image.stem}.txt', qt_image)
        else:
            reader = PascalVocReader(f'voc/Annotations/{image.stem}.xml')
        found[image.stem] = [(name, [*corners[0], *corners[2]]) for name, corners, *_ in reader.get_shapes()]
    return found


if __name__ == '__main__':
    tools, out = sys.argv[1:]
    sys.path.insert(0, tools)
    imported = {
        'datumaro coco': read_with_datumaro('coco', 'bbox'),
        'datumaro masks': read_with_datumaro('coco_masks', 'polygon'),
        'datumaro voc': read_with_datumaro('voc', 'bbox', format_name='voc'),
        'datumaro yolo': read_with_datumaro('yolo', 'bbox', format_name='yolo'),
        'label studio coco': read_with_label_studio('coco', 'rectanglelabels'),
        'label studio masks': read_with_label_studio('coco_masks', 'polygonlabels'),
        'label studio yolo': read_with_label_studio('yolo', 'rectanglelabels'),
        'labelimg yolo': read_with_labelimg('yolo'),
        'labelimg voc': read_with_labelimg('voc'),
    }
    Path(out).write_text(json.dumps(imported))
