"""Score a file of BDD100K predictions, in the official format, as the official toolkit does."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument('labels', help='a label file of either release of BDD100K')
    parser.add_argument('predictions', help='a JSON file of predictions')


def run(args: argparse.Namespace) -> None:
    """Print each score."""
    from ..evaluation.bdd100k import score_submission

    for name, value in score_submission(args.labels, args.predictions).items():
        print(f'{name:<6}{value:>11.6f}')
