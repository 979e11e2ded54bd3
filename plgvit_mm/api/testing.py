"""Scores a trained model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, get_args

from ..data.format_names import FormatName
from ..errors import UserError
from .common_options import CheckpointConfig, CheckpointOrOnnx, ConfigOptions, DataRoot, Device, Launcher, Tile, Verbose
from .options import File, Option, name_of, validated
from .values import BOOLEAN, FILE, FOLDER, Choice, FilePath, ListOf, Number

_SECONDS = Number('a number of seconds, 0 or more', minimum=0)
_IMAGE_FOLDERS = ListOf(FOLDER, 'a list of folders', may_be_empty=True)
_READING = 'how to read the folder (test asks for these when it needs them)'


@validated
def test(
    checkpoint: CheckpointOrOnnx,
    config: CheckpointConfig = None,
    *,
    folder: Annotated[
        File | None,
        Option(
            FOLDER,
            "a folder or ZIP file of labelled images, in any format, to score in place of the config's test split",
        ),
    ] = None,
    against: Annotated[
        File | None, Option(FILE, 'an older checkpoint or ONNX file, to score on the same images and compare with')
    ] = None,
    work_dir: Annotated[
        File | None,
        Option(
            FOLDER,
            "the folder for the report and the log (default: the checkpoint's, or work_dirs/CONFIG if you give a "
            'config, and in it a new numbered folder for the report)',
        ),
    ] = None,
    data_root: DataRoot = None,
    options: ConfigOptions = None,
    out: Annotated[
        File | None,
        Option(
            FilePath('PATH'),
            'save the predictions: in a .pkl file, in a .json file for a detector, or in a folder for a segmenter',
        ),
    ] = None,
    force: Annotated[bool, Option(BOOLEAN, 'replace a named output that exists')] = False,
    tile: Tile = None,
    tta: Annotated[bool, Option(BOOLEAN, 'merge the results for mirrored and rescaled images')] = False,
    show: Annotated[bool, Option(BOOLEAN, 'show the predictions in a window')] = False,
    show_dir: Annotated[File | None, Option(FOLDER, 'save pictures of the predictions in this folder')] = None,
    wait_time: Annotated[float, Option(_SECONDS, 'the seconds for which the window shows each picture')] = 2,
    device: Device = None,
    launcher: Launcher = 'none',
    verbose: Verbose = False,
    format: Annotated[str | None, Option(Choice(get_args(FormatName)), 'the label format', group=_READING)] = None,
    images: Annotated[Sequence[File], Option(_IMAGE_FOLDERS, 'use only these image folders', group=_READING)] = (),
) -> dict[str, float]:
    """Score a checkpoint or an ONNX file on its test split or on a new folder, and write a report of its mistakes.

    Images that the model was trained on are left out. A folder's classes are matched with the model's by name.

    Returns:
        The scores, by the name of each metric.
    """
    if config and Path(config).is_dir():
        raise UserError(
            f'{config}: this is a folder, and not a config. Give the model first, or in Python use folder=.'
        )
    if folder and data_root:
        raise UserError('Give either a folder to score or --data-root, not both.')
    if not folder and (format or images):
        raise UserError('--format and --images say how to read a folder. Give one: plgvit test MODEL FOLDER.')
    if against and launcher != 'none':
        raise UserError('--against runs in one process. Start it without a launcher.')

    from ..data.discovery.dataset_files import DiscoveryOptions
    from ..engine import testing
    from ..evaluation.page import FIGURES, PAGE
    from ..outputs import OutputFolder
    from .scoring_runs import ScoringRun, check_comparable, run_against

    if work_dir is not None:
        OutputFolder(work_dir, work_dir, [PAGE, FIGURES], force)  # It refuses a folder that has a report.
    new = ScoringRun(checkpoint, config, options, data_root)
    old = ScoringRun(against) if against else None
    if old:
        check_comparable(new, old)

    if folder:
        image_folders = [Path(os.path.abspath(path)) for path in images]
        reading = DiscoveryOptions(format=format, images=image_folders)
        for note in new.use_folder(folder, reading):
            print(note, flush=True)
        if old:
            old.use_folder(folder, reading)
    else:
        new.use_own_data()
        if old:
            old.use_data_of(new)

    new.cfg.launcher = launcher
    new.cfg.verbose = verbose
    new.set_work_dir(work_dir)
    if show or show_dir:
        testing.set_pictures(new.cfg, show, name_of(show_dir), wait_time)
    if out:
        testing.set_output(new.cfg, os.fspath(out))
    runs = [new, old] if old else [new]
    for run in runs:
        run.set_prediction(tile, tta)
    new.claim_outputs(out, show_dir, [run.file for run in runs], force)
    return run_against(new, old, device) if old else new.run(device)


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would run it wherever it is imported
