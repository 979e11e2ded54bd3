"""Writes the text that ``plgvit init`` prints: what it read from the folder, and which settings it chose."""

import shlex
from pathlib import Path

from .. import zoo
from ..checkpoints.classes import describe_matches
from ..checkpoints.files import read_safetensors_meta
from ..data.discovery.stats import DatasetStats
from ..data.formats import FORMATS
from ..data.splits.assignment import dataset_location
from ..errors import abridged, counted
from ..shipped import find_weights
from ..tasks.base import Plan
from .start import Start

_MAX_LISTED = 12  # classes or mask values


def format_summary(config: Path, index: Path, stats: DatasetStats, plan: Plan, start: Start) -> str:
    """Return the summary of a config that ``init`` has written."""
    paragraphs = [*describe_data(stats), _describe_settings(stats, plan, start)]
    notes = [f'Note: {note}' for note in (*stats.notes, *plan.notes)]
    if notes:
        paragraphs.append(notes)
    paragraphs.append([f'Wrote {config} and {index}. Next, run: plgvit check {shlex.quote(str(config))}'])
    return '\n\n'.join('\n'.join(lines) for lines in paragraphs)


def row(title: str, text: str) -> str:
    """Return one line of a summary."""
    return f'  {title:<13}{text}'


def describe_data(stats: DatasetStats) -> list[list[str]]:
    """Return a paragraph for each data folder, as a list of lines."""
    return [_describe_folder(folder) for folder in stats.folders]


def _describe_folder(stats: DatasetStats) -> list[str]:
    lines = [f'Data in {stats.root}', row('Format', FORMATS[stats.format].title)]
    for split in stats.splits:
        lines.append(row(split.capitalize(), _describe_split(stats, split)))
    if stats.splits_from:
        lines.append(row('Splits from', stats.splits_from))
    if stats.unused:
        lines.append(row('Not used', f'{stats.unused:,} image files'))

    names = abridged(map(repr, stats.classes), _MAX_LISTED)
    lines.append(row('Classes', f'{len(stats.classes)}, named by {stats.classes_from}: {names}'))
    if stats.mask_values:
        values = abridged(stats.mask_values, _MAX_LISTED)
        ignored = abridged(stats.ignore_values) or 'none'
        lines.append(row('Mask values', f'{values}, in the order of the classes. Ignored values: {ignored}'))
    return lines


def _describe_split(stats: DatasetStats, split: str) -> str:
    """Say how many images a split has, and where they and their labels are."""
    image_folders = []
    label_locations = []
    for arguments in stats.splits[split]:
        folders = dict(arguments.get('data_prefix', {}))
        image_folders.append(folders.pop('img', '.'))
        label_folders = list(folders.values())
        label_locations.append(label_folders[0] if label_folders else dataset_location(arguments))

    images = f'{counted(stats.images[split], "image")} in {_list_paths(stats.root, image_folders)}'
    if stats.format == 'folders' and label_locations == image_folders:
        return images
    if label_locations == image_folders:
        return f'{images}, with their labels beside them'
    return f'{images}, with their labels in {_list_paths(stats.root, label_locations)}'


def _list_paths(root: Path, paths: list[str]) -> str:
    """List each path once, beginning with the name of the data folder."""
    names = []
    for path in dict.fromkeys(paths):
        name = Path(root.name, path).as_posix()
        if (root / path).is_dir():
            name += '/'
        names.append(name)
    return abridged(names)


def _describe_settings(stats: DatasetStats, plan: Plan, start: Start) -> list[str]:
    backbone = start.backbone if start.is_timm else f'PLG-ViT {start.backbone}'
    lines = [
        'Settings, and the flags that change them',
        row('Task', f'{zoo.MODELS[plan.model].task} (--task)'),
        row('Model', f'{plan.model} (--model)'),
        row('Backbone', f'{backbone} (--backbone)'),
        row('Weights', f'{start.description} (--pretrained, --scratch)'),
    ]
    if start.weights and start.whole_model:
        known_classes = read_safetensors_meta(find_weights(start.weights))['dataset_meta']['classes']
        lines.append(row('', describe_matches(known_classes, stats.classes)))

    if plan.tile:
        input_size = f'tiles of {plan.tile} pixels, given to the model at {plan.image_size} pixels'
    else:
        input_size = f'{plan.image_size} pixels'
    short_side, long_side = stats.size
    lines += [
        row('Image size', f'{input_size}; your images are typically {long_side}×{short_side} (--image-size, --tile)'),
        row('Mirroring', f'{plan.mirroring} (--mirror)'),
        row('Batch size', f'{plan.batch} (--batch-size)'),
        row('Epochs', f'{plan.epochs}, which is {plan.steps:,} steps (--epochs)'),
    ]
    return lines
