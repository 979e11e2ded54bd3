"""Predict on images, folders or videos, and save pictures, counts and JSON results."""

import argparse
from functools import partial

from ..api.prediction import infer
from ..errors import UserError, abridged
from .options import add_options, call, settle_model
from .startup import faster_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, infer, 'config', 'checkpoint', 'inputs')


def run(args: argparse.Namespace) -> None:
    """Predict, and print a summary. If any file could not be read, end with an error."""
    from ..inference.run import RESULTS

    settle_model(args)
    predictions = call(infer, args, _while_loading=partial(faster_imports, has_config=args.config is not None))
    print(predictions)
    failed = predictions.failed
    if failed:
        total = len(predictions.done) + len(failed)
        raise UserError(f'{len(failed):,} of {total:,} files failed: {abridged(failed)}. {RESULTS} has the causes.')
