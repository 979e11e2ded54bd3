"""Scores a trained model."""

import os
from pathlib import Path
from typing import Annotated

from ..errors import UserError
from .common_options import CheckpointConfig, CheckpointOrOnnx, ConfigOptions, DataRoot, Device, Launcher, Tile, Verbose
from .options import File, Option, name_of, validated
from .reading_options import Classes, Columns, Format, IgnoreValue, Images, Labels, Lists, MaskBy, MaskCut, UseCrowds
from .values import BOOLEAN, FILE, FOLDER, FilePath, Number

_SECONDS = Number('a number of seconds, 0 or more', minimum=0)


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
    for name, value in reading_flags.items():
        if value and not folder:
            flag = '--' + name.replace('_', '-')
            raise UserError(f'{flag} says how to read a folder. Give one: plgvit test MODEL FOLDER.')
    if against and launcher != 'none':
        raise UserError('--against runs in one process. Start it without a launcher.')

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
        for note in new.use_folder(folder, reading_flags):
            print(note, flush=True)
        if old:
            old.use_folder(folder, reading_flags)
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
