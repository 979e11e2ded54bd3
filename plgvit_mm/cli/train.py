"""Train a detector, a segmenter or a classifier."""

import argparse
import os

from ..api.training import train
from .allocator import reuse_freed_memory
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, train, 'config')


def run(args: argparse.Namespace) -> None:
    """Train, and print the scores and the path of the checkpoint to use."""
    reuse_freed_memory()
    result = call(train, args)
    is_main_process = os.environ.get('RANK', '0') == '0'
    if result.summary and is_main_process:
        print(f'\n{result.summary}')
    if result.best and is_main_process:
        which = 'last' if result.best == result.last else 'best'
        print(f'The {which} model: {result.best}')
