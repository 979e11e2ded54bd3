"""Helpers that read back the datasets of the config my.py, which a test has written for the folder data/."""

from collections import Counter
from pathlib import Path

from plgvit_mm.data.formats import LoadIndexMask

from ..folders import dataset_of


def items(split, config='my.py'):
    """Return the record of each image in a split."""
    dataset = dataset_of(config, split)
    return [dataset.get_data_info(index) for index in range(len(dataset))]


def files(split):
    """Return the paths of a split's images from the data folder, sorted."""
    root = Path('data').absolute()
    return sorted(Path(item['img_path']).relative_to(root).as_posix() for item in items(split))


def stems(split):
    """Return the stems of a split's images, sorted."""
    return sorted(Path(name).stem for name in files(split))


def boxes(split):
    """Count each (class name, x1, y1, x2, y2) in a split, without the ignored objects."""
    names = dataset_of('my.py', split).metainfo['classes']
    counts = Counter()
    for item in items(split):
        for instance in item['instances']:
            if not instance['ignore_flag']:
                corners = [round(value) for value in instance['bbox']]
                counts[(names[instance['bbox_label']], *corners)] += 1
    return counts


def pixels(split):
    """Count the mask pixels of each class in a split whose images are 64 wide and 48 high."""
    names = dataset_of('my.py', split).metainfo['classes']
    counts = dict.fromkeys(names, 0)
    for item in items(split):
        mask = LoadIndexMask()(dict(item, ori_shape=(48, 64)))['gt_seg_map']
        for label, name in enumerate(names):
            counts[name] += int((mask == label).sum())
    return counts
