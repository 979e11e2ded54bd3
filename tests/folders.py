"""One small made-up dataset, written in each layout that `plgvit init` knows."""

import json
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
from mmengine.registry import DATASETS, init_default_scope
from PIL import Image

from plgvit_mm.config.loading import load_config

from .helpers import plgvit

CLASSES = ('cat', 'dog', 'eel')
HEIGHT, WIDTH = 64, 96
SPLITS = dict(train=range(6), val=range(6, 9))


def objects(number):
    """The labels and boxes of an image."""
    return [(number % 3, [8 + number, 8, 40, 36]), ((number + 1) % 3, [48, 24 + number, 88, 60])]


def mask(number):
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    for label, (x1, y1, x2, y2) in objects(number):
        labels[y1:y2, x1:x2] = label
    labels[-2:] = 255
    return labels


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding='utf-8')
    else:
        Image.fromarray(content).save(path)


def photo(path, number):
    noise = np.random.default_rng(number).integers(0, 90, (HEIGHT, WIDTH, 3))
    put(path, (noise + 50 * (mask(number) % 4)[..., None]).astype(np.uint8))


def coco_labels(numbers, classes=CLASSES, outlines=False):
    images = [dict(id=n, file_name=f'{n}.jpg', height=HEIGHT, width=WIDTH) for n in numbers]
    annotations = []
    for n in numbers:
        for label, (x1, y1, x2, y2) in objects(n):
            entry = dict(id=len(annotations), image_id=n, category_id=label + 1, bbox=[x1, y1, x2 - x1, y2 - y1])
            entry |= dict(area=(x2 - x1) * (y2 - y1), iscrowd=0)
            annotations.append(dict(entry, segmentation=[[x1, y1, x2, y1, x2 - 5, y2, x1, y2]] if outlines else []))
    categories = [dict(id=label + 1, name=name) for label, name in enumerate(classes)]
    return dict(images=images, annotations=annotations, categories=categories)


def coco(root, classes=CLASSES, outlines=False):
    for split, numbers in SPLITS.items():
        put(root / f'annotations/{split}.json', json.dumps(coco_labels(numbers, classes, outlines), ensure_ascii=False))
        for n in numbers:
            photo(root / f'{split}/{n}.jpg', n)


def voc(root, classes=CLASSES):
    for split, numbers in SPLITS.items():
        put(root / f'ImageSets/Main/{split}.txt', ''.join(f'{n}\n' for n in numbers))
        for n in numbers:
            photo(root / f'JPEGImages/{n}.jpg', n)
            boxes = ''.join(
                f'<object><name>{escape(classes[label])}</name><bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin>'
                f'<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n'
                for label, (x1, y1, x2, y2) in objects(n)
            )
            size = f'<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>'
            put(root / f'Annotations/{n}.xml', f'<annotation>\n{size}\n{boxes}</annotation>\n')


def yolo(root, classes=CLASSES):
    put(root / 'data.yaml', f'train: images/train\nval: images/val\nnames: {json.dumps(list(classes))}\n')
    for split, numbers in SPLITS.items():
        for n in numbers:
            photo(root / f'images/{split}/{n}.jpg', n)
            lines = (
                f'{label} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} {(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n'
                for label, (x1, y1, x2, y2) in objects(n)
            )
            put(root / f'labels/{split}/{n}.txt', ''.join(lines))


def masks(root, classes=CLASSES):
    put(root / 'classes.txt', '\n'.join(classes) + '\n')
    for split, numbers in SPLITS.items():
        for n in numbers:
            photo(root / f'{split}/images/{n}.jpg', n)
            put(root / f'{split}/masks/{n}.png', mask(n))


def folders(root, classes=CLASSES):
    for split, numbers in SPLITS.items():
        for n in numbers:
            photo(root / f'{split}/{classes[n % 3]}/{n}.jpg', n)


WRITERS = dict(coco=coco, voc=voc, yolo=yolo, masks=masks, folders=folders)


def initialised(layout, *flags, root=Path('data'), **kwargs):
    """Write a folder and its config, and return the folder."""
    WRITERS[layout](root, **kwargs)
    assert plgvit('init', root, '--out', root.with_name('my.py'), *flags) == 0
    return root


def dataset_of(config, split):
    cfg = load_config(config)
    init_default_scope(cfg.default_scope)
    return DATASETS.build(cfg[f'{split}_dataloader'].dataset)


def labels_of(config, split):
    """What training will see of each image, by its number: boxes, a mask or a class."""
    dataset = dataset_of(config, split)
    labels = {}
    for index in range(len(dataset)):
        item = dataset.get_data_info(index)
        if 'instances' in item:
            seen = [(box['bbox_label'], [round(value, 3) for value in box['bbox']]) for box in item['instances']]
        elif 'gt_label' in item:
            seen = item['gt_label']
        else:
            seen = dataset.pipeline.transforms[0](item)
            seen = next(step for step in dataset.pipeline.transforms if 'Mask' in repr(step))(seen)
            seen = seen['gt_seg_map'].tolist()
        labels[int(Path(item['img_path']).stem)] = seen
    return labels


def truth(layout, split):
    of = dict(masks=lambda n: mask(n).tolist(), folders=lambda n: n % 3).get(layout, objects)
    return {n: of(n) for n in SPLITS[split]}
