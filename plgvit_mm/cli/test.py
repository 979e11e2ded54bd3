"""Score a model on its test split or on a folder of labelled images, and write a report of its mistakes."""

import argparse

from ..api.testing import test
from ..errors import UserError
from .options import add_options, call, settle_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, test, 'config', 'checkpoint', 'folder')


def run(args: argparse.Namespace) -> None:
    """Run the test, which prints its own scores."""
    args.inputs = [args.folder] if args.folder else []
    settle_model(args)
    if len(args.inputs) > 1:
        raise UserError('test takes one model and one folder. To compare two models, give the other with --against.')
    args.folder = args.inputs[0] if args.inputs else None
    call(test, args)
