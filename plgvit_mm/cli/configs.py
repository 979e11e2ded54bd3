"""List the configs that come with the package. Any command takes these names in place of a config file."""

import argparse

from ..shipped import config_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing, as the command takes no arguments."""


def run(args: argparse.Namespace) -> None:
    """Print one name on each line."""
    print('\n'.join(config_names()))
