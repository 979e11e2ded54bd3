"""A small Mask R-CNN, with validation labels on which its scores are neither 0 nor equal for boxes and masks."""

import json
import shutil
from pathlib import Path

import plgvit_mm

from ..stored.outputs import FILES, IMAGES

MASK_RCNN = FILES / 'instances/epoch_11.pth'


def relabelled_data(folder):
    """Copy the model's data, and label the validation images with its own predictions. Half get a wrong mask."""
    root = folder / 'relabelled'
    shutil.copytree(IMAGES / 'coco', root)
    label_file = root / 'annotations/val.json'
    labels = json.loads(label_file.read_text())
    category_ids = {category['name']: category['id'] for category in labels['categories']}
    model = plgvit_mm.load(MASK_RCNN)

    annotations = []
    for image in labels['images']:
        result = model.predict(root / 'val' / Path(image['file_name']).name, threshold=0.05)
        for index, name in enumerate(result.names):
            x1, y1, x2, y2 = result.boxes[index].tolist()
            small_triangle = [[0, 0, 3, 0, 0, 3]]
            annotation = dict(
                id=len(annotations) + 1,
                image_id=image['id'],
                category_id=category_ids[name],
                bbox=[x1, y1, x2 - x1, y2 - y1],
                area=(x2 - x1) * (y2 - y1),
                segmentation=small_triangle if index % 2 else result.runs[index],
                iscrowd=0,
            )
            annotations.append(annotation)
    label_file.write_text(json.dumps(dict(labels, annotations=annotations, info={})))
    return root
