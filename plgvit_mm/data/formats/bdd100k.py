"""BDD100K's detection labels of 2018 or 2020. They are converted as the official toolkit converts them."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.logging import print_log
from mmengine.registry import DATASETS

from ...errors import UserError
from ...files import read_json
from ..datasets.boxes import BadRecord, BoxDataset, class_index, label_error_context, parse_number
from ..datasets.folder import Item
from ..discovery.dataset_files import DatasetFiles, DataSource, Layout
from ..images import files_below
from .base import BOX_TASKS, Format

CLASSES = (
    'pedestrian',
    'rider',
    'car',
    'truck',
    'bus',
    'train',
    'motorcycle',
    'bicycle',
    'traffic light',
    'traffic sign',
)
LABELS = {name: label for label, name in enumerate(CLASSES)}
# Other names that the files use for those classes.
SYNONYMS = {'person': 'pedestrian', 'motor': 'motorcycle', 'bike': 'bicycle', 'van': 'car', 'caravan': 'car'}
# Categories that count as a crowd region of a class, and so are neither learned nor scored.
CROWD_CATEGORIES = {'other person': 'pedestrian', 'other vehicle': 'car', 'trailer': 'truck'}
# The label file of each release, the newest first. The braces stand for the split.
RELEASES = {2020: 'labels/det_20/det_{}.json', 2018: 'labels/bdd100k_labels_images_{}.json'}
HEIGHT = 720
WIDTH = 1280


class _Label(NamedTuple):
    """The fields of a label that detection needs, as the file has them. They are not validated yet."""

    category: Any
    box2d: Any
    crowd: Any
    score: Any


def _keep_detection_fields(node: dict[str, Any]) -> _Label | dict[str, Any]:
    """Drop a label's polygons and attributes while the JSON is parsed. They are most of a file of over a gigabyte."""
    if 'category' not in node and 'box2d' not in node:
        return node
    attributes = node.get('attributes')
    crowd = isinstance(attributes, dict) and attributes.get('crowd')
    return _Label(node.get('category'), node.get('box2d'), crowd, node.get('score'))


def _to_instance(label: _Label, labels: Mapping[str, int]) -> Item:
    """Convert a label to an MMDetection instance."""
    x1, y1, x2, y2 = (parse_number(label.box2d[key], key) for key in ('x1', 'y1', 'x2', 'y2'))
    if x2 + 1 < x1 or y2 + 1 < y1:
        raise BadRecord(f'the box ends before it starts: x {x1} to {x2}, y {y1} to {y2}')
    name = SYNONYMS.get(label.category) or CROWD_CATEGORIES.get(label.category) or label.category
    is_crowd = bool(label.crowd) or label.category in CROWD_CATEGORIES
    instance: Item = dict(
        bbox=[x1, y1, x2 + 1, y2 + 1],  # In the file, x2 and y2 are the last pixels inside the box.
        bbox_label=class_index(name, labels),
        ignore_flag=int(is_crowd),
    )
    if label.score is not None:
        instance['score'] = parse_number(label.score, 'score')
    return instance


def read_frames(path: str | Path, labels: Mapping[str, int] = LABELS) -> dict[str, list[Item]]:
    """Read a BDD100K file of labels or of predictions.

    Args:
        path: The JSON file.
        labels: The label of each class name.

    Returns:
        The instances of each frame, by the frame's name. A predicted instance also has a ``score``.
    """
    content = read_json(path, object_hook=_keep_detection_fields)
    frames = content.get('frames') if isinstance(content, dict) else content
    if not isinstance(frames, list):
        raise UserError(f'{path}: not BDD100K labels, which are a list of frames.')

    instances: dict[str, list[Item]] = {}
    for frame_index, frame in enumerate(frames):
        frames[frame_index] = None  # Free each frame's memory as soon as it is converted.
        with label_error_context(path, f'frame {frame_index}'):
            name = frame['name']
            if not isinstance(name, str) or name in instances:
                raise BadRecord(f'the name {name!r} is repeated or is not text')
            frame_labels = list(frame.get('labels') or ())
        instances[name] = []
        for label_index, label in enumerate(frame_labels):
            with label_error_context(path, f'frame {frame_index} ({name}), label {label_index}'):
                if not isinstance(label, _Label):
                    raise BadRecord('it has neither a category nor a box2d')
                if label.box2d is not None:
                    instances[name].append(_to_instance(label, labels))
    return instances


