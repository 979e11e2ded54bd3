"""Compares backbones by training each of them on the same data, with the same config."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .. import zoo
from ..errors import UserError
from .common_options import Amp, ConfigOptions, DataRoot, Device
from .options import File, Option, name_of, validated
from .values import FILE, FOLDER, POSITIVE_INTEGER, ListOf, Text

if TYPE_CHECKING:
    from ..analysis.comparison.results import Comparison

_BACKBONES = ListOf(Text(), f"a list of names, such as ['{zoo.DEFAULT_SIZE}', 'timm/resnet18']")


@validated
def compare(
    config: Annotated[File, Option(FILE, 'a config that init wrote')],
    backbones: Annotated[
        Sequence[str],
        Option(_BACKBONES, f'sizes of PLG-ViT and timm models, such as {zoo.DEFAULT_SIZE} and timm/resnet18.a1_in1k'),
    ],
    *,
    steps: Annotated[
        int | None, Option(POSITIVE_INTEGER, "the training steps of each run (default: the config's)")
    ] = None,
    seeds: Annotated[
        int, Option(POSITIVE_INTEGER, 'the runs of each backbone; it takes two to tell a difference from noise')
    ] = 2,
    work_dir: Annotated[
        File | None, Option(FOLDER, 'the folder for the runs and the results (default: work_dirs/CONFIG_compare)')
    ] = None,
    data_root: DataRoot = None,
    options: ConfigOptions = None,
    device: Device = None,
    amp: Amp = False,
) -> 'Comparison':
    """Train a config on each of several backbones, and compare their score, training time, latency and size.

    It prints a table, and saves ``comparison.csv`` and ``comparison.png`` in the work folder. Calling it again keeps
    the finished runs and continues an interrupted one. ``options`` apply before the backbone is switched.

    Returns:
        The results of every backbone, and the margin within which they cannot be told apart.
    """
    for name in backbones:
        if backbones.count(name) > 1:
            raise UserError(f'The backbone {name} is listed twice. To repeat a run, raise --seeds.')

    from ..config.loading import load_config
    from .comparison_runs import run_comparison

    cfg = load_config(os.fspath(config), options, name_of(data_root))
    default_folder = Path('work_dirs', f'{Path(cfg.filename).stem}_compare')
    return run_comparison(cfg, backbones, steps, seeds, Path(work_dir or default_folder), device, amp)
