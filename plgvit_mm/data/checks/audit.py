"""Runs all the checks on the datasets of a config."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from mmengine.dataset import BaseDataset

from ...errors import abridged
from ..datasets.folder import Item
from ..images import may_be_cut_short
from .changes import check_changes, data_location
from .contents import ImageReport, check_image
from .findings import Findings, Level
from .labels import check_boxes, check_classes, check_coco_names, check_remarks, count_labels

_THREADS = 8


class _ImageToOpen(NamedTuple):
    item: Item
    overlap_reported: bool  # its path has already shown that it is a training image too
    is_suspect: bool  # its file may be cut short, so it is decoded in any case


class Audit:
    """Checks datasets against each other, against their files and against the model. Creating it runs the checks.

    Args:
        model: The model's config.
        datasets: The built dataset of each split, with ``'train'`` first if there is one.
        limit: How many images of each dataset to open, spread evenly, or ``None`` for all. Every record is checked.
        decode: Whether to decode each opened image, and not only its header.

    Attributes:
        findings: The problems.
        classes: The class names of the first split.
        counts: For each split, the number of objects, images or pixels of each class index.
        images: The number of images in each split.
        opened: The number of images that were opened in each split.
        location: The folders that the data is in.
    """

    def __init__(
        self, model: Mapping[str, Any], datasets: Mapping[str, object], limit: int | None, decode: bool
    ) -> None:
        self.findings = Findings()
        self.counts: dict[str, Counter[int]] = defaultdict(Counter)
        self.images: Counter[str] = Counter()
        self.opened: Counter[str] = Counter()
        self._file_system = _CachedFileSystem()
        self._training_images: dict[str, str] = {}  # their paths, by real path and by the hash of the file
        self._first_with_hash: dict[str, tuple[str, object]] = {}  # an image's path and its labels
        self._counts_pixels = False

        unwrapped = {}
        classes = {}
        for split, dataset in datasets.items():
            inner_datasets = list(_unwrap(dataset))
            if inner_datasets:
                unwrapped[split] = inner_datasets
                classes[split] = tuple(inner_datasets[0].metainfo.get('classes') or ())
        self.classes: tuple[str, ...] = next(iter(classes.values()), ())
        if self.classes:
            check_classes(model, classes, self.findings)

        all_datasets = list(itertools.chain.from_iterable(unwrapped.values()))
        self.location = data_location(all_datasets)
        check_changes(all_datasets, self.findings)
        for split, inner_datasets in unwrapped.items():
            for inner in inner_datasets:
                check_coco_names(inner, self.findings)
                to_open = self._check_records(split, inner, limit)
                self._check_images(split, to_open, decode, _value_range_of(inner))
        if 'train' in unwrapped:
            self._check_class_coverage()
        if 'train' in unwrapped and 'val' in unwrapped:
            self._check_validation_coverage()

    def _check_records(self, split: str, dataset: BaseDataset, limit: int | None) -> list[_ImageToOpen]:
        """Check every record, and return the sample of images to open."""
        total = len(dataset)
        self.images[split] += total
        sample_size = min(limit or total, total)
        sampled = set(np.linspace(0, total - 1, sample_size).round().astype(int).tolist())

        to_open = []
        for index in range(total):
            item = dataset.get_data_info(index)
            path = item.get('img_path')
            if not isinstance(path, str) or '://' in path:  # not a local file
                continue
            self.counts[split].update(count_labels(item))
            missing = self._first_missing_file(item)
            if missing:
                self.findings.add(Level.FATAL, f'Missing files in {split}', missing)
                continue
            check_remarks(item, self.findings)
            self._check_same_labels(item)
            if 'seg_map_path' in item and 'instances' not in item:
                self._counts_pixels = True
            if 'instances' in item:
                check_boxes(item, self.findings)
            overlaps = self._check_overlap(split, self._file_system.real_path(path), path)
            is_suspect = may_be_cut_short(path)
            if index in sampled or is_suspect:
                to_open.append(_ImageToOpen(item, overlaps, is_suspect))
        return to_open

    def _check_same_labels(self, item: Item) -> None:
        """Report an image that is there twice with different labels. Only a dataset with an index knows the hashes."""
        if 'img_hash' not in item:
            return
        boxes = sorted((instance['bbox_label'], instance['bbox']) for instance in item.get('instances', ()))
        labels = hash(repr((item.get('gt_label'), boxes)))
        first_path, first_labels = self._first_with_hash.setdefault(item['img_hash'], (item['img_path'], labels))
        if labels != first_labels:
            example = f'{item["img_path"]} is the same as {first_path}'
            self.findings.add(Level.WARNING, 'Identical images with different labels', example)

    def _first_missing_file(self, item: Item) -> str | None:
        paths = [item['img_path']]
        if 'instances' not in item:
            paths.append(item.get('seg_map_path'))
        for path in paths:
            if path and not self._file_system.exists(path):
                return path
        return None

    def _check_images(
        self, split: str, images: list[_ImageToOpen], decode: bool, value_range: Sequence[float] | None
    ) -> None:
        def check(image: _ImageToOpen) -> ImageReport:
            return check_image(image.item, len(self.classes), decode or image.is_suspect, value_range)

        self.opened[split] += len(images)
        with ThreadPoolExecutor(_THREADS) as pool:
            for image, report in zip(images, pool.map(check, images), strict=True):
                for level, kind, example in report.findings:
                    self.findings.add(level, kind, example)
                self.counts[split] += report.pixels
                if report.digest and not image.overlap_reported:
                    self._check_overlap(split, report.digest, image.item['img_path'])

    def _check_overlap(self, split: str, identity: str, path: str) -> bool:
        """Remember a training image, or report an image of another split that is one. Return whether it was reported.

        Args:
            split: The image's split.
            identity: The image's real path, or the hash of its file.
            path: The image's path as the dataset gives it.
        """
        if split == 'train':
            self._training_images[identity] = path
            return False
        if identity not in self._training_images:
            return False
        training_path = self._training_images[identity]
        example = path if path == training_path else f'{path} is the same as {training_path}'
        self.findings.add(Level.ERROR, f'Images in both train and {split}, which make the score too high', example)
        return True

    def _check_class_coverage(self) -> None:
        """Check that the training split has labels, and has every class that another split has."""
        train_counts = self.counts['train']
        if not train_counts:
            if self.opened['train'] and self.classes:
                self.findings.add(Level.FATAL, 'Nothing to learn', 'the training split has no label of any class')
            return
        for split, counts in self.counts.items():
            untrained = [
                repr(name) for label, name in enumerate(self.classes) if counts[label] and not train_counts[label]
            ]
            if untrained:
                self.findings.add(Level.WARNING, f'Classes in {split} but not in train', abridged(untrained, 12))

    def _check_validation_coverage(self) -> None:
        """Check that the validation split has labels, and has every class that training has."""
        train_counts = self.counts['train']
        val_counts = self.counts['val']
        if not train_counts or (self._counts_pixels and self.opened['val'] < self.images['val']):
            return  # the masks that were not opened may hold any class
        if not val_counts:
            example = 'no validation image has a label of any class. Add some that do'
            self.findings.add(Level.ERROR, 'Nothing to score', example)
            return
        unscored = [
            repr(name) for label, name in enumerate(self.classes) if train_counts[label] and not val_counts[label]
        ]
        if unscored:
            kind = 'Classes in train but not in val, about which the score says nothing'
            self.findings.add(Level.WARNING, kind, abridged(unscored, 12))


def _unwrap(dataset: Any) -> Iterator[BaseDataset]:
    """Yield the datasets inside wrappers such as ``ConcatDataset`` and ``RepeatDataset``."""
    if getattr(dataset, 'datasets', None):
        for inner in dataset.datasets:
            yield from _unwrap(inner)
    elif hasattr(dataset, 'dataset'):
        yield from _unwrap(dataset.dataset)
    elif isinstance(dataset, BaseDataset):
        yield dataset


def _value_range_of(dataset: BaseDataset) -> Sequence[float] | None:
    """Return the ``value_range`` of the pipeline's loading step, if it has one."""
    transforms = dataset.pipeline.transforms
    if not transforms:
        return None
    return getattr(transforms[0], 'value_range', None)


class _CachedFileSystem:
    """Looks at each folder only once. On network storage that is far quicker than asking about each file."""

    def __init__(self) -> None:
        self._names_in = cache(_names_in_folder)
        self._real_folder = cache(os.path.realpath)

    def exists(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return name in self._names_in(folder or '.') or os.path.exists(path)

    def real_path(self, path: str) -> str:
        """Return the path with the symbolic links among its folders resolved."""
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)


def _names_in_folder(folder: str) -> frozenset[str]:
    if not os.path.isdir(folder):
        return frozenset()
    return frozenset(os.listdir(folder))
