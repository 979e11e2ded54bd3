"""Reading a config, and applying the commands' flags to it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict

from ..checkpoints.saving import latest_checkpoint
from ..errors import UserError, blame
from ..shipped import PREFIX, find_config, find_weights
from .options import check_keys
from .variables import expand_variables

SPLITS = ('train', 'val', 'test')


def load_config(
    name: str | Path, options: Mapping[str, Any] | None = None, data_root: str | Path | None = None
) -> Config:
    """Read a config file, or a shipped config by name, with ``--cfg-options`` and ``--data-root`` applied."""
    with blame(path := find_config(name)):
        cfg = Config.fromfile(str(path))
    return with_options(cfg, options, data_root)


def with_options(cfg: Config, options: Mapping[str, Any] | None, data_root: str | Path | None = None) -> Config:
    path = cfg.filename
    options = expand_variables(cfg, options or {})
    check_keys(cfg._cfg_dict, options)
    # In a stock config this key only looks overridable: the datasets have already copied its value.
    root = data_root or options.get('data_root')
    options.pop('data_root', None)
    with blame(f'--cfg-options on {path}'):
        for key, value in options.items():  # one at a time, since a key may lie inside an earlier one's value
            cfg.merge_from_dict({key: value})
    if not isinstance(cfg.get('model'), Mapping):
        raise UserError(f'{path}: the config has no model. Does it lack its _base_ line?')
    if root is not None:
        move_data_root(cfg, Path(str(root)).expanduser())
    # So that the copy in the work folder runs with upstream's tools too.
    imports = cfg.setdefault('custom_imports', ConfigDict(imports=[]))
    names = [imports['imports']] if isinstance(imports['imports'], str) else list(imports['imports'])
    imports['imports'] = names if 'plgvit_mm' in names else ['plgvit_mm', *names]
    return cfg


def datasets_of(cfg: Config, split: str) -> Iterator[ConfigDict]:
    """The dataset configs of a split, from inside any wrappers."""

    def leaves(dataset: ConfigDict) -> Iterator[ConfigDict]:
        inner = dataset.get('datasets') or ([dataset['dataset']] if 'dataset' in dataset else [])
        for child in inner:
            yield from leaves(child)
        if not inner:
            yield dataset

    if loader := cfg.get(f'{split}_dataloader'):
        yield from leaves(loader['dataset'])


def pipeline_for_predicting(cfg: Config) -> list[ConfigDict]:
    dataset = next(datasets_of(cfg, 'test'), None) or next(datasets_of(cfg, 'val'), None)
    if dataset is None:
        raise UserError(f'{cfg.filename}: the config has no test_dataloader, so its preprocessing is unknown.')
    return dataset.pipeline


def value_range_of(cfg: Config) -> tuple[float, float] | None:
    """The values of a 16-bit or floating-point image that become black and white."""
    return next((tuple(step['value_range']) for step in pipeline_for_predicting(cfg) if step.get('value_range')), None)


def evaluators_of(cfg: Config, split: str) -> list[ConfigDict]:
    evaluator = cfg.get(f'{split}_evaluator') or []
    return list(evaluator.get('metrics', [evaluator]) if isinstance(evaluator, Mapping) else evaluator)


def move_data_root(cfg: Config, root: Path) -> None:
    """Point every dataset at ``root``, and with them each evaluator path that lay below the old root."""
    datasets = [dataset for split in SPLITS for dataset in datasets_of(cfg, split)]
    old_roots = [Path(item['data_root']) for item in (cfg, *datasets) if item.get('data_root')]
    if old_roots and old_roots[0].name == 'ADEChallengeData2016' and (root / old_roots[0].name).is_dir():
        root /= old_roots[0].name  # given the folder that the archive was unpacked in

    def moved(path: str) -> str:
        old = next((old for old in old_roots if Path(path).is_relative_to(old)), None)
        return path if old is None else str(root / Path(path).relative_to(old))

    # Computed first, since two splits may share one dict.
    changes = [
        (item, 'data_root', moved(item['data_root']) if item.get('data_root') else str(root)) for item in datasets
    ]
    evaluators = [item for split in SPLITS for item in evaluators_of(cfg, split)]
    changes += [(item, 'ann_file', moved(item['ann_file'])) for item in evaluators if item.get('ann_file')]
    for item, key, value in changes:
        item[key] = value
    cfg.data_root = str(root)


def set_pretrained(cfg: Config, source: str) -> None:
    if '://' not in source and not find_weights(source).is_file():
        raise UserError(f'--pretrained {source}: no such file.')
    if 'backbone' not in cfg.model:
        raise UserError(f'{cfg.filename}: --pretrained needs a model with a backbone.')
    prefix = (pretrained_cfg(cfg) or {}).get('prefix')
    cfg.model.backbone.init_cfg = dict(type='Pretrained', checkpoint=source, **({'prefix': prefix} if prefix else {}))
    if str(cfg.get('load_from')).startswith(PREFIX):
        cfg.load_from = None  # the user's weights replace the shipped detector that `init` chose
    if cfg.get('load_from') and not cfg.get('resume'):
        raise UserError(
            f"{cfg.filename}: load_from ({cfg.load_from}) would overwrite --pretrained's weights. "
            'Leave out --pretrained, or add --cfg-options load_from=None.'
        )


def set_start(cfg: Config, source: str) -> None:
    """Start from a whole trained model. The backbone's own starting weights are then not needed."""
    if '://' not in source and not find_weights(source).is_file():
        raise UserError(f'--from {source}: no such file.')
    if Path(cfg.work_dir).resolve() == find_weights(source).resolve().parent:
        raise UserError(
            f'--from {source}: the new run would replace the checkpoints in {cfg.work_dir}. Give it another --work-dir.'
        )
    cfg.load_from, cfg.resume = source, False
    if pretrained_cfg(cfg):
        cfg.model.backbone.init_cfg = None


