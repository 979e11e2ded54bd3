"""Catching a mistyped ``--cfg-options`` key, which MMEngine would add to the config and never read."""

import difflib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import UserError

# What MMEngine's Runner and ours read, though a config may leave it out.
RUNNER_KEYS = {
    *(f'{split}_{part}' for split in ('train', 'val', 'test') for part in ('dataloader', 'cfg')),
    *('val_evaluator', 'test_evaluator', 'optim_wrapper', 'param_scheduler', 'auto_scale_lr', 'data_preprocessor'),
    *('default_hooks', 'custom_hooks', 'custom_imports', 'load_from', 'resume', 'launcher', 'env_cfg', 'log_processor'),
    *('log_level', 'visualizer', 'default_scope', 'randomness', 'experiment_name', 'work_dir', 'compile', 'sync_bn'),
    *('find_unused_parameters', 'model_wrapper_cfg', 'activation_checkpointing', 'efficient_conv_bn_eval', 'tta_model'),
    *('tta_pipeline', 'runner_type', 'total_batch_size', 'time_budget', 'check_data', 'tile_size', 'largest_input'),
    *('coco_results', 'verbose', 'restart', 'data_root', 'flip_and_zoom', 'model'),
}
_LEAST_LIKENESS = 0.85  # `in_channels` and `channels`, both real, have 0.84


def check_keys(cfg: Mapping[str, Any], keys: Iterable[str]) -> None:
    """A new key inside a dict with a ``type`` reaches that class, which refuses it if it is unknown."""
    for key in keys:
        node: Any = cfg
        parts = key.split('.')
        for depth, part in enumerate(parts):
            if isinstance(node, (list, tuple)) and part.isdecimal() and int(part) < len(node):
                node = node[int(part)]
            elif isinstance(node, Mapping) and part in node:
                node = node[part]
            else:
                if isinstance(node, Mapping) and (depth or part not in RUNNER_KEYS):
                    _new_key(key, parts[:depth], part, node)
                break


def _new_key(key: str, above: list[str], part: str, node: Mapping[str, Any]) -> None:
    known = [*(str(name) for name in node if name != 'type'), *(() if above else sorted(RUNNER_KEYS))]
    if close := difflib.get_close_matches(part, known, 1, _LEAST_LIKENESS if above else 0.8):
        raise UserError(f'--cfg-options {key}: the config has no such key. Did you mean {".".join([*above, *close])}?')
    free_form = above[:1] == ['model'] and 'type' not in node and {'train_cfg', 'test_cfg'} & set(above)
    if not above or free_form:
        warnings.warn(f'--cfg-options {key}: the config had no such key, so it may have no effect.', stacklevel=1)
