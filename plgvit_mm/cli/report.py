"""Write finished runs as the paper's tables, beside the paper's figures, and plot their curves."""

import argparse

from ..api.report import report
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, report, 'work_dirs')


def run(args: argparse.Namespace) -> None:
    """Print the tables, and save them with the curves."""
    call(report, args)