def set_patience(cfg: Config, validations: int) -> None:
    """Stop once the score that chooses the best checkpoint has not improved for so many validations."""
    if not cfg.get('val_dataloader'):
        raise UserError(f'{cfg.filename}: --patience needs validation.')
    best = cfg.get('default_hooks', {}).get('checkpoint') or {}
    if not isinstance(best.get('save_best'), str) or best['save_best'] == 'auto':
        raise UserError(
            f'{cfg.filename}: --patience needs a score to watch. Name it, as in '
            '--cfg-options default_hooks.checkpoint.save_best=coco/bbox_mAP'
        )
    hook = dict(type='PatienceHook', monitor=best['save_best'], rule=best.get('rule'), patience=validations)
    cfg.custom_hooks = [*(cfg.get('custom_hooks') or ()), hook]


def pretrained_cfg(cfg: Config) -> ConfigDict | None:
    init_cfg = cfg.get('model', {}).get('backbone', {}).get('init_cfg') or []
    configs = [init_cfg] if isinstance(init_cfg, Mapping) else init_cfg
    return next((config for config in configs if config.get('type') == 'Pretrained'), None)


def set_work_dir(cfg: Config, work_dir: str | None) -> None:
    cfg.work_dir = work_dir or cfg.get('work_dir') or str(Path('work_dirs', Path(cfg.filename).stem))


def set_resume(cfg: Config, source: str) -> None:
    """``source`` is a checkpoint, or ``'auto'`` for the latest in the work folder."""
    cfg.resume = True
    if source == 'auto' and str(cfg.get('load_from')).startswith(PREFIX):
        return  # the Runner prefers the latest checkpoint, and the saved config keeps its starting weights
    if source != 'auto':
        cfg.load_from = source
    elif latest_checkpoint(cfg.work_dir):
        cfg.load_from = None
    elif cfg.get('load_from'):  # nothing to resume yet, so start as the config says
        cfg.resume = False


def set_amp(cfg: Config) -> None:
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
    """The flags that ``train`` and ``distill`` share."""
    if resume:
        set_resume(cfg, resume)
    if amp:
        set_amp(cfg)
    cfg.update({key: value for key, value in dict(restart=restart, time_budget=time, verbose=verbose).items() if value})
