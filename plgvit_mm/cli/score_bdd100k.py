"""Score a file of BDD100K predictions, in the official format, as the official toolkit does."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('labels', help='a label file of either release')
    parser.add_argument('predictions')


def run(args: argparse.Namespace) -> None:
    from ..evaluation.bdd100k import score_submission

    for name, value in score_submission(args.labels, args.predictions).items():
        print(f'{name:<6}{value:>11.6f}')
