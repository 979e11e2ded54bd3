"""Reads a whole data folder with the datasets that training will use, and finds the splits that it gives."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from ...errors import UserError
from ..datasets.folder import Item
from ..formats import FORMATS
from ..splits.assignment import SplitPlan, assign_splits
from .dataset_files import DatasetFiles, Layout
from .detect_format import detect_layout
from .notes import add_counted_note
from .stats import DatasetStats

OVERLAP_NOTE = 'images are in both training and another split, and are left out of training'

# The options of `init` that only some formats take.
_FORMAT_OPTIONS = ('classes', 'ignore_value', 'columns', 'mask_by', 'mask_cut', 'use_crowds')
_NOT_GIVEN: tuple[object, ...] = (None, False, [], ())


@dataclass
class FolderScan:
    """A data folder whose labels have been read.

    Attributes:
        data_files: Its files.
        layout: How its label format reads it.
        stats: Its classes and the notes for the user. The rest is filled in once the images have their splits.
        datasets: The dataset of each source of labels.
        items: The image records of each source.
        unlabelled: The images that were left out because they have no label file.
    """

    data_files: DatasetFiles
    layout: Layout
    stats: DatasetStats
    datasets: list[BaseDataset]
    items: list[list[Item]]
    unlabelled: set[Path]

    def all_items(self) -> list[Item]:
        """Return the image records of all sources."""
        return list(itertools.chain.from_iterable(self.items))


def scan_folder(data_files: DatasetFiles, task: str | None = None) -> FolderScan:
    """Detect a folder's label format, read all its labels and name its classes.

    Args:
        data_files: The data folder's files, with the user's options.
        task: If given, only the formats for this task are tried.

    Raises:
        UserError: If the labels cannot be read.
    """
    layout = detect_layout(data_files, task, data_files.options.format)
    label_format = FORMATS[layout.format]
    _prepare_layout(data_files, layout)
    # The two share one list of notes, so that the notes appear in the order in which they arise.
    stats = DatasetStats(data_files.root, layout.format, layout.notes)

    datasets = [_build_dataset(data_files, layout, part.arguments) for part in layout.parts]
    items = [dataset.read() for dataset in datasets]
    items = _drop_missing_images(data_files, layout, stats, items)
    label_format.name_classes(data_files, layout, stats, list(zip(datasets, items, strict=True)))
    stats.classes_from = layout.classes_from

    unlabelled: set[Path] = set()
    for dataset in datasets:
        unlabelled.update(getattr(dataset, 'unlabelled', ()))  # the datasets of AGAR and BDD100K have no such list
    # Naming the classes can change the arguments, such as a mask's colours, so the datasets are built again.
    datasets = [_build_dataset(data_files, layout, part.arguments) for part in layout.parts]
    return FolderScan(data_files, layout, stats, datasets, items, unlabelled)


def plan_splits(scans: Sequence[FolderScan]) -> list[SplitPlan]:
    """Return for each folder the splits that its own lists, manifests or folder names give."""
    plans = []
    for scan in scans:
        plan = assign_splits(scan.data_files, scan.layout, scan.items, is_alone=len(scans) == 1)
        _select_images(scan, plan)
        plans.append(plan)
    if any('val' in plan.assignment and 'train' not in plan.assignment for plan in plans):
        for plan in plans:
            plan.needs_draw = False  # the user has given a folder for validation
    return plans


def _select_images(scan: FolderScan, plan: SplitPlan) -> None:
    """Fill in the split of each image. One that several splits list is left out of training."""
    label_format = FORMATS[scan.layout.format]
    overlapping = []
    for split in ('val', 'test', 'train'):
        for selection in plan.assignment.get(split, ()):
            cannot_select = selection.arguments and not label_format.splittable
            if cannot_select or (plan.needs_draw and label_format.needs_own_splits):
                raise scan.data_files.ambiguity_error(
                    f'{label_format.title} needs its own train and val labels', 'Add those that are missing'
                )
            selected = scan.items[selection.source]
            if selection.arguments:
                arguments = scan.layout.parts[selection.source].arguments | selection.arguments
                selected = _build_dataset(scan.data_files, scan.layout, arguments).take_share(selected)
            for item in selected:
                first_split = plan.split_of.setdefault((selection.source, item['img_path']), split)
                if split == 'train' and first_split != 'train':
                    overlapping.append(Path(item['img_path']).name)
    add_counted_note(scan.stats, OVERLAP_NOTE, overlapping)


def _prepare_layout(data_files: DatasetFiles, layout: Layout) -> None:
    """Check the user's options against the format, and complete what the datasets need in order to read."""
    label_format = FORMATS[layout.format]
    for option in _FORMAT_OPTIONS:
        if getattr(data_files.options, option) not in _NOT_GIVEN and option not in label_format.options:
            flag = '--' + option.replace('_', '-')
            titles = [other.title for other in FORMATS.values() if option in other.options]
            raise UserError(f'{flag} is for {" and ".join(titles)}, not for {label_format.title}.')
    if data_files.options.lists is not None and not label_format.splittable:
        raise UserError(f'--lists is not for {label_format.title}, which has its own rule for its splits.')
    if data_files.options.images and label_format.name == 'agar':
        raise UserError('--images is not for AGAR, whose photos are found by their numbers.')

    label_format.prepare(data_files, layout)
    for name, count in Counter(layout.classes).items():
        if count > 1:
            raise UserError(f'{layout.classes_from}: the class {name!r} is named twice.')
    if data_files.options.use_crowds:
        for part in layout.parts:
            part.arguments['use_crowds'] = True


def _build_dataset(data_files: DatasetFiles, layout: Layout, arguments: dict[str, Any]) -> BaseDataset:
    """Build the format's dataset without reading any file yet."""
    dataset_class = DATASETS.get(FORMATS[layout.format].dataset)
    return dataset_class(
        data_root=str(data_files.root), metainfo=dict(classes=layout.classes), lazy_init=True, **arguments
    )


def _drop_missing_images(
    data_files: DatasetFiles, layout: Layout, stats: DatasetStats, items: list[list[Item]]
) -> list[list[Item]]:
    """Return each source's records without those whose image is missing, and make the config skip them too."""
    if not FORMATS[layout.format].splittable:  # its dataset has no skip_missing
        return items
    known_images = {str(path) for path in data_files.images}
    missing: list[str] = []
    remaining = []
    for part, source_items in zip(layout.parts, items, strict=True):
        paths = [item['img_path'] for item in source_items]
        absent = [path for path in paths if path not in known_images and not Path(path).is_file()]
        if absent:
            part.arguments['skip_missing'] = True
            source_items = [item for item in source_items if Path(item['img_path']).is_file()]
            missing += absent
        remaining.append(source_items)

    if len(missing) > sum(len(source_items) for source_items in remaining):
        raise data_files.ambiguity_error(
            f'{len(missing):,} labelled images are missing, such as {missing[0]}', 'Add them, or remove their labels'
        )
    add_counted_note(stats, 'labelled images are missing, and are left out', [Path(path).name for path in missing])
    return remaining
