"""Score a model on its test split, and write a report of its mistakes."""

import argparse

from ..api.testing import test
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, test, 'config', 'checkpoint')


def run(args: argparse.Namespace) -> None:
    """Run the test, which prints its own scores."""
    call(test, args)
