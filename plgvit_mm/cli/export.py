"""Save a model as ONNX and check it against PyTorch, or save its backbone's weights as safetensors."""

import argparse

from ..api.exporting import export
from .options import add_options, call


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, export, 'config', 'checkpoint')


def run(args: argparse.Namespace) -> None:
    """Export the model, and print the checks."""
    print(call(export, args))
