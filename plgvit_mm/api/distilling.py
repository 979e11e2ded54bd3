"""Makes starting weights for a backbone from unlabelled images."""

import os
from pathlib import Path
from typing import Annotated, Any

from .. import zoo
from ..errors import UserError
from ..outputs import check_not_inputs
from .common_options import Amp, ConfigOptions, Launcher, Restart, Resume, TimeBudget, Verbose
from .options import File, Option, validated
from .training import resume_source
from .values import BOOLEAN, FILE, FOLDER, IMAGE_SIDE, POSITIVE_INTEGER, Choice, FilePath

_DEFAULT_SIZE = 'tiny'
_LIGHTWEIGHT_SIZES = [name for name, size in zoo.SIZES.items() if size.lightweight]
_CACHE = f"caching the teacher's features (the default for --arch {' and '.join(_LIGHTWEIGHT_SIZES)})"
_DATASET = 'train_dataloader.dataset'
# These backbone options belong to a task's fine-tuning, so `backbone_of` does not copy them.
_TASK_OPTIONS = ('out_indices', 'frozen_stages', 'drop_path_rate', 'init_cfg')


@validated
def distill(
    images: Annotated[File, Option(FOLDER, 'a folder of images, at any depth; they need no labels')],
    out: Annotated[File, Option(FILE, 'the weights to write: a .pth or a .safetensors file')],
    *,
    arch: Annotated[
        str | None, Option(Choice(zoo.SIZES), f"the backbone's size (default: {_DEFAULT_SIZE})", excludes='backbone_of')
    ] = None,
    backbone_of: Annotated[File | None, Option(FilePath('CONFIG'), "train this config's backbone")] = None,
    teacher: Annotated[
        File | None, Option(FilePath('NAME'), 'a model on Hugging Face, or its folder (default: facebook/dinov2-small)')
    ] = None,
    steps: Annotated[
        int | None, Option(POSITIVE_INTEGER, 'the optimiser steps (default: 20000; with a cache, 10000)')
    ] = None,
    batch_size: Annotated[
        int | None, Option(POSITIVE_INTEGER, 'the images in one step, over all GPUs (default: 64; with a cache, 32)')
    ] = None,
    image_size: Annotated[
        int | None, Option(IMAGE_SIDE, 'the side of the square crops (default: 224; with a cache, 128)')
    ] = None,
    only: Annotated[File | None, Option(FILE, 'use only the images that this file lists, one on each line')] = None,
    force: Annotated[
        bool, Option(BOOLEAN, 'replace the weights if they exist, and move an earlier run into a subfolder')
    ] = False,
    in_memory: Annotated[
        bool,
        Option(
            BOOLEAN,
            "keep the images in the GPU's memory; the defaults are then 10000 steps of 256 crops, in five sizes",
        ),
    ] = False,
    cache: Annotated[
        File | None, Option(FOLDER, "the cache's folder (default: inside the work folder)", group=_CACHE)
    ] = None,
    views: Annotated[
        int | None, Option(POSITIVE_INTEGER, 'the number of crops to cache (default: 12000)', group=_CACHE)
    ] = None,
    resume: Resume = False,
    restart: Restart = False,
    amp: Amp = False,
    time: TimeBudget = None,
    work_dir: Annotated[
        File | None, Option(FOLDER, 'the folder for logs and checkpoints (default: work_dirs/distill_OUT)')
    ] = None,
    options: ConfigOptions = None,
    launcher: Launcher = 'none',
    verbose: Verbose = False,
) -> Path:
    """Train a backbone to reproduce a public teacher's features, and write its weights.

    Returns:
        The path of the weights, which ``init`` and ``train`` take as ``pretrained``.

    Raises:
        UserError: If an argument is invalid, or if a file cannot be read or written.
    """
    from ..config.loading import load_config, set_training, with_options
    from ..engine import running
    from ..shipped import shipped_config

    images = Path(images).expanduser()
    out = Path(out).expanduser()
    if in_memory and (cache or views):
        raise UserError('--in-memory makes new views for each step, so it takes neither --cache nor --views.')
    overrides = _backbone_overrides(arch, backbone_of)
    _check_paths(images, out, force, inputs=[path for path in (backbone_of, only) if path], teacher=teacher)

    work_dir = Path(work_dir or Path('work_dirs', f'distill_{out.stem}'))
    teacher_name = os.fspath(teacher) if teacher else None
    max_warmup_steps = 500
    if in_memory:
        config_name = 'distill_plgvit_in_memory'
        overrides['model.teacher.name'] = teacher_name
        overrides['model.sides'] = [image_size] if image_size else None
    elif arch in _LIGHTWEIGHT_SIZES or cache or views:
        config_name = 'distill_plgvit_n'
        max_warmup_steps = 100
        overrides |= _cache_overrides(Path(cache or work_dir / 'cache'), teacher_name, views, image_size)
    else:
        config_name = 'distill_plgvit_t'
        overrides['model.teacher.name'] = teacher_name
        overrides[f'{_DATASET}.pipeline.0.scale'] = image_size

    overrides['total_batch_size'] = batch_size
    overrides['default_hooks.output.out'] = str(out.absolute())
    if steps:
        overrides['train_cfg.max_iters'] = steps
        overrides['param_scheduler.0.end'] = min(max_warmup_steps, max(2, steps // 20))
    if only:
        overrides[f'{_DATASET}.ann_file'] = str(Path(only).expanduser().absolute())
    overrides = {key: value for key, value in overrides.items() if value is not None}

    cfg = load_config(shipped_config(config_name), overrides, images.absolute())
    with_options(cfg, options)
    cfg.launcher = launcher
    cfg.work_dir = str(work_dir)
    if force and not resume:
        restart = True
    set_training(cfg, resume=resume_source(resume), restart=restart, amp=amp, time=time, verbose=verbose)
    running.train(cfg)
    return out


def _check_paths(images: Path, out: Path, force: bool, inputs: list[File], teacher: File | None) -> None:
    from ..distill.output import check_writable

    if not images.is_dir():
        raise UserError(f'{images}: no such folder.')
    if teacher:
        inputs = [*inputs, *Path(teacher).glob('*')]
    check_not_inputs([out], inputs)
    if out.exists() and not force:
        raise UserError(f'{out}: the file exists. Give another --out, or replace it with --force.')
    check_writable(out)


def _backbone_overrides(arch: str | None, backbone_of: File | None) -> dict[str, Any]:
    """Return the config keys that choose the student."""
    from ..config.loading import load_config

    if not backbone_of:
        return {'model.backbone.arch': arch or _DEFAULT_SIZE}

    backbone = dict(load_config(os.fspath(backbone_of)).model.get('backbone', {}))
    if not str(backbone.get('type')).endswith('PLGViT'):
        raise UserError(f'{backbone_of}: --backbone-of needs a config whose backbone is a PLGViT.')
    for key in _TASK_OPTIONS:
        backbone.pop(key, None)
    return {'model.backbone': dict(backbone, _delete_=True)}


def _cache_overrides(folder: Path, teacher: str | None, views: int | None, image_size: int | None) -> dict[str, Any]:
    """Return the config keys that describe a cache of the teacher's features."""
    from ..distill.teacher import Teacher

    overrides: dict[str, Any] = {
        f'{_DATASET}.cache': str(folder.expanduser().absolute()),
        f'{_DATASET}.views': views,
        f'{_DATASET}.crop': image_size,
    }
    if teacher:
        overrides[f'{_DATASET}.teacher.name'] = teacher
        overrides['model.channels'] = Teacher(teacher).stacked_channels
    return overrides
