"""Reads the config inside a checkpoint as data, and trims it for sharing. It is Python source, but is never run."""

import ast
import importlib
import math
import re
from collections.abc import Collection, Iterator, Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import Registry

from ..errors import UserError
from .local_paths import hide_paths, restore_paths

_SCOPES = ('mmdet', 'mmseg', 'mmpretrain')
_REMEDY = 'Give the config too: a copy is in the work folder.'
_PATH_TABLE = 'local_paths'  # the key under which a shared config says how to find its data
_PARSE_ERRORS = (SyntaxError, ValueError, TypeError, KeyError, AttributeError, RecursionError)
_SECRET_KEY = re.compile(r'password|passwd|secret|credential|(api|access|private)_?key|(^|_)(token|auth)$', re.I)

# The top-level keys that predicting and scoring need. Hooks, imports and output folders stay out.
_KEPT_KEYS = {
    'task',
    'default_scope',
    'model',
    'data_preprocessor',
    'data_root',
    'tile_size',
    'tta_model',
    'tta_pipeline',
    'train_dataloader',
    'val_dataloader',
    'val_evaluator',
    'test_dataloader',
    'test_evaluator',
    _PATH_TABLE,
}
# These keys are removed at any depth, because they load a file, call a function or choose where to write.
_DROPPED_KEYS = {
    'init_cfg',
    'pretrained',
    'backend_args',
    'file_client_args',
    'collect_dir',
    'worker_init_fn',
    'outfile_prefix',
    'output_dir',
    'out_file_path',
    'submission',
}

# A `type` must name a class in one of these registries, or be one of the harmless names that are in none of them.
_REGISTRIES = ('MODELS', 'TASK_UTILS', 'DATASETS', 'DATA_SAMPLERS', 'TRANSFORMS', 'METRICS', 'BATCH_AUGMENTS')
_UNREGISTERED_TYPES = {'nms', 'soft_nms', 'RoIAlign', 'RoIPool', 'default_collate', 'pseudo_collate', 'Linear'}
# Classes whose names begin like this evaluate an argument as Python, or load or write a file that an argument names.
_REFUSED_PREFIXES = (
    'CameraMotionCompensation',
    'TIMMBackbone',
    'TimmClassifier',
    'HuggingFaceClassifier',
    'BertModel',
    'Dump',
    'Exported',
)


def config_in(checkpoint: Mapping[str, Any], source: str | Path) -> Config:
    """Return the part of a checkpoint's training config that predicts and scores.

    Args:
        checkpoint: A checkpoint in MMEngine's form.
        source: Its path, which becomes the config's ``filename``.

    Returns:
        A config that can build only registered classes.
    """
    text = checkpoint['meta'].get('cfg')
    if not isinstance(text, str):
        raise UserError(f'{source}: the file holds weights, but no config. {_REMEDY}')
    try:
        settings = _needed_settings(text)
        path_table = settings.pop(_PATH_TABLE, {})
        settings = restore_paths(settings, path_table, Path(source).parent)
    except _PARSE_ERRORS as error:
        raise UserError(f'{source}: its config is not plain data, and will not be run. {_REMEDY}') from error

    scope = settings.get('default_scope')
    if scope not in _SCOPES or not isinstance(settings.get('model'), dict):
        raise UserError(f'{source}: it holds no detector, segmenter or classifier. {_REMEDY}')
    importlib.import_module(f'{scope}.models')  # which registers MMCV's layers too
    for key, value in _leaf_settings(settings):
        if _could_run_code(key, value, scope):
            raise UserError(
                f'{source}: its config names {value!r}, which could run code. If that is your own, import it first. '
                'Or give the config too: a copy is in the work folder.'
            )
    return Config(settings, cfg_text=text, filename=str(source))


def config_for_sharing(text: str, folder: Path) -> str | None:
    """Trim a config's source to what :func:`config_in` reads, without secrets or local paths.

    Args:
        text: The source of a whole config, as MMEngine prints it.
        folder: The folder of the file that will hold the config.

    Returns:
        The new source, or ``None`` if the config is not plain data, so that it could not be read back.
    """
    try:
        settings = without_secrets(_needed_settings(text))
    except _PARSE_ERRORS:
        return None
    settings, path_table = hide_paths(settings, folder)
    settings[_PATH_TABLE] = path_table
    return ''.join(f'{key} = {_to_source(value)}\n' for key, value in settings.items())


