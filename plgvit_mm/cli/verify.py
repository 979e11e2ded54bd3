"""Check that the backbone's fast implementations give the plain one's values and gradients on this hardware."""

import argparse

from ..api.verification import verify
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, verify)


def run(args: argparse.Namespace) -> int:
    """Print each check as it ends, and return 1 if any failed."""
    passed = call(verify, args)
    return 0 if passed else 1
