"""List the shipped configs."""

import argparse

from ..shipped import config_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> None:
    print('\n'.join(config_names()))
