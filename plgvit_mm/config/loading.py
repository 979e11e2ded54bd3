"""Loads a config, looks up its settings, and applies the commands' flags to it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict

from ..checkpoints.download import is_remote
from ..checkpoints.saving import latest_checkpoint
from ..errors import UserError, reraise_as_user_error
from ..shipped import find_config, find_weights, is_shipped_weights
from .keys import check_keys
from .variables import expand_variables
from .wrappers import unwrap_datasets

SPLITS = ('train', 'val', 'test')
_ADE20K_FOLDER = 'ADEChallengeData2016'


def load_config(
    name: str | Path, options: Mapping[str, Any] | None = None, data_root: str | Path | None = None
) -> Config:
    """Read a config.

    Args:
        name: The path of a config file, or the name of a shipped config.
        options: New values by their dotted keys, as ``--cfg-options`` gives them.
        data_root: The folder to move every dataset to, as ``--data-root`` gives it.
    """
    path = find_config(name)
    with reraise_as_user_error(path):
        cfg = Config.fromfile(str(path))
    _convert_dicts_in_lists(cfg._cfg_dict)
    return with_options(cfg, options, data_root)


def _convert_dicts_in_lists(settings: Any) -> None:
    """Make each dict in a list a ``ConfigDict``, in place. MMEngine misses those from ``_base_.a_list[0] = dict()``."""
    if isinstance(settings, dict):
        for value in dict.values(settings):  # ConfigDict's own method would import the classes of a lazy config
            _convert_dicts_in_lists(value)
    elif isinstance(settings, list):
        for index, item in enumerate(settings):
            if type(item) is dict:
                settings[index] = ConfigDict(item)
            _convert_dicts_in_lists(settings[index])


def with_options(cfg: Config, options: Mapping[str, Any] | None, data_root: str | Path | None = None) -> Config:
    """Apply ``--cfg-options`` and ``--data-root`` to a config in place, and return it."""
    options = expand_variables(cfg, options or {})
    check_keys(cfg._cfg_dict, options)

    # Setting this key alone would do nothing, because the datasets have already copied its value.
    root_option = options.pop('data_root', None)
    data_root = data_root or root_option

    with reraise_as_user_error(f'--cfg-options on {cfg.filename}'):
        for key, value in options.items():  # one at a time, since a key may lie inside an earlier one's value
            cfg.merge_from_dict({key: value})
    if not isinstance(cfg.get('model'), Mapping):
        raise UserError(f'{cfg.filename}: the config has no model. Does it lack its _base_ line?')
    if data_root is not None:
        # An absolute path lets the run's checkpoints find their data from any folder.
        move_data_root(cfg, Path(str(data_root)).expanduser().absolute())
    _add_custom_import(cfg)
    return cfg


def _add_custom_import(cfg: Config) -> None:
    """Make the config import this package, so that its copy in the work folder runs with upstream's scripts too."""
    custom_imports = cfg.setdefault('custom_imports', ConfigDict(imports=[]))
    modules = custom_imports['imports']
    if isinstance(modules, str):
        modules = [modules]
    if 'plgvit_mm' not in modules:
        modules = ['plgvit_mm', *modules]
    custom_imports['imports'] = list(modules)


def datasets_of(cfg: Config, split: str) -> Iterator[ConfigDict]:
    """Yield the configs of a split's datasets, from inside any wrappers."""
    loader = cfg.get(f'{split}_dataloader')
    if loader:
        yield from unwrap_datasets(loader['dataset'])


def evaluators_of(cfg: Config, split: str) -> list[ConfigDict]:
    """List the configs of a split's metrics. A config may give one metric, a list, or an evaluator that has a list."""
    evaluator = cfg.get(f'{split}_evaluator') or []
    if isinstance(evaluator, Mapping):
        return list(evaluator.get('metrics', [evaluator]))
    return list(evaluator)


