"""Decides where a run gets its weights from: a new start, a checkpoint to resume, or a checkpoint to score."""

import os
from dataclasses import dataclass, field
from enum import Enum, auto

from mmengine.config import Config
from mmengine.logging import MMLogger

from ..checkpoints.files import Checkpoint
from ..checkpoints.fitting import read_model_checkpoint
from ..checkpoints.metadata import CheckpointMetadata, read_metadata
from ..checkpoints.saving import latest_checkpoint
from ..config.loading import pretrained_cfg
from ..errors import UserError
from ..shipped import is_shipped_weights


class Mode(Enum):
    """What a Runner is doing with its model."""

    NEW_RUN = auto()  # trains from step 0. A checkpoint's heads and classes may differ from the config's
    RESUME = auto()  # trains on from a checkpoint, with its optimiser, its schedule and its seed
    EVALUATE = auto()  # validates or tests. A checkpoint must fit the whole model


@dataclass(frozen=True)
class StartState:
    """How a run starts.

    Attributes:
        mode: What the Runner does.
        source: The checkpoint to load into the whole model, or ``None``.
        checkpoint: The content of ``source``, if it had to be read early. It is dropped once it is loaded.
        start_weights: The weights that training first started from, or ``None``. A resumed run keeps them.
        earlier: The record of the user's own checkpoint that the weights come from, if there is one.
    """

    mode: Mode
    source: str | None = None
    checkpoint: Checkpoint | None = field(default=None, repr=False)
    start_weights: str | None = None
    earlier: CheckpointMetadata = field(default_factory=CheckpointMetadata, repr=False)


def checkpoint_to_resume(load_from: str | None, work_dir: str) -> str | None:
    """Return the checkpoint that ``resume=True`` means: ``load_from``, or else the work folder's latest one."""
    if load_from and not is_shipped_weights(load_from):  # shipped weights can only start a run
        return load_from
    return latest_checkpoint(work_dir)


def start_new_run(cfg: Config, load_from: str | None) -> StartState:
    """Start from ``load_from``, or else from the backbone's pretrained weights, or else from scratch."""
    init_cfg = pretrained_cfg(cfg)
    if init_cfg and is_shipped_weights(load_from):
        MMLogger.get_current_instance().warning(
            f"load_from ({load_from}) overwrites the weights of the backbone's init_cfg. "
            'To start from those, set load_from=None.'
        )
    start_weights = load_from
    if not load_from and init_cfg:
        start_weights = init_cfg.get('checkpoint')
    if load_from and not is_shipped_weights(load_from):
        checkpoint = read_model_checkpoint(load_from)
        return StartState(Mode.NEW_RUN, load_from, checkpoint, start_weights, read_metadata(checkpoint))
    if start_weights and start_weights.endswith('.pth') and os.path.isfile(start_weights):
        # A backbone from one of the user's own models has seen that model's images too.
        earlier = read_metadata(read_model_checkpoint(start_weights))
        return StartState(Mode.NEW_RUN, load_from, start_weights=start_weights, earlier=earlier)
    return StartState(Mode.NEW_RUN, load_from, start_weights=start_weights)


def start_resumed_run(source: str) -> StartState:
    """Read a checkpoint, and check that training can continue from it."""
    checkpoint = read_model_checkpoint(source)
    if 'optimizer' not in checkpoint or 'message_hub' not in checkpoint:
        raise UserError(
            f'{source}: cannot resume: it has no optimiser state. Resume from an epoch or iteration '
            'checkpoint, or start from these weights with --from FILE.'
        )
    metadata = read_metadata(checkpoint)
    return StartState(Mode.RESUME, source, checkpoint, metadata.start_weights, metadata)