def _newest_release(root: str, split: str) -> int:
    """Return the newest release whose label file is in ``root``, or 2020 if there is no label file."""
    for year, pattern in RELEASES.items():
        if Path(root, pattern.format(split)).is_file():
            return year
    return 2020


@DATASETS.register_module()
class BDD100KDetDataset(BoxDataset):
    """BDD100K's 100K images, for detection.

    Args:
        split: ``'train'``, ``'val'`` or ``'test'``. The test split has no labels.
        release: The release of the labels, 2020 or 2018. The default is the newest one in ``data_root``.
            If ``ann_file`` is given, that file is read instead.
    """

    METAINFO = dict(classes=CLASSES)

    def __init__(self, split: str = 'train', release: int | None = None, **kwargs: Any) -> None:
        image_folder, *label_files = self.expected_paths(dict(kwargs, split=split, release=release))
        root = kwargs.get('data_root') or ''
        release_is_automatic = label_files and not release and not kwargs.get('ann_file')
        if release_is_automatic and _newest_release(root, 'train') != _newest_release(root, 'val'):
            message = f'{root}: train and val do not have the same label release. Set release in both datasets.'
            print_log(message, 'current', logging.WARNING)
        kwargs['data_prefix'] = dict(img=image_folder)
        kwargs['ann_file'] = label_files[0] if label_files else ''
        super().__init__(**kwargs)

    @staticmethod
    def expected_paths(cfg: Mapping[str, Any]) -> list[str]:
        """Return the image folder that a dataset with this config needs, and then its label file if it has one."""
        split = cfg.get('split', 'train')
        release = cfg.get('release') or _newest_release(cfg.get('data_root') or '', split)
        if release not in RELEASES:
            raise UserError(f"BDD100K's release must be 2020 or 2018, not {release!r}.")
        image_folder = cfg.get('data_prefix', {}).get('img', f'images/100k/{split}/')
        if cfg.get('ann_file'):
            return [image_folder, cfg['ann_file']]
        if split == 'test':
            return [image_folder]
        return [image_folder, RELEASES[release].format(split)]

    def read(self) -> list[Item]:
        """Read the frames of the label file. Without one, list the images of the folder."""
        folder = self.data_prefix['img']
        if self.ann_file:
            frames = read_frames(self.ann_file, self.labels)
        else:
            frames = {str(path.relative_to(folder)): [] for path in files_below(folder)}
        box_count = sum(len(instances) for instances in frames.values())
        print_log(f'BDD100K: {len(frames):,} frames and {box_count:,} boxes from {self.ann_file or folder}.', 'current')
        return [
            dict(img_path=os.path.join(folder, name), height=HEIGHT, width=WIDTH, instances=instances)
            for name, instances in frames.items()
        ]


def _find_label_file(json_files: list[Path], split: str) -> Path | None:
    """Return a split's label file of the newest release, in whichever folder it lies."""
    for pattern in RELEASES.values():
        name = Path(pattern.format(split)).name
        for path in json_files:
            if path.name == name:
                return path
    return None


def _find_image_folder(data_files: DatasetFiles, split: str) -> Path | None:
    """Return the folder ``100k/<split>``."""
    for path in data_files.photos:
        if path.parts[-3:-1] == ('100k', split):
            return path.parent
    return None


class Bdd100k(Format):
    """The BDD100K format."""

    name = 'bdd100k'
    title = 'BDD100K'
    dataset = 'BDD100KDetDataset'
    tasks = BOX_TASKS
    splittable = False
    needs_own_splits = True

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Look for the official label file and image folder of each split."""
        json_files = data_files.label_files({'.json'})
        parts = []
        for split in ('train', 'val'):
            label_file = _find_label_file(json_files, split)
            image_folder = _find_image_folder(data_files, split)
            if label_file and image_folder:
                arguments = dict(
                    split=split,
                    ann_file=data_files.relative(label_file),
                    data_prefix=dict(img=f'{data_files.relative(image_folder)}/'),
                )
                parts.append(DataSource(split, arguments))
        if not parts:
            return None
        return Layout(self.name, parts, classes=list(CLASSES), classes_from="BDD100K's definition")


FORMAT = Bdd100k()
