"""Write a model as ONNX, checked against PyTorch, or its backbone's weights as safetensors."""

import argparse
from pathlib import Path

from .options import add_model, given, side


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser, data=True)
    parser.add_argument('--out', metavar='FILE', type=Path, help='.onnx or .safetensors (default: beside CHECKPOINT)')
    parser.add_argument('--format', choices=('onnx', 'safetensors'), help="default: by FILE's suffix, or onnx")
    parser.add_argument('--backbone', action='store_true', help='the backbone alone, as safetensors always is')
    parser.add_argument('--shape', type=side, nargs=2, metavar=('H', 'W'), help='a fixed input size (default: any)')
    parser.add_argument('--image', metavar='FILE', help='check on this photo as well as on made-up images')
    parser.add_argument(
        '--batch', action='store_true', help="a detector takes any batch, and gives each object's image"
    )
    parser.add_argument(
        '--precision', choices=('fp32', 'fp16', 'int8'), help='the last two are scored beside the first'
    )
    parser.add_argument('--tracer', action='store_true', help="PyTorch's older exporter: far quicker, with opset 17")


def run(args: argparse.Namespace) -> None:
    from ..api.exporting import export

    flags = given(args, 'out', 'format', 'backbone', 'shape', 'image', 'batch', 'precision', 'tracer', 'data_root')
    print(export(args.checkpoint, args.config, options=args.cfg_options, **flags))
