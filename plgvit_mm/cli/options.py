"""Arguments that several commands share."""

import argparse
import os
import re
from pathlib import Path
from typing import Any


class _CfgOptions(argparse.Action):
    """MMEngine's ``DictAction``, imported only when it is used. The flag may be repeated."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, values: Any, option: Any = None) -> None:
        from mmengine.config import DictAction

        for pair in values:
            try:
                DictAction(self.option_strings, self.dest)(parser, namespace, [pair])
            except (ValueError, AssertionError):
                parser.error(f'--cfg-options takes KEY=VALUE, with balanced brackets, not {pair!r}')


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'{text!r} is not a positive integer')
    return int(text)


def side(text: str) -> int:
    if not 32 <= positive(text) <= 16384:
        raise argparse.ArgumentTypeError(f'{text} is not from 32 to 16384 pixels')
    return int(text)


def duration(text: str) -> float:
    """Seconds, from such as ``90s``, ``20m`` or ``1h30m``."""
    parts = re.fullmatch(r'(?:(\d+\.?\d*)d)?(?:(\d+\.?\d*)h)?(?:(\d+\.?\d*)m(?:in)?)?(?:(\d+\.?\d*)s)?', text.lower())
    units = (86400, 3600, 60, 1)
    seconds = sum(float(part) * unit for part, unit in zip(parts.groups('0'), units, strict=True)) if parts else 0
    if not 1 <= seconds <= 365 * 86400:
        raise argparse.ArgumentTypeError(f'{text!r} is not a time from 1s to 365d with its unit, such as 20m or 1h30m')
    return seconds


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--device', help='cpu, cuda or cuda:N (default: a CUDA GPU if there is one, otherwise the CPU)')


def add_cfg_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=_CfgOptions,
        metavar='KEY=VALUE',
        help='override config keys, as in train_cfg.max_epochs=1 or model.backbone.out_indices="(1,2,3)"',
    )


def add_config(parser: argparse.ArgumentParser, data: bool = False) -> None:
    parser.add_argument('config', help='a config file, or the name of a shipped one')
    add_cfg_options(parser)
    if data:
        _add_data_root(parser)


def _add_data_root(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--data-root', metavar='DIR', help="the dataset's folder; also moves the evaluator's paths")


def add_model(parser: argparse.ArgumentParser, data: bool = False) -> None:
    parser.add_argument('config', nargs='?', help="a config file, or a shipped one's name (default: the checkpoint's)")
    parser.add_argument('checkpoint', help='a .pth file of plgvit train, or for infer and test an .onnx file')
    add_cfg_options(parser)
    if data:
        _add_data_root(parser)


def settle_model(args: argparse.Namespace) -> None:
    """With several inputs, argparse takes a checkpoint that comes first for the config."""
    config = getattr(args, 'config', None) or ''
    is_model_file = Path(config).suffix.lower() in ('.pth', '.pt', '.onnx', '.safetensors')
    if is_model_file or config == 'plgvit_mm::nano-detector':
        for rest in (getattr(args, name) for name in ('input', 'image') if isinstance(getattr(args, name, 0), list)):
            rest.insert(0, type(rest[0])(args.checkpoint))
            args.config, args.checkpoint = None, args.config


def add_tile(parser: Any, default: str = 'as it was trained') -> None:
    parser.add_argument(
        '--tile',
        type=lambda text: 0 if text == '0' else side(text),
        metavar='N',
        help=f'work on overlapping tiles of N pixels, or with 0 on whole images (default: {default})',
    )


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the flags that have a value, as a function's arguments."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def run_options(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The same, with those of :func:`add_run` and :func:`add_config`."""
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    return dict(given(args, 'work_dir', 'data_root', 'launcher', 'verbose', *names), options=args.cfg_options)


def add_training(parser: argparse.ArgumentParser) -> None:
    again = parser.add_mutually_exclusive_group()
    again.add_argument('--restart', action='store_true', help="move the work folder's run into a subfolder, and begin")
    again.add_argument(
        '--resume', nargs='?', const='auto', metavar='FILE', help="continue from FILE, or the work folder's latest"
    )
    parser.add_argument('--amp', action='store_true', help='mixed precision: float16 on GPUs, bfloat16 on CPUs')
    parser.add_argument(
        '--time', type=duration, metavar='T', help='stretch or squeeze the schedule to end after T, such as 20m or 2h'
    )


def add_run(parser: argparse.ArgumentParser, work_dir: str = 'work_dirs/CONFIG') -> None:
    parser.add_argument('--work-dir', metavar='DIR', help=f'for logs and checkpoints (default: {work_dir})')
    parser.add_argument(
        '--launcher',
        choices=('none', 'pytorch', 'slurm', 'mpi'),
        default='pytorch' if 'TORCHELASTIC_RUN_ID' in os.environ else 'none',
        help='what started the ranks (default: pytorch under torchrun, otherwise none)',
    )
    parser.add_argument('--verbose', action='store_true', help='show the whole log')
    parser.add_argument('--local-rank', '--local_rank', type=int, default=0, help=argparse.SUPPRESS)


def apply_training(cfg: Any, args: argparse.Namespace) -> None:
    """The flags of :func:`add_training`."""
    from ..engine.config import set_training

    set_training(cfg, **given(args, 'resume', 'restart', 'amp', 'time', 'verbose'))


def config_from(args: argparse.Namespace) -> Any:
    from ..engine.config import load_config, set_work_dir

    cfg = load_config(args.config, args.cfg_options, getattr(args, 'data_root', None))
    if 'launcher' in args:
        os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
        cfg.launcher = args.launcher
        set_work_dir(cfg, args.work_dir)
    return cfg
