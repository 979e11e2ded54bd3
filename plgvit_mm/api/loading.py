"""From a file to a model."""

import os
from collections.abc import Mapping
from typing import Any

from ..errors import UserError
from ..inference.backends import is_exported, open_exported
from ..inference.model import Model

File = str | os.PathLike[str]


def name_of(file: File | None) -> str | None:
    return os.fspath(file) if file else None


def config_and_checkpoint(
    checkpoint: File, config: File | None, options: Mapping[str, Any] | None, data_root: File | None = None
) -> tuple[Any, dict[str, Any]]:
    """The config that is given, or else the checkpoint's own, and the checkpoint."""
    from ..checkpoints.embedded import config_in
    from ..checkpoints.fitting import read_model_checkpoint
    from ..engine.config import load_config, with_options

    root = name_of(data_root)
    cfg = config and load_config(os.fspath(config), options, root)
    name = os.fspath(checkpoint)
    saved = dict(meta=open_exported(name).meta) if is_exported(name) else read_model_checkpoint(name)
    return cfg or with_options(config_in(saved, name), options, root), saved


def load(
    checkpoint: File,
    config: File | None = None,
    *,
    device: str | None = None,
    amp: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Model:
    """Open a trained model. The config inside its file is read as data, and is never run.

    Args:
        checkpoint: A checkpoint of ``train``, or an ``.onnx`` file of ``export``, which needs no PyTorch.
            ``'plgvit_mm::nano-detector'`` is the detector of COCO's 80 classes that comes with the package.
        config: In place of the config inside the checkpoint.
        device: ``'cpu'``, ``'cuda'`` or ``'cuda:N'``. By default, a GPU if there is one.
        amp: Compute in float16 on a GPU, or in bfloat16 on a CPU.
        options: Config keys to change, as ``--cfg-options`` takes them.
    """
    if is_exported(checkpoint):
        if config or options or amp:
            raise UserError(f'{checkpoint}: an ONNX file fixes its own settings and precision. Give it alone.')
        return Model(open_exported(checkpoint, device))
    from ..inference.predictor import Predictor
    from ..ops.precision import warn_of_slow_amp

    cfg, saved = config_and_checkpoint(checkpoint, config, options)
    backend = Predictor(cfg, os.fspath(checkpoint), device, saved)
    backend.amp = amp
    if amp:
        warn_of_slow_amp(backend.device)
    return Model(backend)
