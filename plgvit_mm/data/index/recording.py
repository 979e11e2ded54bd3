"""Records scanned folders as one dataset: builds its index, collects its statistics and writes the notes on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from ...errors import UserError, abridged
from ..datasets.folder import Item
from ..discovery.manifest import SPLITS
from ..discovery.notes import add_counted_note, note_crowds, note_remarks, note_similar_class_names, note_unused_files
from ..discovery.scan import OVERLAP_NOTE, FolderScan, plan_splits
from ..discovery.stats import DatasetStats, measure_images, measure_objects
from ..formats import FORMATS
from ..splits.assignment import SplitPlan, dataset_location
from .building import DEFAULT_VAL_FRACTION, BuiltIndex, build_index
from .images import FoundImage, class_names_in
from .records import Index


@dataclass(frozen=True)
class RecordedDataset:
    """The result of :func:`record_dataset`.

    Attributes:
        built: The index, and what happened while it was built.
        stats: The statistics of all folders together.
    """

    built: BuiltIndex
    stats: DatasetStats


def record_dataset(
    scans: Sequence[FolderScan], val_fraction: float | None, earlier: Index | None = None
) -> RecordedDataset:
    """Give each image its split, and measure the images and their objects.

    Args:
        scans: The data folders.
        val_fraction: The share of the images to hold out where there is no validation split, if the user gave one.
        earlier: An earlier index, whose images keep their splits.

    Raises:
        UserError: If nothing could be trained on these folders.
    """
    _check_same_kind_of_labels(scans)
    plans = plan_splits(scans)
    if val_fraction:
        _check_val_fraction_is_used(scans, plans)
    if earlier:
        built = build_index(scans, plans, val_fraction or earlier.val_fraction, earlier.entries)
    else:
        built = build_index(scans, plans, val_fraction or DEFAULT_VAL_FRACTION)
    _check_trainable(scans[0], built)

    for number, (scan, plan) in enumerate(zip(scans, plans, strict=True)):
        _describe_folder(scan, plan, built, number)
    stats = _combined_stats(scans, built)
    note_similar_class_names(stats)
    _note_left_out(stats, built)
    _note_validation_gaps(stats, built)

    used_items = []
    for images in built.used.values():
        used_items += [image.item for image in images]
    stats.labelled_items = _numbered_items(scans, built.used['train'] + built.used['val'], stats.classes)
    measure_images(stats, used_items)
    measure_objects(stats, used_items)
    return RecordedDataset(built, stats)


def _check_same_kind_of_labels(scans: Sequence[FolderScan]) -> None:
    first = FORMATS[scans[0].layout.format]
    for scan in scans[1:]:
        other = FORMATS[scan.layout.format]
        if not set(first.tasks) & set(other.tasks):
            raise UserError(
                f'{scan.stats.root}: its labels ({other.title}) are for {other.tasks[0]}, but those of '
                f'{scans[0].stats.root} ({first.title}) are for {first.tasks[0]}. One model learns one task.'
            )


def _check_val_fraction_is_used(scans: Sequence[FolderScan], plans: Sequence[SplitPlan]) -> None:
    formats = [FORMATS[scan.layout.format] for scan in scans]
    if not any(label_format.splittable for label_format in formats):
        raise UserError(f'--val-fraction is not for {formats[0].title}, which has its own rule for its splits.')
    if not any(plan.needs_draw for plan in plans):
        scans[0].stats.notes.append('The data has a validation split, so --val-fraction is only for data added later.')


def _check_trainable(scan: FolderScan, built: BuiltIndex) -> None:
    classes = built.index.classes
    if len(classes) < FORMATS[scan.layout.format].least_classes:
        raise scan.data_files.ambiguity_error(
            f'the labels hold {len(classes)} class(es)', 'That is too few to learn from'
        )
    if not built.used['train'] and built.overlapping:
        raise scan.data_files.ambiguity_error(
            f'every training image is in another split too, such as {built.overlapping[0].path}',
            'Keep each image in one split, or remove the validation images so that some are drawn',
        )
    for split in ('train', 'val'):
        if not built.used[split]:
            raise scan.data_files.ambiguity_error(f'the {split} split would have no image', 'Label more images')


def _describe_folder(scan: FolderScan, plan: SplitPlan, built: BuiltIndex, number: int) -> None:
    """Fill in one folder's splits and image counts, and note what it holds that is doubtful or not used."""
    stats = scan.stats
    used_items = []
    for split in SPLITS:
        images = [image for image in built.used[split] if image.folder == number]
        if images:
            sources = sorted({image.source for image in images})
            stats.splits[split] = [scan.layout.parts[source].arguments for source in sources]
            stats.images[split] = len(images)
            used_items += [image.item for image in images]

    stats.splits_from = plan.origin
    if plan.needs_draw:
        draw = 'a draw that keeps related images together'
        stats.splits_from = f'{plan.origin} and {draw}' if plan.origin else draw
        fraction = built.index.val_fraction
        stats.notes.append(
            f'There is no validation split, so about {fraction:.0%} of the training images are held out.'
        )
        _note_held_sequences(stats, plan)

    note_crowds(scan.data_files, stats, used_items, can_use_crowds=FORMATS[stats.format].splittable)
    note_remarks(stats, used_items)
    # The images that the index leaves out have notes of their own.
    left_out = [*built.overlapping, *built.replaced, *built.lost_label_file]
    explained = [image.item for image in left_out if image.folder == number]
    note_unused_files(scan.data_files, stats, scan.all_items(), used_items + explained, scan.unlabelled)


