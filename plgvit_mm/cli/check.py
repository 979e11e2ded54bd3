"""Look for problems in a config's data, count the classes, and save a picture of training samples.

The exit status is 1 if there is an error.
"""

import argparse

from ..api.checking import check
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, check, 'config')


def run(args: argparse.Namespace) -> int:
    """Print the findings, and return 1 if any is an error."""
    checked = call(check, args)
    print(checked)
    return 1 if checked.errors else 0
