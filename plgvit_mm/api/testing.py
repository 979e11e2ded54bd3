"""Scores a trained model."""

import os
from pathlib import Path
from typing import Annotated

from .common_options import CheckpointConfig, CheckpointOrOnnx, ConfigOptions, DataRoot, Device, Launcher, Tile, Verbose
from .loading import config_and_checkpoint
from .options import File, Option, name_of, validated
from .values import BOOLEAN, FOLDER, FilePath, Number

_SECONDS = Number('a number of seconds, 0 or more', minimum=0)


@validated
def test(
    checkpoint: CheckpointOrOnnx,
    config: CheckpointConfig = None,
    *,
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
) -> dict[str, float]:
    """Score a checkpoint or an ONNX file on its test split, and write a report of its mistakes.

    Returns:
        The scores, by the name of each metric.
    """
    from ..config.loading import set_work_dir
    from ..engine import running, testing
    from ..engine.output_checks import check_predictions_file, claim_folder
    from ..evaluation.page import FIGURES, PAGE
    from ..inference.backends import is_exported
    from ..inference.scoring import use_exported_model
    from ..inference.tta import check_can_use_tta
    from ..outputs import OutputFolder
    from ..tasks import task_for

    is_folder_named = work_dir is not None
    if is_folder_named:
        OutputFolder(work_dir, work_dir, [PAGE, FIGURES], force)
    cfg, _ = config_and_checkpoint(checkpoint, config, options, data_root)
    if not config:
        testing.complete(cfg)
        work_dir = work_dir or Path(checkpoint).parent
    cfg.launcher = launcher
    cfg.verbose = verbose
    set_work_dir(cfg, name_of(work_dir))
    testing.for_testing(cfg, os.fspath(checkpoint))
    cfg.report.in_work_dir = is_folder_named
    if tile is not None:
        cfg.tile_size = tile
    if show or show_dir:
        testing.set_pictures(cfg, show, name_of(show_dir), wait_time)
    if out:
        testing.set_output(cfg, os.fspath(out))
    models = [os.fspath(checkpoint)]
    if show_dir:
        claim_folder(os.fspath(show_dir), cfg, models, force)
    if out and task_for(cfg).name == 'segmentation':
        claim_folder(os.fspath(out), cfg, models, force)
    elif out:
        check_predictions_file(os.fspath(out), cfg, models, force)
    if tta:
        if is_exported(checkpoint):
            check_can_use_tta(task_for(cfg))  # upstream's tta_model can wrap only a PyTorch model
        testing.set_tta(cfg)

    if is_exported(checkpoint):
        use_exported_model(cfg, Path(checkpoint), device)
        return running.test(cfg, 'cpu')  # only the exported model's runtime uses the device
    return running.test(cfg, device)


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would run it wherever it is imported
