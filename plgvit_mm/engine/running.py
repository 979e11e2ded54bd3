"""Trains or tests a loaded config. Every command that needs a Runner comes through here."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from mmengine.config import Config
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import RUNNERS, DefaultScope
from mmengine.runner import Runner
from mmengine.visualization import Visualizer

from ..errors import UserError, reraise_as_user_error
from .batch import plan_batch
from .device import running_on
from .layout import check_layout
from .runner import PLGViTRunner
from .work_folder import mark_if_ours

_names_of_earlier_runs: set[str] = set()  # of the loggers, message hubs and visualisers that this process has built


def _shared_objects() -> list[dict[str, object]]:
    """Return the tables in which MMEngine keeps each logger, message hub and visualiser by its name."""
    return [manager._instance_dict for manager in (MMLogger, MessageHub, Visualizer, *Visualizer.__subclasses__())]


def _shared_names() -> set[str]:
    return set().union(*_shared_objects())


def _forget_earlier_runs() -> None:
    """Keep later work from getting the logger, the message hub or the visualiser of an earlier run.

    MMEngine shares these objects by name, and the name of a run changes only once a second.
    """
    for table in _shared_objects():
        for name in _names_of_earlier_runs:
            table.pop(name, None)


def build_runner(cfg: Config) -> Runner:
    """Build our Runner, or the one that the config names in ``runner_type``."""
    _forget_earlier_runs()
    names_before = _shared_names()
    try:
        with reraise_as_user_error(cfg.filename):
            mark_if_ours(cfg.work_dir)
            if cfg.get('runner_type', 'PLGViTRunner') == 'PLGViTRunner':
                runner = PLGViTRunner.from_cfg(cfg)
            else:
                runner = RUNNERS.build(cfg)
    finally:
        _names_of_earlier_runs.update(_shared_names() - names_before)  # a Runner that fails has made some too
    for shared in (runner.logger, runner.message_hub, runner.visualizer):
        _names_of_earlier_runs.add(shared.instance_name)
    return runner


@contextmanager
def _device_and_scope(cfg: Config, device: str | None) -> Iterator[None]:
    """Set MMEngine's global device and registry scope inside this context only."""
    is_distributed = cfg.get('launcher', 'none') != 'none'
    with running_on(device, is_distributed), DefaultScope.overwrite_default_scope(cfg.get('default_scope')):
        try:
            yield
        except BaseException:
            _forget_earlier_runs()  # or later messages would go to the failed run's log file
            raise


def train(cfg: Config, device: str | None = None) -> Runner:
    """Train a config on the named device, or on the default one, and return the Runner."""
    missing_keys = [key for key in ('train_dataloader', 'train_cfg', 'optim_wrapper') if not cfg.get(key)]
    if missing_keys:
        raise UserError(f'{cfg.filename}: the config has no {", ".join(missing_keys)}.')

    # The Runner makes these two checks as well, but only after it has built the model and made the work folder.
    ranks = 1
    if cfg.get('launcher') == 'pytorch':
        ranks = int(os.environ.get('WORLD_SIZE', 1))
    plan_batch(cfg, ranks)
    check_layout(cfg, ('train', 'val'))

    with _device_and_scope(cfg, device):
        runner = build_runner(cfg)
        runner.train()
    return runner


def test(cfg: Config, device: str | None = None, also_trained_on: Collection[str] = ()) -> dict[str, float]:
    """Score the checkpoint in ``cfg.load_from`` on the test set, and return the metrics.

    The images that it was trained on are left out, and so are those whose hashes are in ``also_trained_on``.
    """
    check_layout(cfg, ('test',))
    with _device_and_scope(cfg, device):
        runner = build_runner(cfg)
        if isinstance(runner, PLGViTRunner):
            runner.trained_on |= frozenset(also_trained_on)
        return runner.test()