def has_remote_data(cfg: Config, splits: Sequence[str]) -> bool:
    """Return whether a dataset of these splits is on remote storage, where its files cannot be checked."""
    for split in splits:
        for dataset in datasets_of(cfg, split):
            if dataset.get('backend_args'):
                return True
    return False


def pipeline_for_predicting(cfg: Config) -> list[ConfigDict]:
    """Return the pipeline of the test set, or else that of the validation set."""
    datasets = [*datasets_of(cfg, 'test'), *datasets_of(cfg, 'val')]
    if not datasets:
        raise UserError(f'{cfg.filename}: the config has no test_dataloader, so its preprocessing is unknown.')
    return datasets[0].pipeline


def value_range_of(cfg: Config) -> tuple[float, float] | None:
    """Return the values of a 16-bit or floating-point image that become black and white, if the config sets them."""
    for transform in pipeline_for_predicting(cfg):
        if transform.get('value_range'):
            return tuple(transform['value_range'])
    return None


def scoring_tile_size(cfg: Config) -> int:
    """Return the side of the tiles with which a validation or a test predicts, or 0 for whole images."""
    return cfg.get('test_tile_size', cfg.get('tile_size')) or 0


def pretrained_cfg(cfg: Config) -> ConfigDict | None:
    """Return the entry of the backbone's ``init_cfg`` that loads pretrained weights, if it has one."""
    backbone = cfg.get('model', {}).get('backbone', {})
    entries = backbone.get('init_cfg') or []
    if isinstance(entries, Mapping):
        entries = [entries]
    for entry in entries:
        if entry.get('type') == 'Pretrained':
            return entry
    return None


def move_data_root(cfg: Config, root: Path) -> None:
    """Point every dataset at ``root``, and with them each annotation file of a metric that lay below an old root."""
    datasets: list[ConfigDict] = []
    evaluators: list[ConfigDict] = []
    for split in SPLITS:
        datasets += datasets_of(cfg, split)
        evaluators += evaluators_of(cfg, split)

    old_roots = [Path(settings['data_root']) for settings in (cfg, *datasets) if settings.get('data_root')]
    if old_roots and old_roots[0].name == _ADE20K_FOLDER and (root / _ADE20K_FOLDER).is_dir():
        root /= _ADE20K_FOLDER  # the user gave the folder that the archive was unpacked in

    # All new paths are worked out before any is set, because two splits may share one dict.
    changes = []
    for dataset in datasets:
        if dataset.get('data_root'):
            changes.append((dataset, 'data_root', _moved_path(dataset['data_root'], old_roots, root)))
        else:
            changes.append((dataset, 'data_root', str(root)))
    for evaluator in evaluators:
        if evaluator.get('ann_file'):
            changes.append((evaluator, 'ann_file', _moved_path(evaluator['ann_file'], old_roots, root)))
    for settings, key, path in changes:
        settings[key] = path
    cfg.data_root = str(root)


def _moved_path(path: str, old_roots: list[Path], new_root: Path) -> str:
    """Replace the first of the old roots that the path lies below. Any other path stays as it is."""
    for old_root in old_roots:
        if Path(path).is_relative_to(old_root):
            return str(new_root / Path(path).relative_to(old_root))
    return path


def set_work_dir(cfg: Config, work_dir: str | None) -> None:
    """Apply ``--work-dir``. The default is the config's own ``work_dir``, or else ``work_dirs/CONFIG``."""
    cfg.work_dir = work_dir or cfg.get('work_dir') or str(Path('work_dirs', Path(cfg.filename).stem))


def _check_weights_exist(flag: str, source: str) -> None:
    if not is_remote(source) and not find_weights(source).is_file():
        raise UserError(f'{flag} {source}: no such file.')


