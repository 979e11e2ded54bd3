"""Save Grad-CAM heat maps, which show the parts of an image that a prediction relies on."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..errors import UserError, abridged
from .options import add_device, add_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_model(parser)
    parser.add_argument('image', nargs='+', help='one or more image files')
    parser.add_argument('--out-dir', metavar='DIR', default='gradcam', help='for the heat maps (default: %(default)s)')
    parser.add_argument(
        '--class',
        dest='target',
        metavar='NAME',
        help='the class to explain, by name or index (default: the predicted class)',
    )
    parser.add_argument(
        '--output',
        type=int,
        default=-1,
        metavar='N',
        help="the index of the backbone's feature map (default: the last)",
    )
    add_device(parser)


def _class_index(target: str | None, classes: Sequence[str]) -> int | None:
    """Return the index of the class that ``--class`` gives. A class whose name is a number is found by its name."""
    if target is None:
        return None
    if target in classes:
        return classes.index(target)
    if target.isdecimal() and int(target) < len(classes):
        return int(target)
    raise UserError(f'--class {target}: no such class. The classes are {abridged(classes, 20)}.')


def run(args: argparse.Namespace) -> None:
    """Save one heat map for each image."""
    from ..analysis.gradcam import grad_cam, overlay
    from ..api.loading import config_and_checkpoint
    from ..data.images import read_image, write_image
    from ..inference.predictor import Predictor

    paths = [Path(path) for path in args.image]
    if len({path.name for path in paths}) < len(paths):
        raise UserError('Two of the images have the same name, so one heat map would replace the other.')
    cfg, checkpoint = config_and_checkpoint(args.checkpoint, args.config, args.cfg_options)
    predictor = Predictor(cfg, args.checkpoint, args.device, checkpoint)
    target = _class_index(args.target, predictor.classes)
    for path in paths:
        image = read_image(path, predictor.meta['value_range'])
        batch = predictor.prepare(image, without=('CenterCrop',))  # so that the heat map covers the whole image
        heat, label = grad_cam(predictor.model, batch, target, args.output)
        out = Path(args.out_dir, f'{path.name}.gradcam.png')
        write_image(out, overlay(image, heat))
        remark = '' if heat.any() else ' (this feature map holds no evidence for the class)'
        print(f'{out}: {predictor.classes[label]}{remark}')
