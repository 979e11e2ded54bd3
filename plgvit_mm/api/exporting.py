"""Writing a model as ONNX, or its backbone as safetensors."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..checkpoints.files import write_safetensors
from ..data.images import read_image
from ..errors import UserError, needs_extra
from ..inference.predictor import Predictor
from ..shipped import PREFIX, find_weights
from .loading import File, config_and_checkpoint

FORMATS = ('onnx', 'safetensors')
PRECISIONS = ('fp32', 'fp16', 'int8')


@dataclass(frozen=True)
class Exported:
    """The written file, which this serves as, and a line for each check. As text, it is what the command prints."""

    path: Path
    lines: list[str]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return '\n'.join([*self.lines, f'Wrote {self.path} ({self.path.stat().st_size / 1e6:.1f} MB)'])


def _target(checkpoint: str, out: Path | None, wanted: str | None, part: str) -> Path:
    kind = wanted or (out.suffix[1:] if out else 'onnx')
    source = Path(Path(checkpoint).name if '://' in checkpoint else checkpoint.removeprefix(PREFIX))
    out = out or source.parent / f'{source.stem}{"_backbone" if kind == "safetensors" else part}.{kind}'
    if kind not in FORMATS or out.suffix != f'.{kind}':
        raise UserError(f'--out {out}: the name must end in .{wanted or "onnx or .safetensors"}.')
    if out.resolve() == find_weights(checkpoint).resolve():
        raise UserError(f'--out {out}: that is the checkpoint itself.')
    return out


def export(
    checkpoint: File,
    config: File | None = None,
    *,
    out: File | None = None,
    format: str | None = None,
    backbone: bool = False,
    shape: tuple[int, int] | None = None,
    image: File | None = None,
    batch: bool = False,
    precision: str = 'fp32',
    tracer: bool = False,
    data_root: File | None = None,
    options: Mapping[str, Any] | None = None,
) -> Exported:
    """Write a model as ONNX, checked against PyTorch. The arguments are the flags of ``plgvit export``."""
    if precision not in PRECISIONS:
        raise UserError(f'--precision must be one of {", ".join(PRECISIONS)}, not {precision!r}.')
    reduced = precision != 'fp32'
    part = '_backbone' if backbone else f'_{precision}' * reduced
    target = _target(os.fspath(checkpoint), Path(out) if out else None, format, part)
    if target.suffix == '.safetensors' and (shape or image or batch or reduced):
        raise UserError('--shape, --image, --batch and --precision are for ONNX.')
    if backbone and reduced:
        raise UserError('--precision is for a whole model, whose score shows what it costs.')
    cfg, saved = config_and_checkpoint(checkpoint, config, options, data_root)
    backend = Predictor(cfg, os.fspath(checkpoint), 'cpu', saved)
    if target.suffix == '.safetensors':
        write_safetensors(backend.model.backbone.state_dict(), target)
        return Exported(target, [])
    photo = read_image(Path(image), backend.meta['value_range']) if image else None
    with needs_extra('export'):
        from ..exporting.onnx_file import OnnxOptions, export_onnx
        from ..exporting.precision import export_reduced
    fixed_shape = (shape[0], shape[1]) if shape else None
    onnx_options = OnnxOptions(backbone, fixed_shape, check_image=photo, batched=batch, tracer=tracer)
    if reduced:
        return Exported(target, export_reduced(backend, target, precision, onnx_options))
    return Exported(target, export_onnx(backend, target, onnx_options))
