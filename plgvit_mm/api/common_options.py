"""The options that several functions share."""

from collections.abc import Mapping
from typing import Annotated, Any

from .. import zoo
from .options import File, Option
from .values import BOOLEAN, FILE, FOLDER, TILE_SIDE, Choice, ConfigKeys, Duration, PathOrBoolean, Text

ConfigFile = Annotated[File, Option(FILE, 'a config file, or the name of a shipped config')]
CheckpointConfig = Annotated[
    File | None,
    Option(FILE, 'a config file, or the name of a shipped config (default: the config inside the checkpoint)'),
]

_TRAINED_MODELS = ' or '.join(zoo.trained_models())
Checkpoint = Annotated[File, Option(FILE, f'a checkpoint from training, or {_TRAINED_MODELS} from the package')]
CheckpointOrOnnx = Annotated[
    File, Option(FILE, f'a checkpoint from training, an exported .onnx file, or {_TRAINED_MODELS} from the package')
]

ConfigOptions = Annotated[
    Mapping[str, Any] | None,
    Option(
        ConfigKeys(),
        'config keys to change, such as train_cfg.max_epochs=1 or model.backbone.out_indices="(1,2,3)"',
        flag='--cfg-options',
    ),
]
DataRoot = Annotated[
    File | None, Option(FOLDER, "the data folder, in place of the config's; the evaluator's paths move with it")
]
Device = Annotated[
    str | None,
    Option(
        Text("a name such as 'cpu', 'cuda' or 'cuda:1'"),
        'cpu, cuda or cuda:N (default: a CUDA GPU if there is one, otherwise the CPU)',
    ),
]
Amp = Annotated[bool, Option(BOOLEAN, 'use mixed precision: float16 on a GPU, or bfloat16 on a CPU')]
Tile = Annotated[
    int | None,
    Option(TILE_SIDE, 'predict on overlapping tiles of this many pixels, or 0 for no tiles (default: as in training)'),
]

Resume = Annotated[
    File | bool,
    Option(
        PathOrBoolean('FILE'),
        'continue from this checkpoint, or with no file from the latest one in the work folder',
        excludes='restart',
    ),
]
Restart = Annotated[bool, Option(BOOLEAN, "move the work folder's earlier run into a subfolder, and start again")]
TimeBudget = Annotated[
    float | None,
    Option(Duration(), 'lengthen or shorten the schedule to take this long, such as 20m or 1h30m (in Python, seconds)'),
]
Launcher = Annotated[
    str,
    Option(
        Choice(['none', 'pytorch', 'slurm', 'mpi']),
        'the program that started a distributed run; the command detects torchrun by itself',
    ),
]
Verbose = Annotated[bool, Option(BOOLEAN, 'show the whole log in the terminal')]