def _to_source(value: object) -> str:
    """Write a value as configs do, with ``dict(...)`` for nested dicts whose keys are all names."""
    if isinstance(value, dict) and all(_is_name(key) for key in value):
        arguments = [f'{key}={_to_source(item)}' for key, item in value.items()]
        return f'dict({", ".join(arguments)})'
    return repr(value)


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key.isascii() and key.isidentifier() and not iskeyword(key)


def without_secrets(value: Any) -> Any:
    """Copy nested settings, and leave out each text whose key names a password, a key or a token."""
    if isinstance(value, dict):
        return {key: without_secrets(item) for key, item in value.items() if not _is_secret(key, item)}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if isinstance(value, tuple):
        return tuple(without_secrets(item) for item in value)
    return value


def _is_secret(key: object, value: object) -> bool:
    can_be_secret = isinstance(value, (str, bytes, list, tuple))  # unlike with_cls_token=True
    return can_be_secret and bool(_SECRET_KEY.search(str(key)))


def _needed_settings(text: str) -> dict[str, Any]:
    """Return the settings of a config's source that predicting and scoring need."""
    settings = _without_keys(_parse_settings(text), _DROPPED_KEYS)
    train_loader = settings.pop('train_dataloader', None)
    if train_loader:  # only the paths of its images are needed
        settings['train_dataloader'] = dict(dataset=_without_keys(train_loader.get('dataset'), {'pipeline'}))
    return settings


def _parse_settings(text: str) -> dict[str, Any]:
    """Return the values that a config's source assigns to the keys that are kept."""
    settings = {}
    for statement in ast.parse(text).body:
        if not isinstance(statement, ast.Assign):
            continue
        target = statement.targets[0]
        if isinstance(target, ast.Name) and target.id in _KEPT_KEYS:
            settings[target.id] = _parse_value(statement.value)
    return settings


def _parse_value(node: ast.expr) -> Any:
    """Do what ``ast.literal_eval`` does, and also accept ``dict(...)`` and ``inf``, which MMEngine writes."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == 'dict':
        arguments = [_parse_value(argument) for argument in node.args]
        keywords = {str(keyword.arg): _parse_value(keyword.value) for keyword in node.keywords}
        return dict(*arguments, **keywords)
    if isinstance(node, ast.Dict):
        entries = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                raise ValueError('** is not plain data')
            entries[_parse_value(key)] = _parse_value(value)
        return entries
    if isinstance(node, ast.List):
        return [_parse_value(element) for element in node.elts]
    if isinstance(node, ast.Tuple):
        return tuple(_parse_value(element) for element in node.elts)
    if isinstance(node, ast.Name) and node.id == 'inf':
        return math.inf
    return ast.literal_eval(node)


def _without_keys(value: Any, keys: Collection[str]) -> Any:
    """Copy nested settings, and leave out these keys at every depth."""
    if isinstance(value, dict):
        return {key: _without_keys(item, keys) for key, item in value.items() if key not in keys}
    if isinstance(value, list):
        return [_without_keys(item, keys) for item in value]
    if isinstance(value, tuple):
        return tuple(_without_keys(item, keys) for item in value)
    return value


def _leaf_settings(value: object, key: object = None) -> Iterator[tuple[object, object]]:
    """Yield each single value in nested settings, with the nearest key above it."""
    if key == 'metainfo':  # class names and colours, from which nothing is built
        yield key, value
    elif isinstance(value, dict):
        for inner_key, item in value.items():
            yield from _leaf_settings(item, inner_key)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _leaf_settings(item, key)
    else:
        yield key, value


def _could_run_code(key: object, value: object, scope: str) -> bool:
    """Return whether building a config with this setting could import a module or unpickle a file."""
    if key == 'type' and not _is_allowed_type(str(value), scope):
        return True
    if key == '_scope_' and value not in _SCOPES:
        return True
    return str(value).lower().endswith(('.pkl', '.pickle'))


def _is_allowed_type(type_name: str, scope: str) -> bool:
    """Return whether a ``type`` is registered and harmless. A registry would import any other name, and call it."""
    prefix, _, name = type_name.rpartition('.')
    if prefix not in ('', 'mmengine', *_SCOPES) or not name.isidentifier() or name.startswith(_REFUSED_PREFIXES):
        return False
    registries = importlib.import_module(f'{prefix or scope}.registry')
    for registry_name in _REGISTRIES:
        registry: Registry | None = getattr(registries, registry_name, None)
        while registry is not None:
            registry.import_from_location()
            if name in registry.module_dict:
                return True
            registry = registry.parent
    return name in _UNREGISTERED_TYPES
