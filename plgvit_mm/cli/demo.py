"""Train and score a small Mask R-CNN on synthetic shapes, to see that the install works. It downloads nothing."""

import argparse

from ..api.demo import demo
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, demo)


def run(args: argparse.Namespace) -> None:
    """Run the demo, which prints its own results."""
    call(demo, args)
