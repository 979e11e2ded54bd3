"""Writes a config for a folder of labelled images."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from .. import zoo
from ..data.format_names import FormatName
from ..errors import UserError
from ..files import write_text
from .options import File, Option, name_of, validated
from .values import (
    BOOLEAN,
    FILE,
    FOLDER,
    IMAGE_SIDE,
    POSITIVE_INTEGER,
    TILE_SIDE,
    Choice,
    FilePath,
    Integer,
    ListOf,
    Number,
    Text,
)

if TYPE_CHECKING:
    from ..data.discovery.stats import DatasetStats
    from ..scaffold.start import Start
    from ..tasks.base import Plan

# The titles of the groups in --help.
_MODEL = 'the model and its training (by default, chosen to suit the data)'
_DATA = 'how to read the folder (init asks for these when it needs them)'

_LABEL_PATHS = ListOf(FilePath('PATH'), 'a list of paths', may_be_empty=True)
_IMAGE_FOLDERS = ListOf(FOLDER, 'a list of folders', may_be_empty=True)
_LIST_FILES = ListOf(FILE, 'a list of files', takes_none=True)
_CLASS_NAMES = ListOf(Text(), "a list of names, such as ['cat', 'dog']", may_be_empty=True)
_MASK_VALUES = ListOf(
    Integer('a mask value from 0 to 65535, or none', 0, 65535), 'a list of mask values from 0 to 65535', takes_none=True
)
_FRACTION = Number('a number above 0 and below 1', 0.000001, 0.999999)  # the config keeps six decimals


@dataclass(frozen=True)
class Initialised:
    """The result of :func:`init`. It can be used as the config's path, and printing it shows the summary.

    Attributes:
        config: The path of the config.
        found: The statistics of the dataset.
        plan: The model, image size, batch size and epochs that were chosen.
        start: The backbone and its starting weights.
    """

    config: Path
    found: 'DatasetStats'
    plan: 'Plan'
    start: 'Start'

    def __fspath__(self) -> str:
        return str(self.config)

    def __str__(self) -> str:
        from ..scaffold.summary import format_summary

        return format_summary(self.config, self.found, self.plan, self.start)


@validated
def init(
    data: Annotated[File, Option(FOLDER, 'the folder that holds the images and their labels')],
    out: Annotated[File | None, Option(FILE, "the config to write (default: the folder's name, with .py)")] = None,
    *,
    force: Annotated[bool, Option(BOOLEAN, 'replace the config if it exists')] = False,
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
    batch_size: Annotated[
        int | None, Option(POSITIVE_INTEGER, 'the images in one optimiser step, over all GPUs', group=_MODEL)
    ] = None,
    epochs: Annotated[int | None, Option(POSITIVE_INTEGER, 'the number of epochs', group=_MODEL)] = None,
    format: Annotated[str | None, Option(Choice(get_args(FormatName)), 'the label format', group=_DATA)] = None,
    labels: Annotated[Sequence[File], Option(_LABEL_PATHS, 'use only these label files or folders', group=_DATA)] = (),
    images: Annotated[Sequence[File], Option(_IMAGE_FOLDERS, 'use only these image folders', group=_DATA)] = (),
    lists: Annotated[
        Sequence[File] | None,
        Option(_LIST_FILES, "the files that list each split's images, or a data.yaml; none uses no list", group=_DATA),
    ] = None,
    classes: Annotated[
        Sequence[str], Option(_CLASS_NAMES, 'the class names for YOLO labels or masks, in order', group=_DATA)
    ] = (),
    ignore_value: Annotated[
        Sequence[int] | None, Option(_MASK_VALUES, 'the mask values that mean "unlabelled", or none', group=_DATA)
    ] = None,
    columns: Annotated[
        str | None,
        Option(Choice(['boxes', 'polygons']), 'how to read YOLO lines with more than four coordinates', group=_DATA),
    ] = None,
    mask_by: Annotated[
        str | None,
        Option(Choice(['colour', 'index']), 'what gives the class of a pixel in a mask with a palette', group=_DATA),
    ] = None,
    mask_cut: Annotated[
        int | None,
        Option(POSITIVE_INTEGER, 'read masks as foreground and background, cut at this brightness', group=_DATA),
    ] = None,
    use_crowds: Annotated[
        bool, Option(BOOLEAN, 'treat crowds and difficult objects as ordinary objects', group=_DATA)
    ] = False,
    val_fraction: Annotated[
        float, Option(_FRACTION, 'the share of images to validate on, if there is no validation split', group=_DATA)
    ] = 0.2,
) -> Initialised:
    """Write a config for a folder of labelled images. Nothing in the folder is changed.

    An empty list for ``lists`` or ``ignore_value`` means what ``none`` means on the command line.

    Returns:
        The path of the config, with what was read from the folder and the settings that were chosen.

    Raises:
        UserError: If an argument is invalid, or if the folder cannot be read without a further argument.
    """
    root = Path(os.path.abspath(os.path.expanduser(data)))
    if not root.is_dir():
        raise UserError(f'{data}: not a folder. Give the folder that holds the images and their labels.')
    config = Path(out or f'{root.name}.py')
    _check_config_path(config, force)
    if model:
        task = _task_of(model, task)
    if backbone and size and backbone != size:
        raise UserError(f'--backbone {backbone} and --size {size} name different backbones. Give one of them.')

    from ..data.discovery.dataset_files import DatasetFiles, DiscoveryOptions
    from ..data.discovery.detect_format import detect_layout
    from ..data.discovery.scan import scan_dataset
    from ..scaffold.config_file import config_text
    from ..scaffold.plan import choose_plan, default_model
    from ..scaffold.start import choose_start, prefer_whole_model

    start = choose_start(backbone or size, name_of(pretrained), scratch)

    discovery_options = DiscoveryOptions(
        format=format,
        images=_paths_inside(root, '--images', images),
        lists=None if lists is None else _paths_inside(root, '--lists', lists),
        classes=classes,
        ignore_value=ignore_value,
        columns=columns,
        mask_by=mask_by,
        mask_cut=mask_cut,
        use_crowds=use_crowds,
    )
    files = DatasetFiles(root, _paths_inside(root, '--labels', labels), discovery_options)
    layout = detect_layout(files, task, format)
    stats = scan_dataset(files, layout, classes, ignore_value, val_fraction)

    model = model or default_model(stats, task)
    if not pretrained and not scratch:
        start = prefer_whole_model(start, model)
    plan = choose_plan(stats, model, start, image_size=image_size, tile=tile, batch_size=batch_size, epochs=epochs)
    write_text(config, config_text(stats, plan, start))
    return Initialised(config, stats, plan, start)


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


def _paths_inside(root: Path, flag: str, names: Sequence[File]) -> list[Path]:
    return [_path_inside(root, flag, name) for name in names]


def _path_inside(root: Path, flag: str, name: File) -> Path:
    """Find a path in the data folder. It may be given relative to that folder, or to the current one."""
    for candidate in (root / name, name):
        path = Path(os.path.abspath(candidate))
        if path.exists() and path.is_relative_to(root):
            return path
    raise UserError(f'{flag} {name}: no such file or folder in {root}.')
