"""Says which shipped experiment a config belongs to, and which of its settings decide a run's result."""

import json
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..shipped import PREFIX, config_names, shipped_config
from .loading import datasets_of

_CONFIG_SUFFIXES = ('.py', '.json', '.yaml', '.yml')
_NO_EFFECT_ON_RESULTS = ('init_cfg', 'with_cp', 'impl', 'fused', 'foreach', 'backend_args', '_scope_')


def experiment_of(cfg: Config) -> str | None:
    """Return the name of the shipped config that this one is, is a copy of, or inherits from.

    A config that declares other classes in a top-level ``metainfo``, as every config of ``plgvit init`` does, only
    borrows a shipped model for other data. It belongs to no experiment.
    """
    if not cfg.filename:
        return None
    name = _nearest_shipped_name(Path(cfg.filename))
    if name is None or not cfg.get('metainfo'):
        return name
    shipped_path = shipped_config(name)
    if Path(cfg.filename).resolve() == shipped_path:
        return name
    if cfg.metainfo != Config.fromfile(str(shipped_path)).get('metainfo'):
        return None
    return name


def _nearest_shipped_name(config_path: Path) -> str | None:
    """Search a config file and then its ``_base_`` files, nearest first, for the name of a shipped config."""
    shipped_names = {Path(name).name for name in config_names()}
    queue = [config_path]
    while queue:
        path = queue.pop(0)
        if path.stem in shipped_names:
            return path.stem
        if path.is_file() and path.suffix in _CONFIG_SUFFIXES:
            for base in Config._get_base_files(str(path)):
                queue.append(path.parent / base.removeprefix(PREFIX))
    return None


def recipe_of(cfg: Config) -> dict[str, Any]:
    """Return the settings that decide a run's result, in JSON's types.

    Checkpoints and ``results.jsonl`` store this dict, so its keys must not change.
    """
    datasets = list(datasets_of(cfg, 'train'))
    scales_lr = bool(cfg.get('auto_scale_lr', {}).get('enable'))
    recipe = {
        'model': cfg.model,
        'data': [dataset.get('type') for dataset in datasets],
        'augmentation': [dataset.get('pipeline') for dataset in datasets],
        'batch': cfg.get('total_batch_size'),
        'optimiser': [cfg.optim_wrapper.get(key) for key in ('optimizer', 'paramwise_cfg', 'clip_grad')],
        'length': cfg.train_cfg.get('max_epochs') or cfg.train_cfg.get('max_iters'),
        'LR curve': [cfg.get('param_scheduler'), scales_lr],
    }
    return json.loads(json.dumps(_without_irrelevant_keys(recipe), default=str))


def _without_irrelevant_keys(value: object) -> object:
    """Copy nested settings, and leave out those that have no effect on the result."""
    if isinstance(value, dict):
        return {key: _without_irrelevant_keys(item) for key, item in value.items() if key not in _NO_EFFECT_ON_RESULTS}
    if isinstance(value, (list, tuple)):
        return [_without_irrelevant_keys(item) for item in value]
    return value
