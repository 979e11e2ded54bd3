"""Saves Grad-CAM heat maps, which show the parts of an image that a prediction relies on."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from ..errors import UserError, abridged
from ..outputs import OutputFolder
from .common_options import Checkpoint, CheckpointConfig, ConfigOptions, Device
from .options import File, Option, validated
from .values import BOOLEAN, FILE, FOLDER, Integer, ListOf, Text


@validated
def gradcam(
    checkpoint: Checkpoint,
    inputs: Annotated[Sequence[File], Option(ListOf(FILE, 'a list of files'), 'one or more image files')],
    config: CheckpointConfig = None,
    *,
    out_dir: Annotated[
        File | None, Option(FOLDER, 'the folder for the heat maps (default: gradcam, then gradcam_2, and so on)')
    ] = None,
    force: Annotated[bool, Option(BOOLEAN, 'replace heat maps that exist')] = False,
    target: Annotated[
        str | None,
        Option(Text(), 'the class to explain, by name or index (default: the predicted class)', flag='--class'),
    ] = None,
    output: Annotated[
        int, Option(Integer('an integer'), "the index of the backbone's feature map; -1 is the last")
    ] = -1,
    device: Device = None,
    options: ConfigOptions = None,
) -> None:
    """Save one heat map for each image, and print its path with the class that it explains."""
    from ..analysis.gradcam import grad_cam, overlay
    from ..data.images import read_image, write_image
    from ..inference.predictor import Predictor
    from .loading import config_and_checkpoint

    paths = [Path(path) for path in inputs]
    if len({path.name for path in paths}) < len(paths):
        raise UserError('Two of the images have the same name, so one heat map would replace the other.')
    names = [f'{path.name}.gradcam.png' for path in paths]
    output_folder = OutputFolder(out_dir, 'gradcam', names, force, inputs=paths)
    cfg, saved = config_and_checkpoint(checkpoint, config, options)
    predictor = Predictor(cfg, os.fspath(checkpoint), device, saved)
    class_index = _class_index(target, predictor.classes)
    folder = output_folder.create()
    for path, name in zip(paths, names, strict=True):
        image = read_image(path, predictor.meta['value_range'])
        batch = predictor.prepare(image, without=('CenterCrop',))  # so that the heat map covers the whole image
        heat, label = grad_cam(predictor.model, batch, class_index, output)
        out = folder / name
        write_image(out, overlay(image, heat))
        remark = '' if heat.any() else ' (this feature map holds no evidence for the class)'
        print(f'{out}: {predictor.classes[label]}{remark}')


def _class_index(target: str | None, classes: Sequence[str]) -> int | None:
    """Return the index of the class that ``--class`` gives. A class whose name is a number is found by its name."""
    if target is None:
        return None
    if target in classes:
        return classes.index(target)
    if target.isdecimal() and int(target) < len(classes):
        return int(target)
    raise UserError(f'--class {target}: no such class. The classes are {abridged(classes, 20)}.')
