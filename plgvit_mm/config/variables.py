"""Makes ``--cfg-options`` reach every setting that a config builds from one of its own variables.

A config is Python. After ``dataset=dict(pipeline=train_pipeline)`` has run, the dataset holds a copy, and nothing reads
``train_pipeline`` again. MMEngine would change only the variable, so the option would have no effect.
"""

import copy
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.config import Config

from ..errors import UserError, abridged
from .keys import RUNNER_KEYS

# The loaders that each of the usual pipeline variables belongs to.
_LOADERS_OF_PIPELINE = dict(
    train_pipeline=('train_dataloader',),
    val_pipeline=('val_dataloader',),
    test_pipeline=('test_dataloader', 'val_dataloader'),
)
# The Runner reads this from the top of a config, unless the model has a copy of its own.
_READ_AND_COPIED = ('data_preprocessor',)


def _walk(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a value and everything inside it, each with its dotted key."""
    yield key, value
    if isinstance(value, Mapping):
        for name, child in value.items():
            yield from _walk(f'{key}.{name}', child)
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _walk(f'{key}.{index}', child)


def _settings_in_use(cfg: Config) -> dict[str, Any]:
    """Return every setting that a run reads, by its dotted key."""
    settings: dict[str, Any] = {}
    for name, value in cfg.items():
        if name in RUNNER_KEYS:
            settings.update(_walk(name, value))
    return settings


def _step_types(value: Any) -> list[Any] | None:
    """Return the type of each step of a pipeline, or ``None`` if the value is no pipeline."""
    if isinstance(value, list) and value and all(isinstance(step, Mapping) and 'type' in step for step in value):
        return [step['type'] for step in value]
    return None


def _is_copy(name: str, variable: Any, key: str, value: Any) -> bool:
    """Tell whether the setting ``key`` was made from a variable. A child config may have edited it since."""
    if key == name:
        return False
    if name in _LOADERS_OF_PIPELINE and not key.startswith(_LOADERS_OF_PIPELINE[name]):
        return _step_types(variable) is not None and value == variable and not key.endswith('dataset.pipeline')
    if value == variable:
        return True
    if name in _LOADERS_OF_PIPELINE:
        return _step_types(variable) is not None and _step_types(value) == _step_types(variable)
    if isinstance(variable, Mapping) and isinstance(value, Mapping) and key.endswith(f'.{name}'):
        return value.get('type') == variable.get('type')
    return False


def _define_pipeline_variable(cfg: Config, name: str) -> None:
    """Give a config the variable for its loader's pipeline. The config inside a checkpoint has no variables."""
    for key, value in _settings_in_use(cfg).items():
        if key.startswith(_LOADERS_OF_PIPELINE[name]) and key.endswith('.pipeline'):
            cfg[name] = copy.deepcopy(value)
            return


def _keys_that_use(cfg: Config, name: str, option: str) -> list[str]:
    """Return the settings that hold a copy of a variable. Refuse the option if they cannot be told for certain."""
    variable = cfg[name]
    settings = _settings_in_use(cfg)
    copies = [key for key, value in settings.items() if _is_copy(name, variable, key, value)]
    same_name = [key for key in settings if key.endswith(f'.{name}')]

    is_distinctive = bool(variable) and (isinstance(variable, Mapping) or _step_types(variable) is not None)
    if name in _READ_AND_COPIED or (is_distinctive and copies):
        return copies if is_distinctive else []
    # A number or a size may equal another setting by chance, so its uses cannot be told from its value.
    candidates = same_name or copies
    if name in _LOADERS_OF_PIPELINE:
        candidates = [key for key in settings if key.endswith('.pipeline')]
    if candidates:
        raise UserError(
            f'--cfg-options {option}: {name} is only a variable of the config file, so changing it here would have no '
            f'effect. Edit the file, or set the key that the run reads, such as {abridged(candidates)}.'
        )
    warnings.warn(f'--cfg-options {option}: no other setting uses {name}, so it may have no effect.', stacklevel=1)
    return []


def expand_variables(cfg: Config, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options, with each one that changes a variable repeated for every use of that variable.

    ``train_pipeline.4.prob`` also gives ``train_dataloader.dataset.pipeline.4.prob``, for example. An option that names
    such a use itself wins over the variable.
    """
    expanded = {}
    for option, value in options.items():
        name, dot, rest = option.partition('.')
        if name in _LOADERS_OF_PIPELINE and name not in cfg:
            _define_pipeline_variable(cfg, name)
        is_variable = name in cfg and (name not in RUNNER_KEYS or name in _READ_AND_COPIED)
        if is_variable:
            for key in _keys_that_use(cfg, name, option):
                expanded[f'{key}{dot}{rest}'] = copy.deepcopy(value)
    expanded.update(options)
    return expanded
