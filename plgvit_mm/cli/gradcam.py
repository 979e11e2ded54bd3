"""Save Grad-CAM heat maps, which show the parts of an image that a prediction relies on."""

import argparse

from ..api.gradcam import gradcam
from .options import add_options, call, settle_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, gradcam, 'config', 'checkpoint', 'inputs')


def run(args: argparse.Namespace) -> None:
    """Save one heat map for each image."""
    settle_model(args)
    call(gradcam, args)
