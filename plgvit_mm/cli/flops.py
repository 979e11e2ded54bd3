"""Count the parameters and multiply-accumulates of each part of a model. It needs no dataset."""

import argparse

from ..api.flops import flops
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, flops, 'config')


def run(args: argparse.Namespace) -> None:
    """Print the table of costs."""
    call(flops, args)
