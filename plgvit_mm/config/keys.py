"""Catches a mistyped key of ``--cfg-options``, which MMEngine would add to the config and never read."""

import difflib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import UserError

# The top-level keys that MMEngine reads. A config may leave any of them out.
_MMENGINE_KEYS = {
    'model',
    'data_preprocessor',
    'train_dataloader',
    'val_dataloader',
    'test_dataloader',
    'train_cfg',
    'val_cfg',
    'test_cfg',
    'val_evaluator',
    'test_evaluator',
    'optim_wrapper',
    'param_scheduler',
    'auto_scale_lr',
    'default_hooks',
    'custom_hooks',
    'custom_imports',
    'load_from',
    'resume',
    'launcher',
    'env_cfg',
    'log_processor',
    'log_level',
    'visualizer',
    'default_scope',
    'randomness',
    'experiment_name',
    'work_dir',
    'compile',
    'sync_bn',
    'find_unused_parameters',
    'model_wrapper_cfg',
    'activation_checkpointing',
    'efficient_conv_bn_eval',
    'tta_model',
    'tta_pipeline',
    'runner_type',
}
# The top-level keys that this package adds.
_PLGVIT_KEYS = {
    'task',  # the name of the task, such as 'instances'
    'data_root',  # the folder that every dataset is moved to
    'total_batch_size',  # the images in an optimiser step, over all ranks
    'largest_input',  # the image size that the memory probe tries
    'time_budget',  # --time, in seconds
    'check_data',  # whether the data is checked before training
    'tile_size',  # the model is trained, validated and tested on tiles of this size
    'test_tile_size',  # --tile of a test, which may differ from that
    'flip_and_zoom',  # --tta, for a detector
    'coco_results',  # the path to write a detector's predictions to
    'verbose',  # --verbose; None shows only errors
    'restart',  # --restart
}
RUNNER_KEYS = _MMENGINE_KEYS | _PLGVIT_KEYS

# A new key is taken for a typing mistake if it is at least this similar to a known key.
_MIN_SIMILARITY_AT_TOP = 0.8
_MIN_SIMILARITY_INSIDE = 0.85  # `in_channels` and `channels`, which are both real, have 0.84


def check_keys(cfg: Mapping[str, Any], keys: Iterable[str]) -> None:
    """Refuse a dotted key that looks mistyped, and warn of a new key that nothing may read."""
    for key in keys:
        _check_key(cfg, key)


def _check_key(cfg: Mapping[str, Any], key: str) -> None:
    """Follow a dotted key into the config, and check the first part of it that the config lacks."""
    settings: object = cfg
    parents: list[str] = []
    for name in key.split('.'):
        if isinstance(settings, (list, tuple)) and name.isdecimal() and int(name) < len(settings):
            settings = settings[int(name)]
        elif not isinstance(settings, Mapping):
            return
        elif name in settings:
            settings = settings[name]
        else:
            _check_new_name(key, parents, name, settings)
            return
        parents.append(name)


def _check_new_name(key: str, parents: list[str], name: str, settings: Mapping[str, Any]) -> None:
    """Check a name that ``key`` would add to ``settings``, which is the dict that ``parents`` leads to."""
    is_top_level = not parents
    if is_top_level and name in RUNNER_KEYS:
        return

    known_names = [str(known) for known in settings if known != 'type']
    min_similarity = _MIN_SIMILARITY_INSIDE
    if is_top_level:
        known_names += sorted(RUNNER_KEYS)
        min_similarity = _MIN_SIMILARITY_AT_TOP
    similar = difflib.get_close_matches(name, known_names, n=1, cutoff=min_similarity)
    if similar:
        suggestion = '.'.join([*parents, similar[0]])
        raise UserError(f'--cfg-options {key}: the config has no such key. Did you mean {suggestion}?')

    if is_top_level or _accepts_any_key(parents, settings):
        warnings.warn(f'--cfg-options {key}: the config had no such key, so it may have no effect.', stacklevel=1)


def _accepts_any_key(parents: list[str], settings: Mapping[str, Any]) -> bool:
    """Return whether these are a model's ``train_cfg`` or ``test_cfg`` settings, whose keys nothing checks."""
    if 'type' in settings:
        return False  # the key reaches that class, which refuses it if it is unknown
    return parents[0] == 'model' and ('train_cfg' in parents or 'test_cfg' in parents)