def set_pretrained(cfg: Config, source: str) -> None:
    """Apply ``--pretrained``, which loads the weights of the backbone alone."""
    _check_weights_exist('--pretrained', source)
    if 'backbone' not in cfg.model:
        raise UserError(f'{cfg.filename}: --pretrained needs a model with a backbone.')

    init_cfg = dict(type='Pretrained', checkpoint=source)
    previous = pretrained_cfg(cfg)
    if previous and previous.get('prefix'):
        init_cfg['prefix'] = previous['prefix']
    cfg.model.backbone.init_cfg = init_cfg

    if is_shipped_weights(cfg.get('load_from')):
        cfg.load_from = None  # the user's weights replace the shipped detector that `init` chose
    if cfg.get('load_from') and not cfg.get('resume'):
        raise UserError(
            f"{cfg.filename}: load_from ({cfg.load_from}) would overwrite --pretrained's weights. "
            'Leave out --pretrained, or add --cfg-options load_from=None.'
        )


def set_start(cfg: Config, source: str) -> None:
    """Apply ``--from``, which starts from a whole trained model. The backbone's pretrained weights are not loaded."""
    _check_weights_exist('--from', source)
    if Path(cfg.work_dir).resolve() == find_weights(source).resolve().parent:
        raise UserError(
            f'--from {source}: the new run would replace the checkpoints in {cfg.work_dir}. Give it another --work-dir.'
        )
    cfg.load_from = source
    cfg.resume = False
    if pretrained_cfg(cfg):
        cfg.model.backbone.init_cfg = None


def set_resume(cfg: Config, source: str) -> None:
    """Apply ``--resume``. ``source`` is a checkpoint, or ``'auto'`` for the latest one in the work folder."""
    cfg.resume = True
    if source != 'auto':
        cfg.load_from = source
    elif is_shipped_weights(cfg.get('load_from')):
        return  # the Runner prefers the latest checkpoint, and the saved config keeps its starting weights
    elif latest_checkpoint(cfg.work_dir):
        cfg.load_from = None
    elif cfg.get('load_from'):
        cfg.resume = False  # there is nothing to resume yet, so the run starts as the config says


def set_patience(cfg: Config, validations: int) -> None:
    """Apply ``--patience``, which watches the score that chooses the best checkpoint."""
    if not cfg.get('val_dataloader'):
        raise UserError(f'{cfg.filename}: --patience needs validation.')
    checkpoint_hook = cfg.get('default_hooks', {}).get('checkpoint') or {}
    score = checkpoint_hook.get('save_best')
    if not isinstance(score, str) or score == 'auto':
        raise UserError(
            f'{cfg.filename}: --patience needs a score to watch. Name it, as in '
            '--cfg-options default_hooks.checkpoint.save_best=coco/bbox_mAP'
        )
    hooks = list(cfg.get('custom_hooks') or ())
    hooks.append(dict(type='PatienceHook', monitor=score, rule=checkpoint_hook.get('rule'), patience=validations))
    cfg.custom_hooks = hooks


def set_amp(cfg: Config) -> None:
    """Apply ``--amp``, which trains in mixed precision."""
    if cfg.optim_wrapper.get('type', 'OptimWrapper') not in ('OptimWrapper', 'AmpOptimWrapper'):
        raise UserError(f'{cfg.filename}: --amp cannot replace a {cfg.optim_wrapper.type}.')
    cfg.optim_wrapper.type = 'AmpOptimWrapper'
    cfg.optim_wrapper.setdefault('loss_scale', 'dynamic')


def set_training(
    cfg: Config,
    resume: str | None = None,
    restart: bool = False,
    amp: bool = False,
    time: float | None = None,
    verbose: bool = False,
) -> None:
    """Apply the flags that ``train`` and ``distill`` share. A flag that is not given leaves the config as it is."""
    if resume:
        set_resume(cfg, resume)
    if amp:
        set_amp(cfg)
    if restart:
        cfg.restart = True
    if time:
        cfg.time_budget = time
    if verbose:
        cfg.verbose = True
