"""Gives a config a schedule of an exact number of steps."""

import math

from mmengine.config import Config, ConfigDict

from ...errors import UserError

# The shape of these schedulers is set by the keys below, so scaling those keys stretches the whole curve.
_SCALABLE_SCHEDULERS = ('Linear', 'Constant', 'CosineAnnealing', 'MultiStep', 'Step', 'Poly')
_SCHEDULER_SUFFIXES = ('LR', 'Momentum', 'ParamScheduler')
_LENGTH_KEYS = ('end', 'T_max', 'step_size')


def _is_scalable(scheduler_type: str) -> bool:
    name = scheduler_type.rpartition('.')[2]
    for suffix in _SCHEDULER_SUFFIXES:
        name = name.removesuffix(suffix)
    return name in _SCALABLE_SCHEDULERS


def _scale_scheduler(scheduler: ConfigDict, factor: float, steps: int) -> ConfigDict | None:
    """Return a scheduler that counts steps, with its positions multiplied by ``factor``.

    Returns ``None`` if its part of the run is too short to hold a change of the learning rate.
    """
    scaled = ConfigDict(scheduler, by_epoch=False)
    scaled.pop('convert_to_iter_based', None)
    if 'begin' in scheduler:
        scaled['begin'] = round(scheduler['begin'] * factor)
    for key in _LENGTH_KEYS:
        if scheduler.get(key) is not None:
            scaled[key] = max(1, round(scheduler[key] * factor))
    if 'milestones' in scheduler:
        scaled['milestones'] = [round(milestone * factor) for milestone in scheduler['milestones']]

    length = scaled.get('end', steps) - scaled.get('begin', 0)
    if length < 2:
        return None
    return scaled


def _check_no_epoch_hooks(cfg: Config) -> None:
    """Refuse a hook that waits for a certain epoch, because a run that counts steps would never get there."""
    for hook in cfg.get('custom_hooks') or []:
        for key, value in hook.items():
            if 'epoch' in key and value:
                raise UserError(
                    f'{cfg.filename}: --steps cannot move the {key} of {hook["type"]}. '
                    'Leave out --steps, and set the length in the config.'
                )


def set_steps(cfg: Config, steps: int, training_images: int) -> None:
    """Stretch or squeeze a config's schedule, in place, so that training takes exactly ``steps`` steps.

    The learning rate keeps the shape of its curve, and validation keeps its share of the run as its interval.

    Args:
        cfg: A config that counts either epochs or steps.
        steps: The number of optimiser steps.
        training_images: The length of the training dataset.
    """
    _check_no_epoch_hooks(cfg)
    loader = cfg.train_dataloader
    batch_size = cfg.get('total_batch_size') or loader.get('batch_size', 1)
    if loader.get('drop_last'):
        steps_per_epoch = max(1, training_images // batch_size)
    else:
        steps_per_epoch = math.ceil(training_images / batch_size)

    val_interval = cfg.train_cfg.get('val_interval', 1)
    if cfg.train_cfg.get('max_epochs'):
        original_steps = cfg.train_cfg.max_epochs * steps_per_epoch
        val_interval *= steps_per_epoch
    else:
        original_steps = cfg.train_cfg.max_iters
    ratio = steps / original_steps

    schedulers = cfg.get('param_scheduler') or []
    if isinstance(schedulers, dict):
        schedulers = [schedulers]
    scaled_schedulers = []
    for scheduler in schedulers:
        if not _is_scalable(str(scheduler.get('type'))):
            raise UserError(
                f'{cfg.filename}: --steps cannot scale the scheduler {scheduler.get("type")}. '
                'Leave out --steps, and set the length in the config.'
            )
        factor = ratio
        if scheduler.get('by_epoch', True):
            factor *= steps_per_epoch
        scaled = _scale_scheduler(scheduler, factor, steps)
        if scaled is not None:
            scaled_schedulers.append(scaled)
    cfg.param_scheduler = scaled_schedulers or None

    interval = min(steps, max(1, round(val_interval * ratio)))
    cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=steps, val_interval=interval)
    # With a sampler that ends, MMEngine's loop would sleep for two seconds after each pass over the data.
    sampler = loader.get('sampler') or {}
    if sampler.get('type', 'DefaultSampler') == 'DefaultSampler':
        loader.sampler = dict(sampler, type='InfiniteSampler')
        loader.sampler.pop('round_up', None)
    # The training time is read from the log, so even a short run must log about ten times.
    log_interval = min(10, max(1, steps // 10))
    cfg.merge_from_dict(
        {
            'default_hooks.checkpoint.type': 'CheckpointHook',
            'default_hooks.checkpoint.by_epoch': False,
            'default_hooks.checkpoint.interval': interval,
            'default_hooks.logger.type': 'LoggerHook',
            'default_hooks.logger.interval': log_interval,
            'default_hooks.logger.log_metric_by_epoch': False,
            'log_processor.by_epoch': False,
            'log_processor.window_size': log_interval,
        }
    )
