"""Time PLG-ViT beside ResNet-18, Swin and ConvNeXt on this hardware, or time your own models."""

import argparse

from ..api.benchmark import benchmark
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, benchmark)


def run(args: argparse.Namespace) -> None:
    """Run the benchmark, which prints its own tables."""
    call(benchmark, args)
