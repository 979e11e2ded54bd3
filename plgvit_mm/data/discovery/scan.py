"""Reads a whole data folder with the datasets that training will use, splits it, and collects its statistics."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from ...errors import UserError
from ..datasets.folder import Item
from ..formats import FORMATS
from ..splits.assignment import assign_splits
from ..splits.holdout import Labels
from .dataset_files import DatasetFiles, Layout
from .notes import add_counted_note, note_crowds, note_remarks, note_similar_class_names, note_unused_files
from .stats import DatasetStats, measure_images, measure_objects

DATASET_OF = {name: label_format.dataset for name, label_format in FORMATS.items()}

# The options of `init` that only some formats take.
_FORMAT_OPTIONS = ('classes', 'ignore_value', 'columns', 'mask_by', 'mask_cut', 'use_crowds')
_NOT_GIVEN: tuple[object, ...] = (None, False, [], ())


def scan_dataset(
    data_files: DatasetFiles, layout: Layout, names: Sequence[str], ignored: Collection[int] | None, val_fraction: float
) -> DatasetStats:
    """Read all labels, name the classes, assign the splits and measure the images and objects.

    Args:
        data_files: The data folder's files.
        layout: How the label format reads the folder. Its classes and dataset arguments are completed in place.
        names: The class names from ``--classes``.
        ignored: The mask values from ``--ignore-value``.
        val_fraction: The share of the training images to hold out if there is no validation split.

    Returns:
        All that is needed to choose a model and to write its config.

    Raises:
        UserError: If the labels cannot be read, or nothing could be trained on them.
    """
    data_files.options = replace(data_files.options, classes=names, ignore_value=ignored)
    label_format = FORMATS[layout.format]
    _prepare_layout(data_files, layout)
    # The two share one list of notes, so that the notes appear in the order in which they arise.
    stats = DatasetStats(data_files.root, layout.format, layout.notes)

    datasets = [_build_dataset(data_files, layout, part.arguments) for part in layout.parts]
    items = [dataset.read() for dataset in datasets]
    items = _drop_missing_images(data_files, layout, stats, items)
    label_format.name_classes(data_files, layout, stats, list(zip(datasets, items, strict=True)))
    stats.classes_from = layout.classes_from

    used_items = _fill_splits(data_files, layout, stats, items, val_fraction)
    if len(stats.classes) < label_format.least_classes:
        raise data_files.ambiguity_error(
            f'the labels hold {len(stats.classes)} class(es)', 'That is too few to learn from'
        )

    all_items = []
    unlabelled: set[Path] = set()
    for dataset, source_items in zip(datasets, items, strict=True):
        all_items += source_items
        unlabelled.update(getattr(dataset, 'unlabelled', ()))  # the datasets of AGAR and BDD100K have no such list
    note_similar_class_names(stats)
    note_crowds(data_files, stats, used_items, can_use_crowds=label_format.splittable)
    note_remarks(stats, used_items)
    note_unused_files(data_files, stats, all_items, used_items, unlabelled)

    measure_images(stats, used_items)
    measure_objects(stats, used_items)
    return stats


def _prepare_layout(data_files: DatasetFiles, layout: Layout) -> None:
    """Check the user's options against the format, and complete what the datasets need in order to read."""
    label_format = FORMATS[layout.format]
    for option in _FORMAT_OPTIONS:
        if getattr(data_files.options, option) not in _NOT_GIVEN and option not in label_format.options:
            flag = '--' + option.replace('_', '-')
            titles = [other.title for other in FORMATS.values() if option in other.options]
            raise UserError(f'{flag} is for {" and ".join(titles)}, not for {label_format.title}.')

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


def _fill_splits(
    data_files: DatasetFiles, layout: Layout, stats: DatasetStats, items: list[list[Item]], val_fraction: float
) -> list[Item]:
    """Record each split's dataset arguments and number of images, and return the records of all splits."""
    label_format = FORMATS[layout.format]
    # Naming the classes can change the arguments, such as a mask's colours, so the datasets are built again.
    datasets = [_build_dataset(data_files, layout, part.arguments) for part in layout.parts]

    def labels_in(source: int, item: Item) -> Labels:
        return datasets[source].labels_in(item)

    assignment, stats.splits_from = assign_splits(data_files, layout, items, labels_in, val_fraction)
    used_items = []
    for split, selections in assignment.items():
        for selection in selections:
            arguments = layout.parts[selection.source].arguments | selection.arguments
            selected = items[selection.source]
            if selection.arguments:
                if not label_format.splittable:
                    raise data_files.ambiguity_error(
                        f'{label_format.title} needs its own train and val labels', 'Add those that are missing'
                    )
                selected = _build_dataset(data_files, layout, arguments).take_share(selected)
            if selected:
                stats.splits.setdefault(split, []).append(arguments)
                stats.images[split] += len(selected)
                used_items += selected

    for split in ('train', 'val'):
        if split not in stats.splits:
            raise data_files.ambiguity_error(f'the {split} split would have no image', 'Label more images')
    return used_items
