"""Saves a model as ONNX, or its backbone as safetensors."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from ..errors import UserError, needs_extra
from ..outputs import output_file
from ..shipped import PREFIX, find_weights
from .common_options import Checkpoint, CheckpointConfig, ConfigOptions, DataRoot
from .loading import config_and_checkpoint
from .options import File, Option, validated
from .values import BOOLEAN, FILE, IMAGE_SHAPE, Choice

FORMATS = ('onnx', 'safetensors')
PRECISIONS = ('fp32', 'fp16', 'int8')


@dataclass(frozen=True)
class Exported:
    """The result of :func:`export`. It can be used as the file's path, and printing it shows what the command prints.

    Attributes:
        path: The file that was written.
        lines: One line of text for each check of that file.
    """

    path: Path
    lines: list[str]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        megabytes = self.path.stat().st_size / 1e6
        return '\n'.join([*self.lines, f'Wrote {self.path} ({megabytes:.1f} MB)'])


@validated
def export(
    checkpoint: Checkpoint,
    config: CheckpointConfig = None,
    *,
    out: Annotated[
        File | None, Option(FILE, 'the .onnx or .safetensors file to write (default: a new file beside the checkpoint)')
    ] = None,
    force: Annotated[bool, Option(BOOLEAN, 'replace the file if it exists')] = False,
    format: Annotated[
        str | None, Option(Choice(FORMATS), "the file's format (default: that of the file's name, or else onnx)")
    ] = None,
    backbone: Annotated[
        bool, Option(BOOLEAN, 'export only the backbone; a safetensors file always holds only the backbone')
    ] = False,
    shape: Annotated[
        Sequence[int] | None, Option(IMAGE_SHAPE, "fix the input's height and width (default: any size is accepted)")
    ] = None,
    image: Annotated[File | None, Option(FILE, 'check the file on this photo, as well as on synthetic images')] = None,
    batch: Annotated[
        bool, Option(BOOLEAN, "let a detector take several images at once, and output each object's image index")
    ] = False,
    precision: Annotated[
        str, Option(Choice(PRECISIONS), 'the precision; fp16 and int8 are scored against fp32 on the validation data')
    ] = 'fp32',
    tracer: Annotated[
        bool, Option(BOOLEAN, "use PyTorch's older exporter, which is much faster and writes opset 17")
    ] = False,
    data_root: DataRoot = None,
    options: ConfigOptions = None,
) -> Exported:
    """Save a model as ONNX and check it against PyTorch, or save its backbone's weights as safetensors.

    Returns:
        The path of the file, and the results of the checks.
    """
    is_reduced = precision != 'fp32'
    default_target = _default_target(os.fspath(checkpoint), format or 'onnx', backbone, precision)
    _check_suffix(Path(out or default_target), format)
    inputs = [path for path in (find_weights(os.fspath(checkpoint)), config, image) if path]
    target = output_file(out, default_target, force, inputs)
    if target.suffix == '.safetensors' and (shape or image or batch or is_reduced):
        raise UserError('--shape, --image, --batch and --precision are for ONNX.')
    if backbone and is_reduced:
        raise UserError('--precision needs a whole model, so that the loss in score can be measured.')

    from ..checkpoints.files import write_safetensors
    from ..checkpoints.metadata import read_metadata
    from ..data.images import read_image
    from ..inference.predictor import Predictor

    cfg, saved = config_and_checkpoint(checkpoint, config, options, data_root)
    backend = Predictor(cfg, os.fspath(checkpoint), 'cpu', saved)
    if target.suffix == '.safetensors':
        write_safetensors(backend.model.backbone.state_dict(), target)
        return Exported(target, [])

    metadata = read_metadata(saved)
    backend.meta.update(trained_on=metadata.trained_on, validated_on=metadata.validated_on)
    photo = read_image(Path(image), backend.meta['value_range']) if image else None
    fixed_shape = (shape[0], shape[1]) if shape else None
    with needs_extra('export'):
        from ..exporting.onnx_file import OnnxOptions, export_onnx
        from ..exporting.precision import export_reduced
    onnx_options = OnnxOptions(
        backbone, fixed_shape, check_image=photo, batched=batch, tracer=tracer, folder=target.parent
    )
    if is_reduced:
        return Exported(target, export_reduced(backend, target, precision, onnx_options))
    return Exported(target, export_onnx(backend, target, onnx_options))


def _default_target(checkpoint: str, file_format: str, backbone: bool, precision: str) -> Path:
    """Return a path beside the checkpoint. For a URL or shipped weights, it is in the current folder."""
    source = Path(checkpoint.removeprefix(PREFIX))
    folder = Path() if '://' in checkpoint else source.parent
    name = source.stem
    if backbone or file_format == 'safetensors':
        name += '_backbone'
    elif precision != 'fp32':
        name += f'_{precision}'
    return folder / f'{name}.{file_format}'


def _check_suffix(target: Path, file_format: str | None) -> None:
    formats = [file_format] if file_format else FORMATS
    suffixes = [f'.{name}' for name in formats]
    if target.suffix not in suffixes:
        raise UserError(f'--out {target}: the name must end in {" or ".join(suffixes)}.')
