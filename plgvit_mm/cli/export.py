"""Write a model as ONNX, checked against PyTorch, or its backbone's weights as safetensors."""

import argparse
from pathlib import Path

from ..errors import UserError, needs_extra
from .options import add_config, config_from, side

_FORMATS = ('onnx', 'safetensors')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('checkpoint')
    parser.add_argument('--out', metavar='FILE', type=Path, help='.onnx or .safetensors (default: beside CHECKPOINT)')
    parser.add_argument('--format', choices=_FORMATS, help="default: by FILE's suffix, or onnx")
    parser.add_argument('--backbone', action='store_true', help='the backbone alone, as safetensors always is')
    parser.add_argument('--shape', type=side, nargs=2, metavar=('H', 'W'), help='a fixed input size (default: any)')
    parser.add_argument('--image', metavar='FILE', help='check on this photo as well as on made-up images')


def _target(args: argparse.Namespace) -> Path:
    kind = args.format or (args.out.suffix[1:] if args.out else 'onnx')
    source = Path(Path(args.checkpoint).name if '://' in args.checkpoint else args.checkpoint)
    part = '_backbone' if args.backbone or kind == 'safetensors' else ''
    out = args.out or source.parent / f'{source.stem}{part}.{kind}'
    if kind not in _FORMATS or out.suffix != f'.{kind}':
        raise UserError(f'--out {out}: the name must end in .{args.format or "onnx or .safetensors"}.')
    if out.resolve() == source.resolve():
        raise UserError(f'--out {out}: that is the checkpoint itself.')
    if kind == 'safetensors' and (args.shape or args.image):
        raise UserError('--shape and --image are for ONNX.')
    return out


def run(args: argparse.Namespace) -> None:
    out = _target(args)

    from ..checkpoints import write_safetensors
    from ..datasets.images import read_image
    from ..engine.predict import Predictor

    photo = read_image(args.image) if args.image else None
    predictor = Predictor(config_from(args), args.checkpoint, 'cpu')
    if out.suffix == '.safetensors':
        write_safetensors(predictor.model.backbone.state_dict(), out)
    else:
        with needs_extra('export'):
            from ..export.onnx_file import export_onnx
        for line in export_onnx(predictor, out, args.backbone, args.shape and tuple(args.shape), photo):
            print(line, flush=True)
    print(f'Wrote {out} ({out.stat().st_size / 1e6:.1f} MB)')
