"""Opens a trained model from a checkpoint or an ONNX file."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..errors import UserError
from .common_options import Amp, CheckpointConfig, CheckpointOrOnnx, ConfigOptions, Device
from .options import File, name_of, validated

if TYPE_CHECKING:
    from mmengine.config import Config

    from ..inference.model import Model


@validated
def load(
    checkpoint: CheckpointOrOnnx,
    config: CheckpointConfig = None,
    *,
    device: Device = None,
    amp: Amp = False,
    options: ConfigOptions = None,
) -> 'Model':
    """Open a trained model. The config inside its file is read as data, and is never run.

    A ``.safetensors`` file is safe to open. A ``.pth`` file goes through PyTorch's ``weights_only`` loader. Before
    PyTorch 2.10 that loader has known holes. Legacy files are refused there, but a crafted zip file may still be
    unsafe.

    An ONNX file is opened without PyTorch.

    Returns:
        The model, whose ``predict`` method takes images.
    """
    from ..inference.backends import is_exported, open_exported
    from ..inference.model import Model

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


def config_and_checkpoint(
    checkpoint: File, config: File | None, options: Mapping[str, Any] | None, data_root: File | None = None
) -> tuple['Config', dict[str, Any]]:
    """Read a checkpoint and its config, which is the given one or else the one inside the checkpoint.

    Returns:
        The config, with ``options`` and ``data_root`` applied, and the contents of the checkpoint.
    """
    from ..checkpoints.embedded import config_in
    from ..checkpoints.fitting import read_model_checkpoint
    from ..config.loading import load_config, with_options
    from ..inference.backends import is_exported, open_exported

    cfg = None
    if config:  # before the checkpoint, which can take long to read
        cfg = load_config(os.fspath(config), options, name_of(data_root))

    path = os.fspath(checkpoint)
    saved = dict(meta=open_exported(path).meta) if is_exported(path) else read_model_checkpoint(path)
    if cfg is None:
        cfg = with_options(config_in(saved, path), options, name_of(data_root))
    return cfg, saved
