"""Validates and tests with tiles or test-time augmentation, in upstream's loops and with upstream's metrics."""

from functools import partial
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from mmengine.structures import BaseDataElement

from ..checkpoints.fitting import bare
from ..config.loading import scoring_tile_size
from .backends.base import Backend
from .backends.pytorch import PyTorchBackend
from .scoring import ExportedModel, predict_from_files


def _backend_of(runner: Runner) -> Backend:
    model = bare(runner.model)
    if isinstance(model, ExportedModel):
        return model.backend
    meta = dict(runner.visualizer.dataset_meta, score_thr=runner.score_thr)
    return PyTorchBackend(runner.cfg, model, meta)


def step_on_whole_images(runner: Runner, batch: dict[str, Any]) -> list[BaseDataElement]:
    """Predict on a batch as ``Model.predict`` does, with the tiles and the augmentation that the config asks for."""
    tile = scoring_tile_size(runner.cfg)
    tta = bool(runner.cfg.get('flip_and_zoom'))
    return predict_from_files(_backend_of(runner), batch['data_samples'], tile, tta)


@HOOKS.register_module()
class WholeImageHook(Hook):
    """Replaces the model's step with :func:`step_on_whole_images` for each validation and test."""

    def before_val(self, runner: Runner) -> None:
        runner.model.val_step = partial(step_on_whole_images, runner)

    def after_val(self, runner: Runner) -> None:
        del runner.model.val_step

    def before_test(self, runner: Runner) -> None:
        runner.model.test_step = partial(step_on_whole_images, runner)

    def after_test(self, runner: Runner) -> None:
        del runner.model.test_step
