"""Write a config for a labelled folder: COCO, Pascal VOC, YOLO, LabelMe, CVAT, masks, a folder a class and more."""

import argparse

from .options import add_tile, given, positive, side

_FORMATS = ('coco', 'voc', 'yolo', 'labelme', 'cvat', 'kitti', 'agar', 'bdd100k', 'masks', 'objects', 'folders')


def _mask_value(text: str) -> int | None:
    if text.lower() != 'none' and not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f'{text!r} is neither a mask value nor "none"')
    return int(text) if text.isdecimal() else None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('data', help='the folder that holds the images and their labels')
    parser.add_argument('--out', metavar='FILE', help="the config to write (default: the folder's name, with .py)")
    parser.add_argument('--force', action='store_true', help='replace FILE if it exists')
    chosen = parser.add_argument_group('in place of what suits the data')
    chosen.add_argument('--task', choices=('detection', 'instances', 'segmentation', 'classification'))
    chosen.add_argument(
        '--model', choices=('gfl', 'faster_rcnn', 'retinanet', 'mask_rcnn', 'semantic_fpn', 'upernet', 'classifier')
    )
    chosen.add_argument(
        '--backbone', metavar='NAME', help='a size of PLG-ViT, or a timm model such as timm/resnet18.a1_in1k'
    )
    chosen.add_argument(
        '--size', '--arch', choices=('nano', 'tiny', 'small', 'base'), help='the size of PLG-ViT (default: nano)'
    )
    start = chosen.add_mutually_exclusive_group()
    start.add_argument('--pretrained', metavar='FILE', help="the backbone's starting weights, which also set its size")
    start.add_argument('--scratch', action='store_true', help='start from random weights')
    chosen.add_argument('--image-size', type=side, metavar='N', help='the long side, in pixels')
    add_tile(chosen, 'where shrinking would make the objects too small')
    chosen.add_argument('--batch-size', type=positive, metavar='N', help='images a step, over all GPUs')
    chosen.add_argument('--epochs', type=positive, metavar='N')
    unclear = parser.add_argument_group('where the folder leaves it open')
    unclear.add_argument('--format', choices=_FORMATS)
    unclear.add_argument('--labels', nargs='+', metavar='PATH', default=[], help='the label files or folders to use')
    unclear.add_argument('--images', nargs='+', metavar='DIR', help='the folders of images to use')
    unclear.add_argument('--lists', nargs='+', metavar='FILE', help="the splits' lists or data.yaml to use, or none")
    unclear.add_argument('--columns', choices=('boxes', 'polygons'), help="what YOLO's longer lines hold")
    unclear.add_argument('--mask-by', choices=('colour', 'index'), help='what gives the class in masks with a palette')
    unclear.add_argument(
        '--mask-cut', type=positive, metavar='N', help='one class: the pixels of this brightness or more'
    )
    unclear.add_argument('--use-crowds', action='store_true', help='take crowds and difficult objects as objects')
    unclear.add_argument('--classes', nargs='+', metavar='NAME', default=[], help='for YOLO and masks, in order')
    unclear.add_argument(
        '--ignore-value', nargs='+', type=_mask_value, metavar='N', help='the mask value for "unlabelled", or none'
    )
    unclear.add_argument(
        '--val-fraction', type=float, default=0.2, metavar='F', help='held out if there is no val split (default: 0.2)'
    )


def run(args: argparse.Namespace) -> None:
    from ..api.initialising import init

    flags = given(args, 'force', 'task', 'model', 'size', 'pretrained', 'scratch', 'image_size', 'tile', 'batch_size')
    flags |= given(args, 'epochs', 'format', 'labels', 'images', 'lists', 'classes', 'ignore_value', 'columns')
    flags |= given(args, 'mask_by', 'mask_cut', 'use_crowds', 'val_fraction', 'backbone')
    for name, none in (('lists', 'none'), ('ignore_value', None)):
        if name in flags:
            flags[name] = [value for value in flags[name] if value != none]
    print(init(args.data, args.out, **flags))
