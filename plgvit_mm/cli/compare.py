"""Train several backbones on your data, and compare their score, speed and size.

Each backbone is trained with the same config for the same number of steps. Run the same command again to continue after
an interruption. Finished runs are kept, so you can also add backbones or seeds later.
"""

import argparse

from ..api.comparing import compare
from .allocator import reuse_freed_memory
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, compare, 'config')


def run(args: argparse.Namespace) -> None:
    """Run the comparison, which prints its own table."""
    reuse_freed_memory()
    call(compare, args)