def _note_held_sequences(stats: DatasetStats, plan: SplitPlan) -> None:
    val_sources = stats.splits.get('val', [])
    train_sources = stats.splits.get('train', [])
    if plan.sources_are_sequences and val_sources and not any(source in train_sources for source in val_sources):
        names = abridged(dataset_location(source) for source in val_sources)
        stats.notes.append(f'{names}: held out whole, because the folders look like video sequences.')


def _combined_stats(scans: Sequence[FolderScan], built: BuiltIndex) -> DatasetStats:
    folders = [scan.stats for scan in scans]
    notes = []
    for folder in folders:
        prefix = f'{folder.root.name}: ' if len(folders) > 1 else ''
        notes += [prefix + note for note in folder.notes]
    mask_values = folders[0].mask_values
    if mask_values:
        mask_values = extend_mask_values(mask_values, len(built.index.classes))
    return replace(
        folders[0],
        notes=notes,
        images=built.index.split_sizes(),
        classes=list(built.index.classes),
        mask_values=mask_values,
        unused=sum(folder.unused for folder in folders),
        folders=folders,
    )


def extend_mask_values(values: Sequence[int], class_count: int) -> list[int]:
    """Return the mask values of some classes, followed by the lowest free values for the classes after them."""
    free_values = [value for value in range(class_count) if value not in values]
    return [*values, *free_values][:class_count]


def _numbered_items(scans: Sequence[FolderScan], images: Sequence[FoundImage], classes: Sequence[str]) -> list[Item]:
    """Return the images' records as training will get them, with an index into ``classes`` for each class name."""
    label_of_name = {name: label for label, name in enumerate(classes)}

    @cache
    def mask_settings(folder: int, source: int) -> Item:
        scan = scans[folder]
        first_item = scan.datasets[source].load_data_list()[0]
        return dict(first_item, mask_values=scan.stats.mask_values, ignore_values=scan.stats.ignore_values)

    items = []
    for image in images:
        if 'seg_map_path' in image.item:
            items.append({**mask_settings(image.folder, image.source), **image.item})
            continue
        labels = [label_of_name[name] for name in class_names_in(image.item, scans[image.folder].stats.classes)]
        if 'instances' in image.item:
            pairs = zip(image.item['instances'], labels, strict=True)
            items.append(dict(image.item, instances=[dict(instance, bbox_label=label) for instance, label in pairs]))
        else:
            items.append(dict(image.item, gt_label=labels[0]))
    return items


def _paths(images: Sequence[FoundImage]) -> list[str]:
    return [image.path for image in images]


def _note_left_out(stats: DatasetStats, built: BuiltIndex) -> None:
    add_counted_note(stats, OVERLAP_NOTE, _paths(built.overlapping))
    add_counted_note(
        stats, 'images are there twice, and are used once, with the labels of the later folder', _paths(built.replaced)
    )
    add_counted_note(
        stats,
        'images stay in the split that they had before, although their folder or list names another',
        _paths(built.kept),
    )
    add_counted_note(
        stats,
        'images have lost their label file, and are left out until they have one, which may be empty',
        _paths(built.lost_label_file),
    )


def _note_validation_gaps(stats: DatasetStats, built: BuiltIndex) -> None:
    """Note the classes that training has and validation lacks. ``plgvit check`` does so for masks too."""
    if stats.mask_values:
        return
    counts: dict[str, Counter[str]] = {'train': Counter(), 'val': Counter()}
    for split, split_counts in counts.items():
        for image in built.used[split]:
            split_counts.update(class_names_in(image.item, built.index.folders[image.folder].classes))
    if counts['train'] and not counts['val']:
        stats.notes.append('The validation images hold no object, so their score will mean nothing. Label some.')
        return
    lacking = [repr(name) for name in stats.classes if counts['train'][name] and not counts['val'][name]]
    add_counted_note(stats, 'classes are in no validation image, so the score will say nothing about them', lacking)
