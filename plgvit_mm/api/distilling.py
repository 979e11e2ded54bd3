"""Make starting weights for a backbone from unlabelled images."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..distill.output import check_writable
from ..distill.teacher import Teacher
from ..engine import running
from ..engine.config import load_config, set_training, with_options
from ..errors import UserError
from ..models.arch import ARCHS
from ..shipped import shipped_config
from .loading import File

_DATASET = 'train_dataloader.dataset'
# These backbone options belong to a task's fine-tuning, so `backbone_of` does not copy them.
_TASK_OPTIONS = ('out_indices', 'frozen_stages', 'drop_path_rate', 'init_cfg')


def distill(
    images: File,
    out: File,
    *,
    arch: str | None = None,
    backbone_of: File | None = None,
    teacher: File | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    image_size: int | None = None,
    only: File | None = None,
    force: bool = False,
    in_memory: bool = False,
    cache: File | None = None,
    views: int | None = None,
    resume: File | bool = False,
    restart: bool = False,
    amp: bool = False,
    time: float | None = None,
    work_dir: File | None = None,
    options: Mapping[str, Any] | None = None,
    launcher: str = 'none',
    verbose: bool = False,
) -> Path:
    """Train a backbone to reproduce a public teacher's features, and write its weights.

    The arguments are the flags of ``plgvit distill``. Where a default is ``None``, the shipped config decides.

    Args:
        images: A folder of images, at any depth. They need no labels.
        out: The file to write. Its name must end in ``.pth`` or ``.safetensors``.
        arch: The backbone's size. The default is ``'tiny'``. ``'nano'`` uses a cache unless ``in_memory`` is set.
        backbone_of: A config whose backbone is trained, in place of ``arch``.
        teacher: A model on Hugging Face, or a local folder.
        steps: The number of optimiser steps.
        batch_size: The number of images in a step, over all GPUs.
        image_size: The side of the square crops, in pixels.
        only: A text file that lists the images to use, one on each line.
        force: Replace ``out`` if it exists, and set aside an earlier run in the work folder.
        in_memory: Keep the images in the GPU's memory.
        cache: Compute the teacher's features once, and keep them in this folder.
        views: Compute the teacher's features once, for this many crops.
        resume: A checkpoint to continue from, or ``True`` for the latest one in the work folder.
        restart: Move an earlier run in the work folder into a subfolder, and start again.
        amp: Train in mixed precision.
        time: Fit the schedule into this many seconds.
        work_dir: The folder for logs and checkpoints. The default is ``work_dirs/distill_`` and the stem of ``out``.
        options: Config keys to override, as with ``--cfg-options``.
        launcher: What started the processes: ``'none'``, ``'pytorch'``, ``'slurm'`` or ``'mpi'``.
        verbose: Show the whole log.

    Returns:
        The path of the weights, which ``init`` and ``train`` take as ``pretrained``.

    Raises:
        UserError: If an argument is invalid, or if a file cannot be read or written.
    """
    images = Path(images).expanduser()
    out = Path(out).expanduser()
    _check_numbers(image_size, steps=steps, batch_size=batch_size, views=views)
    if in_memory and (cache or views):
        raise UserError('--in-memory makes new views for each step, so it takes neither --cache nor --views.')
    if resume and restart:
        raise UserError('Give either --resume or --restart, not both.')
    overrides = _backbone_overrides(arch, backbone_of)
    _check_paths(images, out, force)

    work_dir = Path(work_dir or Path('work_dirs', f'distill_{out.stem}'))
    teacher_name = os.fspath(teacher) if teacher else None
    max_warmup_steps = 500
    if in_memory:
        config_name = 'distill_plgvit_in_memory'
        overrides['model.teacher.name'] = teacher_name
        overrides['model.sides'] = [image_size] if image_size else None
    elif arch == 'nano' or cache or views:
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
    set_training(cfg, resume=_resume_source(resume), restart=restart, amp=amp, time=time, verbose=verbose)
    running.train(cfg)
    return out


def _check_numbers(image_size: int | None, **counts: int | None) -> None:
    for name, value in dict(counts, image_size=image_size).items():
        is_integer = isinstance(value, int) and not isinstance(value, bool)
        if value is not None and not (is_integer and value > 0):
            raise UserError(f'{name} must be a positive integer, not {value!r}.')
    if image_size is not None and not 32 <= image_size <= 16384:
        raise UserError(f'image_size must be from 32 to 16384 pixels, not {image_size}.')


def _check_paths(images: Path, out: Path, force: bool) -> None:
    if not images.is_dir():
        raise UserError(f'{images}: no such folder.')
    if out.exists() and not force:
        raise UserError(f'{out}: the file exists. Give another --out, or replace it with --force.')
    check_writable(out)


def _backbone_overrides(arch: str | None, backbone_of: File | None) -> dict[str, Any]:
    """Return the config keys that choose the student."""
    if arch is not None and arch not in ARCHS:
        raise UserError(f'arch must be one of {", ".join(ARCHS)}, not {arch!r}.')
    if not backbone_of:
        return {'model.backbone.arch': arch or 'tiny'}
    if arch is not None:
        raise UserError('Give either --arch or --backbone-of, not both.')

    backbone = dict(load_config(os.fspath(backbone_of)).model.get('backbone', {}))
    if not str(backbone.get('type')).endswith('PLGViT'):
        raise UserError(f'{backbone_of}: --backbone-of needs a config whose backbone is a PLGViT.')
    for key in _TASK_OPTIONS:
        backbone.pop(key, None)
    return {'model.backbone': dict(backbone, _delete_=True)}


def _cache_overrides(folder: Path, teacher: str | None, views: int | None, image_size: int | None) -> dict[str, Any]:
    """Return the config keys that describe a cache of the teacher's features."""
    overrides: dict[str, Any] = {
        f'{_DATASET}.cache': str(folder.expanduser().absolute()),
        f'{_DATASET}.views': views,
        f'{_DATASET}.crop': image_size,
    }
    if teacher:
        overrides[f'{_DATASET}.teacher.name'] = teacher
        overrides['model.channels'] = Teacher(teacher).stacked_channels
    return overrides


def _resume_source(resume: File | bool) -> str | None:
    if resume is True:
        return 'auto'
    return os.fspath(resume) if resume else None
