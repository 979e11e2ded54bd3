"""Make starting weights: train the backbone to reproduce a public teacher's features on unlabelled images."""

import argparse

from ..api.distilling import distill
from .allocator import reuse_freed_memory
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, distill, 'images')


def run(args: argparse.Namespace) -> None:
    """Train the backbone, and write its weights."""
    reuse_freed_memory()
    call(distill, args)
