"""Writes a config and its index for folders of labelled images, or updates them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from .. import zoo
from ..errors import UserError
from ..files import write_text
from ..outputs import output_file
from .options import File, Option, name_of, validated
from .reading_options import (
    READING,
    Classes,
    Columns,
    Format,
    IgnoreValue,
    Images,
    Labels,
    Lists,
    MaskBy,
    MaskCut,
    UseCrowds,
    discovery_arguments,
)
from .values import (
    BOOLEAN,
    FILE,
    IMAGE_SIDE,
    POSITIVE_INTEGER,
    TILE_SIDE,
    Choice,
    FilePath,
    ListOf,
    Number,
    Text,
)

if TYPE_CHECKING:
    from ..data.discovery.dataset_files import DatasetFiles
    from ..data.discovery.scan import FolderScan
    from ..data.discovery.stats import DatasetStats
    from ..scaffold.start import Start
    from ..scaffold.updating import Updated
    from ..tasks.base import Plan

# The titles of the groups in --help.
_MODEL = 'the model and its training (by default, chosen to suit the data)'

_DATA_FOLDERS = ListOf(FilePath('DATA'), 'a folder or a list of folders', may_be_empty=True)
_FRACTION = Number('a number above 0 and below 1', 0.000001, 0.999999)  # the config keeps six decimals


@dataclass(frozen=True)
class Initialised:
    """The result of :func:`init`. It can be used as the config's path, and printing it shows the summary.

    Attributes:
        config: The path of the config.
        index: The path of its index, which records the split of each image.
        found: The statistics of the dataset.
        plan: The model, image size, batch size and epochs that were chosen.
        start: The backbone and its starting weights.
    """

    config: Path
    index: Path
    found: 'DatasetStats'
    plan: 'Plan'
    start: 'Start'

    def __fspath__(self) -> str:
        return str(self.config)

    def __str__(self) -> str:
        from ..scaffold.summary import format_summary

        return format_summary(self.config, self.index, self.found, self.plan, self.start)


@validated
def init(
    data: Annotated[
        File | Sequence[File], Option(_DATA_FOLDERS, 'the folders or ZIP files that hold the images and their labels')
    ] = (),
    out: Annotated[File | None, Option(FILE, "the config to write (default: the folder's name, with .py)")] = None,
    *,
    force: Annotated[bool, Option(BOOLEAN, 'replace the config if it exists, and split the images anew')] = False,
    update: Annotated[
        File | None,
        Option(FilePath('CONFIG'), 'take new images and folders into this config, and keep its splits and your edits'),
    ] = None,
    task: Annotated[str | None, Option(Choice(zoo.TASK_NAMES), 'what the model should predict', group=_MODEL)] = None,
    model: Annotated[
        str | None, Option(Choice(zoo.MODELS), 'the model, which also sets the task', group=_MODEL)
    ] = None,
    backbone: Annotated[
        str | None,
        Option(
            Text(),
            f'a size of PLG-ViT, or a timm model such as timm/resnet18.a1_in1k (default: {zoo.DEFAULT_SIZE})',
            group=_MODEL,
        ),
    ] = None,
    size: Annotated[
        str | None, Option(Choice(zoo.SIZES), 'the size of PLG-ViT; the same as naming it as backbone', group=_MODEL)
    ] = None,
    pretrained: Annotated[
        File | None,
        Option(FILE, 'starting weights for the backbone, which also set its size', group=_MODEL, excludes='scratch'),
    ] = None,
    scratch: Annotated[bool, Option(BOOLEAN, 'start from random weights', group=_MODEL)] = False,
    image_size: Annotated[
        int | None, Option(IMAGE_SIDE, 'resize images so that their long side has this many pixels', group=_MODEL)
    ] = None,
    tile: Annotated[
        int | None,
        Option(
            TILE_SIDE,
            'cut images into tiles of this many pixels, or 0 for no tiles '
            '(default: tiles only if resizing would make the objects too small)',
            group=_MODEL,
        ),
    ] = None,
    mirror: Annotated[
        str | None,
        Option(
            Choice(['yes', 'no']),
            'whether training also uses mirrored images (default: yes, unless a mirror turns one class into another)',
            group=_MODEL,
        ),
    ] = None,
    batch_size: Annotated[
        int | None, Option(POSITIVE_INTEGER, 'the images in one optimiser step, over all GPUs', group=_MODEL)
    ] = None,
    epochs: Annotated[int | None, Option(POSITIVE_INTEGER, 'the number of epochs', group=_MODEL)] = None,
    format: Format = None,
    labels: Labels = (),
    images: Images = (),
    lists: Lists = None,
    classes: Classes = (),
    ignore_value: IgnoreValue = None,
    columns: Columns = None,
    mask_by: MaskBy = None,
    mask_cut: MaskCut = None,
    use_crowds: UseCrowds = False,
    val_fraction: Annotated[
        float | None,
        Option(
            _FRACTION,
            'the share of images to hold out if there is no validation split (default: 0.2)',
            group=READING,
        ),
    ] = None,
) -> 'Initialised | Updated':
    """Write a config for folders of labelled images, with an index of their splits. No image or label is changed.

    An empty list for ``lists`` or ``ignore_value`` means what ``none`` means on the command line.

    Returns:
        The path of the config, with what was read from the folder and the settings that were chosen.

    Raises:
        UserError: If an argument is invalid, or if the folder cannot be read without a further argument.
    """
    reading_flags = dict(
        format=format,
        labels=labels,
        images=images,
        lists=lists,
        classes=classes,
        ignore_value=ignore_value,
        columns=columns,
        mask_by=mask_by,
        mask_cut=mask_cut,
        use_crowds=use_crowds,
    )
    paths = _data_paths(data)
    if update:
        other_flags = dict(
            out=out,
            force=force,
            task=task,
            model=model,
            backbone=backbone,
            size=size,
            pretrained=pretrained,
            scratch=scratch,
            image_size=image_size,
            tile=tile,
            mirror=mirror,
            batch_size=batch_size,
            epochs=epochs,
        )
        _refuse_with_update(other_flags)
        return _update(Path(update), paths, reading_flags, val_fraction)

    if not paths:
        raise UserError('Give the folder that holds the images and their labels, or a config with --update.')
    config = Path(out or f'{paths[0].stem if paths[0].is_file() else paths[0].name}.py')
    _check_config_path(config, force)
    if model:
        task = _task_of(model, task)
    if backbone and size and backbone != size:
        raise UserError(f'--backbone {backbone} and --size {size} name different backbones. Give one of them.')

    from ..data.index.recording import record_dataset
    from ..data.index.records import INDEX_SUFFIX, write_index
    from ..scaffold.config_file import config_text
    from ..scaffold.plan import choose_plan, default_model
    from ..scaffold.start import choose_start, start_for_model

    start = choose_start(backbone or size, name_of(pretrained), scratch)
    roots, notes = _unpacked(paths, config)
    recorded = record_dataset(_scan_folders(roots, reading_flags, task), val_fraction)
    stats = recorded.stats
    stats.notes[:0] = notes

    model = model or default_model(stats, task)
    if not pretrained and not scratch:
        start = start_for_model(start, model)
    plan = choose_plan(
        stats, model, start, image_size=image_size, tile=tile, mirror=mirror, batch_size=batch_size, epochs=epochs
    )

    index = output_file(None, config.with_suffix(INDEX_SUFFIX), force)  # another config may use an index that is there
    text = config_text(stats, plan, start, index.name)
    write_index(index, recorded.built.index)
    write_text(config, text)
    return Initialised(config, index, stats, plan, start)


def _update(config: Path, paths: list[Path], reading_flags: dict[str, Any], val_fraction: float | None) -> 'Updated':
    if config.suffix != '.py' or not config.is_file():
        raise UserError(f'--update {config}: no such config. Give the .py file that `plgvit init` wrote.')

    from ..scaffold.updating import update_config

    roots, notes = _unpacked(paths, config)
    list_folder = None
    if _given_flags(reading_flags):
        list_folder = partial(_list_folder, flags=reading_flags)
    updated = update_config(config, roots, list_folder, val_fraction)
    updated.found.notes[:0] = notes
    return updated


def _given_flags(flags: Mapping[str, object]) -> list[str]:
    """Return the flags that the user has given. An empty list counts, since it stands for the word ``none``."""
    given = [name for name, value in flags.items() if value is not None and value is not False and value != ()]
    without_meaning = [name for name in ('labels', 'images', 'classes') if flags.get(name) == []]
    return ['--' + name.replace('_', '-') for name in given if name not in without_meaning]


def _refuse_with_update(flags: Mapping[str, object]) -> None:
    given = _given_flags(flags)
    if given:
        raise UserError(
            f'{given[0]} cannot be given with --update, which changes only the data. Edit the config instead.'
        )


def _data_paths(data: File | Sequence[File]) -> list[Path]:
    """Return the absolute path of each folder or ZIP file, once."""
    paths = []
    for name in [data] if isinstance(data, (str, os.PathLike)) else data:
        path = Path(os.path.abspath(os.path.expanduser(name)))
        if not path.is_dir() and not (path.is_file() and path.suffix.lower() == '.zip'):
            raise UserError(
                f'{name}: not a folder. Give the folder or ZIP file that holds the images and their labels.'
            )
        paths.append(path)
    return list(dict.fromkeys(paths))


def _unpacked(paths: list[Path], config: Path) -> tuple[list[Path], list[str]]:
    """Unpack each ZIP file beside the config. Return the data folders, and a note for each ZIP file."""
    from ..data.discovery.archives import is_archive, unpack

    roots = []
    notes = []
    for path in paths:
        root = path
        if is_archive(path):
            root = unpack(path, Path(os.path.abspath(config)).parent)
            notes.append(f'Unpacked {path.name} into {root}. The config reads that folder.')
        roots.append(root)
    return roots, notes


def _list_folder(root: Path, flags: Mapping[str, Any]) -> 'DatasetFiles':
    """List a data folder's files, to be read as the user's flags say."""
    from ..data.discovery.dataset_files import DatasetFiles

    return DatasetFiles(root, *discovery_arguments(root, flags))


def _scan_folders(roots: list[Path], flags: Mapping[str, Any], task: str | None) -> list['FolderScan']:
    """Read the labels of each folder. Class numbers without names get those of the first folder."""
    from ..data.discovery.scan import scan_folder
    from ..data.index.folders import name_numbered_classes

    scans = [scan_folder(_list_folder(root, flags), task) for root in roots]
    for scan in scans[1:]:
        name_numbered_classes(scan, scans[0].stats.classes, scans[0].stats.mask_values)
    return scans


def _check_config_path(path: Path, force: bool) -> None:
    if path.suffix != '.py':
        raise UserError(f'--out {path}: the name of a config must end in .py.')
    if os.path.lexists(path) and not force:
        raise UserError(f'{path}: the file exists. Choose another --out, or replace it with --force.')


def _task_of(model: str, requested_task: str | None) -> str:
    """Return the name of a model's task, which must agree with the task that the user asked for."""
    task = zoo.MODELS[model].task
    if requested_task not in (None, task):
        raise UserError(f'--model {model} is for --task {task}, not {requested_task}.')
    return task
