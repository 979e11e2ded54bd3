"""Helpers that write a small project, with its data in data/ and its config in my.py, and that read its splits."""

from pathlib import Path

import numpy as np
from mmengine.registry import DATASETS
from PIL import Image

import plgvit_mm
from plgvit_mm.config.loading import datasets_of, load_config

from ..folders import put


def photo(path, number):
    """Write an image that differs from all others, and whose number is in its first pixel."""
    pixels = np.random.default_rng(number).integers(0, 255, (32, 32, 3), np.uint8)
    pixels[0, 0] = (number % 256, number // 256, 0)
    put(Path(path), pixels)


def number_of(path):
    """Return the number of an image from :func:`photo`. It does not depend on the file's name or bytes."""
    with Image.open(path) as image:
        low, high, _ = image.getpixel((0, 0))
    return low + 256 * high


def class_of(number):
    """Return the class of an image, or of its one object."""
    return ('cat', 'dog')[number % 2]


def add_to_class_folders(numbers, root='data'):
    for number in numbers:
        photo(f'{root}/{class_of(number)}/p{number}.png', number)


def add_to_yolo(numbers, root='data', subfolder='', names=('cat', 'dog'), stem='p{}'):
    for number in numbers:
        name = stem.format(number)
        photo(f'{root}/images/{subfolder}/{name}.png', number)
        put(Path(f'{root}/labels/{subfolder}/{name}.txt'), f'{names.index(class_of(number))} 0.5 0.5 0.5 0.5\n')
    put(Path(root, 'classes.txt'), '\n'.join(names) + '\n')


def init(data='data', **options):
    return plgvit_mm.init(data, 'my.py', scratch=True, image_size=32, epochs=1, **options)


def update(*more, **options):
    return plgvit_mm.init(more, update='my.py', **options)


def datasets(config='my.py', **arguments):
    """Return a function that builds a split of a config, as the files are at that moment."""
    cfg = load_config(config)

    def build(split):
        [settings] = datasets_of(cfg, split)
        return DATASETS.build(dict(settings, pipeline=[], **arguments))

    return build


def records(dataset):
    return [dataset.get_data_info(index) for index in range(len(dataset))]


def numbers(dataset):
    """Return the numbers of a dataset's images."""
    return {number_of(item['img_path']) for item in records(dataset)}


def classes_by_number(dataset):
    """Return the name of each image's class, or of its first object's."""
    names = dataset.metainfo['classes']
    classes = {}
    for item in records(dataset):
        label = item['gt_label'] if 'gt_label' in item else item['instances'][0]['bbox_label']
        classes[number_of(item['img_path'])] = names[label]
    return classes
