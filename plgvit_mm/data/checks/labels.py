"""The checks on classes and boxes. They open no image, so they are cheap enough to cover every record."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mmengine.dataset import BaseDataset

from ...errors import abridged, class_mismatch
from ...files import read_json
from ..datasets.folder import Item, unusable_box_reason
from .findings import Findings, Level

_HEAD_KEYS = ('bbox_head', 'mask_head', 'decode_head', 'auxiliary_head', 'head')
_TOLERATED_OVERHANG = 0.02  # how far a box may reach beyond its image, as a fraction of the image's side


def check_classes(model: Mapping[str, Any], classes: Mapping[str, tuple[str, ...]], findings: Findings) -> None:
    """Check that all splits have the same classes, and that each head of the model predicts that many.

    Args:
        model: The model's config.
        classes: The class names of each split.
        findings: Receives the problems.
    """
    first_split, *other_splits = classes
    expected = classes[first_split]
    for split in other_splits:
        if classes[split] != expected:
            example = f'{first_split}: {_quoted(expected, 30)}\n{split}: {_quoted(classes[split], 30)}'
            findings.add(Level.FATAL, 'The splits differ in their classes, or in their order', example)
    for key, num_classes in _num_classes_of_heads(model):
        if num_classes != len(expected):
            example = f'{key} is {num_classes}, but the data has {len(expected)}: {_quoted(expected, 8)}'
            findings.add(Level.FATAL, 'A head has the wrong number of classes', example)


def _quoted(names: Sequence[str], limit: int) -> str:
    return abridged(map(repr, names), limit)


def _num_classes_of_heads(model: Mapping[str, Any], prefix: str = 'model') -> Iterator[tuple[str, int]]:
    """Yield the config key and the value of ``num_classes`` for each head that tells classes apart."""
    if isinstance(model.get('roi_head'), Mapping):
        yield from _num_classes_of_heads(model['roi_head'], f'{prefix}.roi_head')
    for key in _HEAD_KEYS:
        heads = model.get(key) or []
        if isinstance(heads, Mapping):
            heads = [heads]
        for head in heads:
            if head.get('num_classes') and not head.get('class_agnostic'):
                yield f'{prefix}.{key}.num_classes', head['num_classes']


def check_coco_names(dataset: BaseDataset, findings: Findings) -> None:
    """Look for a misspelt class in MMDetection's COCO dataset, which silently drops what the config does not name."""
    category_ids = vars(dataset).get('cat_ids', ())
    # A class of the config that is not in the label file has a negative id.
    if not any(isinstance(category_id, int) and category_id < 0 for category_id in category_ids):
        return
    in_config = dataset.metainfo['classes']
    in_file = [category['name'] for category in read_json(dataset.ann_file)['categories']]
    if set(in_file) - set(in_config):
        findings.add(Level.FATAL, dataset.ann_file, class_mismatch(in_config, in_file))


def check_remarks(item: Item, findings: Findings) -> None:
    """Repeat what the label reader remarked on in one image's labels."""
    for remark in item.get('remarks', ()):
        findings.add(Level.WARNING, remark[0].upper() + remark[1:], item['img_path'])


def check_boxes(item: Item, findings: Findings) -> None:
    """Check the boxes of one image."""
    for instance in (*item['instances'], *item.get('left_out', ())):
        problem = _box_problem(instance['bbox'], item)
        if problem:
            level, kind = problem
            corners = ', '.join(f'{value:.0f}' for value in instance['bbox'])
            size = f'{item.get("width", 0)}×{item.get("height", 0)}'
            findings.add(level, kind, f'{item["img_path"]}: ({corners}) in {size}')


def _box_problem(box: Sequence[float], item: Item) -> tuple[Level, str] | None:
    height = item.get('height', 0)
    width = item.get('width', 0)
    reason = unusable_box_reason(box, height, width)
    if reason == 'outside':
        return Level.ERROR, 'Boxes wholly outside their image'
    if reason == 'empty':
        if 'left_out' not in item:  # only the folder datasets leave such boxes out
            return None
        return Level.WARNING, 'Boxes with no area, which are left out'
    if height and width:
        x1, y1, x2, y2 = box
        overhang = max(-x1 / width, -y1 / height, x2 / width - 1, y2 / height - 1)
        if overhang > _TOLERATED_OVERHANG:
            return Level.WARNING, 'Boxes that reach beyond their image, and will be clipped'
    return None


def count_labels(item: Item) -> Counter[int]:
    """Count one image's objects by class index, or count its classification labels."""
    if 'instances' in item:
        return Counter(instance['bbox_label'] for instance in item['instances'] if not instance.get('ignore_flag'))
    label = item.get('gt_label')
    if label is None:
        return Counter()
    if isinstance(label, list):
        return Counter(label)
    return Counter([int(label)])
