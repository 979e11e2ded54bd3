"""Write a config for folders of labelled images, or take new images into one. No image or label is changed.

It reads COCO, Pascal VOC, YOLO, LabelMe, CVAT, masks, one folder per class, and more.
"""

import argparse

from ..api.initialising import init
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, init, 'data')


def run(args: argparse.Namespace) -> None:
    """Write the config, and print its summary."""
    print(call(init, args))
